/* SPDX-License-Identifier: MIT */
/*
 * All that is known of libcuda's habits, beyond the driver's ABI. This part only
 * gives hints: it sends nothing and changes nothing. A hint may choose speed, but
 * never a value, so each is either harmless if wrong, or is checked.
 */
#ifndef TNR_HINTS_H
#define TNR_HINTS_H

#include "lib/abi/machine.h"
#include "lib/abi/object.h"
#include "uapi/tnr_wire.h"

/* On the driver branches where these habits have been seen, or by TNR_HINTS. */
bool tnr_hints_apply(const struct tnr_abi *abi);

/* Starts the name of its pool of IPC events: semaphores with one writer each. */
#define TNR_HINT_IPC_EVENT_FILE "cuda.shm."

/* It opens a node afresh for each mapping and event, but UVM only twice. */
static inline bool tnr_hint_reopens(uint32_t node)
{
	return node != TNR_NODE_UVM;
}

/* ---- buffers.c ---- */

enum tnr_memory_use {
	TNR_USE_UNKNOWN,
	/* A pushbuffer, an upload buffer, or the application's. */
	TNR_USE_WRITE_COMBINED,
	TNR_USE_SEMAPHORES,
	TNR_USE_COUNTERS,
};

/* For the parameters of NV01_MEMORY_SYSTEM. */
enum tnr_memory_use tnr_hint_memory_use(const void *params);

/* Whether the memory in which @channel's first commands lie is a pushbuffer. */
bool tnr_hint_is_pushbuffer(const struct tnr_object *channel,
			    enum tnr_memory_use use, uint64_t pages);

/*
 * For a word that is stored before a launch: the value that shows the grid's end,
 * or 0. libcuda's own waits for a kernel rest on the same word and value.
 */
uint32_t tnr_hint_grid_end(enum tnr_memory_use use, uint32_t stored);

/* Whether its macros on @channel are only fills, which its own counter covers. */
bool tnr_hint_knows_macros(const struct tnr_object *channel);

/* Regions by id, or 0. */
struct tnr_copy_buffers {
	uint32_t upload, download;
};

struct tnr_new_region {
	uint32_t id, pages;
	enum tnr_memory_use use;
	bool registered;
};

/*
 * Takes each ioctl that succeeded, and the region that it made, or zeros.
 * @searches starts as zeros, and has values to free.
 */
struct tnr_copy_buffers
tnr_hint_copy_buffers(struct tnr_map *searches, uint32_t thread,
		      const struct tnr_plan *plan,
		      const struct tnr_new_region *region);

/* Starts zeroed. */
struct tnr_staging_search {
	uint32_t thread;
	bool has_channel;
	unsigned int left;
};

/* For each ioctl that succeeds: whether it has made a checkpoint's copy buffer. */
bool tnr_hint_is_staging(struct tnr_staging_search *search,
			 const struct tnr_object_tree *objects, uint32_t thread,
			 const struct tnr_plan *plan);

/* ---- follow.c and script.c: which calls will come next ---- */

/* An ioctl, whose descriptors are files' ids, as tnr_plan_flatten() gives it. */
struct tnr_guess {
	uint32_t node, file, request;
	struct tnr_buffer flat;
};

/* Pages that a fault is about. */
struct tnr_touch {
	uint32_t region, first, count;
};

/* Starts zeroed. The buffers are the taker's. */
struct tnr_guesses {
	unsigned int count;
	struct tnr_guess calls[TNR_MAX_AHEAD];
	/* Each a struct tnr_touch. */
	struct tnr_buffer touches;
};

/* An ioctl that the application makes, with files' ids for its descriptors. */
struct tnr_hinted_call {
	const struct tnr_plan *plan;
	const struct tnr_guess *as_guess;
	/* The region that it creates or registers, or 0. */
	uint32_t region;
};

/* What follow.c remembers. Starts zeroed. */
struct tnr_followers {
	/* Memory that has been allocated, and not yet mapped for a GPU. */
	struct tnr_object_place unmapped;
	/* The last such mapping on each device: a struct tnr_guess. */
	struct tnr_map mappings;
};

/* By rules alone. */
void tnr_follow_guess(const struct tnr_followers *followers,
		      const struct tnr_object_tree *objects,
		      const struct tnr_hinted_call *call,
		      struct tnr_guesses *guesses);
/* For each call that has succeeded. */
void tnr_follow_note(struct tnr_followers *followers,
		     const struct tnr_hinted_call *call);
void tnr_follow_free(struct tnr_followers *followers);

/* By what the client's earlier processes did, and for its later ones. */
struct tnr_script;

struct tnr_script *tnr_script_create(void);
void tnr_script_destroy(struct tnr_script *script);
/* Takes gpud's notes. Any bytes are safe. */
void tnr_script_load(struct tnr_script *script, struct tnr_reader notes);
/* Whether it still wants to hear of calls and faults. */
bool tnr_script_is_recording(const struct tnr_script *script);
/* For each call, as it is made. With @waits, no guess has met it. */
void tnr_script_note_call(struct tnr_script *script,
			  const struct tnr_hinted_call *call, bool waits);
void tnr_script_note_client(struct tnr_script *script, uint32_t client);
void tnr_script_note_touch(struct tnr_script *script,
			   const struct tnr_touch *touch);
void tnr_script_note_mistake(struct tnr_script *script);
/* What followed the last call. Returns false if it does not know that call. */
bool tnr_script_guess(const struct tnr_script *script,
		      struct tnr_guesses *guesses);
/* Whether gpud should get new notes; the second appends them. */
bool tnr_script_has_news(const struct tnr_script *script);
void tnr_script_save(struct tnr_script *script, struct tnr_buffer *out);

#endif
