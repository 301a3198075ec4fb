/* SPDX-License-Identifier: MIT */
/*
 * Drives /dev/nvidia* with the calls, the order and the memory accesses of
 * libcuda, for tests against the simulator.
 *
 * A function that returns no status ends the test if it fails. A context may be
 * shared by threads; a channel belongs to one thread at a time.
 */
#ifndef CLIENT_H
#define CLIENT_H

#include <stdatomic.h>

#include "lib/abi/abi.h"
#include "tests/client/case.h"
#include "tests/sim/interface.h"

#define KIB 1024UL
#define MIB (1024 * KIB)
#define PAGE TNR_PAGE_SIZE

#define MAX_CHANNELS 8
#define RING_ENTRIES 1024

enum buffer_kind {
	BUFFER_VIDEO, /* cudaMalloc: the CPU has no mapping */
	BUFFER_MAPPED_VIDEO,
	BUFFER_CACHED, /* as libcuda's semaphores */
	BUFFER_COUNTERS, /* as those that track the progress of channels */
	BUFFER_WRITE_COMBINED,
	BUFFER_POOL, /* a semaphore pool of UVM */
	BUFFER_PINNED, /* cudaMallocHost */
	BUFFER_HEAP, /* cudaHostRegister on malloc() */
	BUFFER_MANAGED,
	BUFFER_REGISTERED, /* the caller's own memory */
};

/* The CPU and the GPU know it by the same address. */
struct buffer {
	enum buffer_kind kind;
	uint8_t *bytes;
	size_t size;
	uint32_t handle;
	/* What RM calls the CPU's mapping. */
	uint64_t map_id;
};

struct context {
	const struct tnr_abi *abi;
	char version[80];
	int ctl, gpu, uvm, uvm_mm;
	uint32_t minor;
	uint16_t chip;
	uint8_t uuid[16];
	uint32_t client, device, subdevice, va_space, group;
	_Atomic uint32_t last_handle;

	/* Two mappings of the usermode region. */
	volatile uint32_t *registers, *doorbell;
	struct buffer rings, pushbuffer, semaphores, counters;
	_Atomic unsigned int channel_count;
	/* As in the checkpoint code, new channels ask for no submit token. */
	bool skips_tokens;
};

struct channel {
	struct context *context;
	uint32_t handle, submit_token;
	volatile struct nv_notification *notifier;

	volatile uint64_t *ring;
	volatile uint32_t *userd;
	uint32_t put;

	/* This channel's part of the pushbuffer, and the open segment in it. */
	uint32_t *words;
	size_t segment_start, segment_end;
	/* The last submission from the half that is not being written. */
	uint64_t other_half_used;

	/* Each submission ends by storing its number to @completed. */
	uint64_t submitted;
	_Atomic uint64_t *completed;
	uint32_t release_flags;
};

/* ---- rm.c: single calls. Those that return uint32_t give NV_STATUS. ---- */

int open_node(const char *name);
/* A new descriptor of the context's GPU. */
int open_gpu_node(const struct context *context);
/* A new one that may act for the context's client. */
int open_registered_node(const struct context *context);
/* Returns 0 or a negative errno. */
int rm_escape(int fd, unsigned int escape, void *argument, size_t size);
/*
 * @head is the start of the parameters, and the rest is zero. The class is as on
 * Hopper, and a channel's parameters as before branch 610: both are adapted.
 */
uint32_t rm_try_alloc(struct context *context, int fd, uint32_t parent,
		      uint32_t class_id, void *head, size_t size,
		      uint32_t *handle);
uint32_t rm_alloc(struct context *context, uint32_t parent, uint32_t class_id,
		  void *head, size_t size);
uint32_t rm_free(const struct context *context, uint32_t parent,
		 uint32_t handle);
uint32_t rm_control(const struct context *context, uint32_t object,
		    uint32_t command, void *params, size_t size);
/* Maps at @address, or anywhere for NULL. @map_id may be NULL. */
/* SPACE_SYSTEM or SPACE_VIDEO, or 0 if the driver gives an error. */
uint32_t rm_address_space(const struct context *context, uint32_t memory,
			  uint32_t flags);
void *rm_map(const struct context *context, uint32_t handle, bool on_gpu,
	     void *address, size_t size, int protection, uint64_t *map_id);
size_t uvm_size(const struct context *context, uint32_t command);
/* Takes @head as rm_try_alloc() does. */
uint32_t uvm_call(const struct context *context, int fd, uint32_t command,
		  void *head, size_t size);
/* For the commands that take a GPU's UUID and an object. */
void uvm_register(const struct context *context, uint32_t command,
		  uint32_t handle);

/* ---- context.c ---- */

unsigned int count_gpus(void);
/* On the GPU that comes at @index; with MIG, in its first instance. */
struct context *context_open_on(unsigned int index);
struct context *context_open(void);
/* As far as NVML goes: there is no memory, and there can be no channel. */
struct context *context_open_bare(unsigned int index);
/* Takes a GPU instance, or with its handle as @outer, that one's compute instance. */
uint32_t context_try_instance(struct context *context, uint32_t gpu_instance,
			      uint32_t outer, uint32_t *handle);
uint64_t context_free_memory(const struct context *context);
struct sim_usage context_usage(const struct context *context);
/* Returns a descriptor that poll() reports after an interrupt. */
int context_open_event(struct context *context);

/* ---- buffer.c ---- */

const char *buffer_kind_name(enum buffer_kind kind);
/* At @address, replacing what is there; or anywhere for NULL. Holds zeros. */
struct buffer buffer_alloc_at(struct context *context, enum buffer_kind kind,
			      size_t size, void *address);
struct buffer buffer_alloc(struct context *context, enum buffer_kind kind,
			   size_t size);
/* Gives an address to video memory that was duplicated or imported. */
struct buffer buffer_adopt(struct context *context, uint32_t handle,
			   size_t size);
/* Takes the pages that the range touches. Returns whether it could. */
bool buffer_register(struct context *context, struct buffer *buffer,
		     void *bytes, size_t size);
void buffer_free(struct context *context, struct buffer *buffer);
/* One page that the GPU does not know by address, for an error notifier. */
struct buffer buffer_alloc_notifier(struct context *context);
/* See struct sim_presence. */
uint64_t buffer_presence(const struct context *context,
			 const struct buffer *buffer);

/* Of bytes, as SIM_KERNEL_FILL makes it with a width of 8. */
void pattern_fill(void *bytes, size_t size, uint64_t seed);
/* Says where the first difference is. */
bool pattern_holds(const void *bytes, size_t size, uint64_t seed);

/* ---- export.c. Those that try give NV_STATUS. ---- */

/* No CPU maps it. */
uint32_t alloc_host_memory(struct context *context, size_t size);
/* Maps its first page for the CPU. */
uint32_t try_map(const struct context *context, uint32_t handle);
uint32_t try_export(const struct context *context, int fd, uint16_t slot,
		    uint32_t handle);
/* The copy is the context's last handle. */
uint32_t try_import(struct context *context, int fd, uint16_t slot);

/* ---- channel.c ---- */

/* On a new context. */
struct channel *channel_open_first(void);
struct channel *channel_open(struct context *context);

/* These append to the open segment. */
void push_copy(struct channel *channel, void *target, const void *source,
	       size_t size);
void push_launch(struct channel *channel, const struct sim_launch *launch);
void push_fill(struct channel *channel, void *bytes, size_t size,
	       uint64_t seed);
/* Semaphores have 64 bits. @flags is 0, SEMAPHORE_TIMESTAMP or NV_SEM_AFTER_IDLE. */
void push_release(struct channel *channel, void *semaphore, uint64_t value,
		  uint32_t flags);
void push_acquire(struct channel *channel, const void *semaphore,
		  uint64_t at_least);
void push_interrupt(struct channel *channel);
void push_word(struct channel *channel, uint32_t word);

/* Returns the submission's number. */
uint64_t channel_submit(struct channel *channel);
/*
 * Submits a launch as libcuda does: the channel counts it as done while it runs.
 * The word at @end becomes 4 * @number + 1, and one more when the grid ends.
 */
void channel_launch_grid(struct channel *channel,
			 const struct sim_launch *launch, uint32_t *end,
			 uint32_t number);
/* The two halves of channel_submit(): up to the store of GPPut, and the store to the doorbell. */
void channel_enqueue(struct channel *channel);
void channel_ring(struct channel *channel);
/* Ends the test if the channel has failed. */
bool channel_is_idle(const struct channel *channel);
/* These spin, and return 0 or the channel's Xid. */
uint32_t channel_try_wait(const struct channel *channel, const void *semaphore,
			  uint64_t at_least);
uint32_t channel_try_finish(struct channel *channel);
void channel_wait(const struct channel *channel, const void *semaphore,
		  uint64_t at_least);
/* Submits the open segment, if there is one, and waits for everything. */
void channel_finish(struct channel *channel);
/* The same, but asleep in poll(). */
void channel_finish_asleep(struct channel *channel, int event);
/* Whether the GPU's view of @bytes, read by a copy, holds the pattern. */
bool channel_sees_pattern(struct channel *channel, const void *bytes,
			  size_t size, uint64_t seed);

static inline uint64_t address_of(const volatile void *pointer)
{
	return (uintptr_t)pointer;
}

/* For words that the GPU uses meanwhile. They pair with its own accesses. */
static inline uint64_t load64(const void *word)
{
	return __atomic_load_n((const uint64_t *)word, __ATOMIC_ACQUIRE);
}

static inline void store64(void *word, uint64_t value)
{
	__atomic_store_n((uint64_t *)word, value, __ATOMIC_RELEASE);
}

#endif
