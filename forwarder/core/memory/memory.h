/* SPDX-License-Identifier: MIT */
/*
 * The client's half of coherence. A region is memory with a copy on each host.
 * This part knows nothing of RM's objects or of channels: it learns that the
 * application has queued work, and has that work started, through its ops.
 */
#ifndef TNR_CORE_MEMORY_H
#define TNR_CORE_MEMORY_H

#include "forwarder/core/connection.h"

struct tnr_region;
struct tnr_regions;

struct tnr_regions_ops {
	/* Whether the application has queued work that has not been sent. */
	bool (*has_work)(void *context);
	/*
	 * Fixes which work the next batch is for, and sends its commands.
	 * Returns whether there is any. start_work() follows that batch.
	 */
	bool (*prepare_work)(void *context);
	void (*start_work)(void *context);
	/* gpud has sent a word of a direct page. */
	void (*got_word)(void *context, void *owner, uint64_t offset);
	/* An upload, or a return, has ended. The region may be destroyed. */
	void (*moved)(void *context, void *owner);
};

struct tnr_regions *tnr_regions_create(struct tnr_connection *connection,
				       const struct tnr_regions_ops *ops,
				       void *context);
/* No region may be left. */
void tnr_regions_destroy(struct tnr_regions *regions);

/* The worker is a new one. Only detached regions may be left. */
void tnr_regions_restart(struct tnr_regions *regions);

/* Takes a frame about memory. Returns 0, or -EPROTO. */
int tnr_regions_receive(struct tnr_regions *regions, uint32_t type,
			struct tnr_reader *frame);
/*
 * Returns true if it has kept a frame, of any type, for later. Such frames come
 * back from the second, which returns a type or 0, ahead of any new one.
 */
bool tnr_regions_defer(struct tnr_regions *regions, uint32_t type,
		       struct tnr_reader frame);
uint32_t tnr_regions_next_deferred(struct tnr_regions *regions,
				   struct tnr_reader *frame);
/* Sends all that the CPU has written, and then the work that it queued. */
void tnr_regions_send(struct tnr_regions *regions);
/* For each turn of the loop. Returns how long that may then sleep; 0 to spin. */
uint64_t tnr_regions_poll(struct tnr_regions *regions, bool polling);
/* A call or a launch shows that the last thread to be woken has run. */
void tnr_regions_end_grace(struct tnr_regions *regions);
void tnr_regions_note_submit(struct tnr_regions *regions);
/* Counts the batches that were sent. */
uint32_t tnr_regions_batches(const struct tnr_regions *regions);
/*
 * Returns what the first faults since the last call were about, as struct
 * tnr_wire_pages. From now on it notes them, or does not.
 */
struct tnr_reader tnr_regions_take_touches(struct tnr_regions *regions,
					   bool noting);
/*
 * Fetches pages that will be touched, if they are there. For a region that an ioctl
 * is about to map, it puts a struct tnr_wire_fetch into @later.
 */
void tnr_regions_foresee(struct tnr_regions *regions,
			 const struct tnr_wire_pages *run,
			 struct tnr_buffer *later);
/* While trapped, a store to a doorbell faults, and so wakes the session. */
void tnr_regions_trap_doorbells(struct tnr_regions *regions, bool trapped);

enum tnr_region_kind {
	TNR_KIND_DATA,
	/* Its pages move between the processors, on the GPU host. */
	TNR_KIND_MANAGED,
	/* As in enum tnr_registration_kind. Pinned pages cannot fault. */
	TNR_KIND_BORROWED,
	TNR_KIND_PINNED,
	TNR_KIND_DOORBELL,
	/* Words that libcuda waits for, and must reach after a loss. */
	TNR_KIND_SEMAPHORES,
	/* Those of them that only ever tell how far its own work has come. */
	TNR_KIND_COUNTERS,
	/* The GPU reads only the bytes that are sent as commands. */
	TNR_KIND_PUSHBUFFER,
	/* Nothing in these is a flag. The GPU only reads the first. */
	TNR_KIND_UPLOAD,
	TNR_KIND_DOWNLOAD,
};

struct tnr_region_spec {
	enum tnr_region_kind kind;
	bool read_only;
	/* A PCI BAR on the GPU host, which is slow to read. */
	bool device;
	void *owner;
};

/* Takes @memory over, and becomes its owner. Returns NULL if it is too large. */
struct tnr_region *tnr_region_new(struct tnr_regions *regions,
				  struct tnr_memory *memory,
				  const struct tnr_region_spec *spec);
/* Ends gpud's copy. Writes that have not been sent are dropped. */
void tnr_region_destroy(struct tnr_region *region);
uint32_t tnr_region_id(const struct tnr_region *region);
/* TNR_REGION_* of the wire. */
uint32_t tnr_region_flags(const struct tnr_region *region);
void *tnr_region_owner(const struct tnr_region *region);

/* One of these comes before any use: an ioctl has made gpud's copy, or it must. */
void tnr_region_mapped(struct tnr_region *region);
/* The copy holds zeros, or with a @uvm_file, what that maps at @address. */
void tnr_region_announce(struct tnr_region *region, uint32_t uvm_file,
			 uint64_t address);
/*
 * These start to send what registered memory held before gpud had a copy; and,
 * once the GPU has no more use for it, to fetch it. Borrowed memory is then given
 * back. Any other is detached: it is the application's alone, and needs no gpud.
 */
void tnr_region_upload(struct tnr_region *region);
void tnr_region_return(struct tnr_region *region);
bool tnr_region_is_detached(const struct tnr_region *region);
/* Once it has been announced again: ends that, and starts the upload. */
void tnr_region_attach(struct tnr_region *region);
/*
 * Edges that stay accessible after a loss must never be stale. An upload ends
 * with this, and a region that needs none begins with it.
 */
void tnr_region_keep_edges(struct tnr_region *region);
/* Gives back borrowed memory that the GPU has never had. */
void tnr_region_give_back(struct tnr_region *region);
/* Makes semaphores counters, or gives plain data one of the last three kinds. */
void tnr_region_classify(struct tnr_region *region, enum tnr_region_kind kind);
/* CUDA's kernels can address it from now on. Registered memory always counts so. */
void tnr_region_note_kernels_reach(struct tnr_region *region);
/* A channel's first commands lie in it, which only the driver can have written. */
void tnr_region_note_first_commands(struct tnr_region *region);
/* Prepares it for other processes to have too. Returns false if it cannot be. */
bool tnr_region_make_joint(struct tnr_region *region);
/* libcuda must be able to touch it after a loss, to report an error. */
void tnr_region_keep_on_loss(struct tnr_region *region);

/* A thread waits for access. The next poll serves it. */
void tnr_region_fault(struct tnr_region *region, uint64_t page, bool write);

/* As tnr_session_slice(). */
void tnr_region_slice(struct tnr_region *region, struct tnr_slice *slice);

/* Direct pages are always writable and never compared. The calls nest. */
void tnr_region_make_direct(struct tnr_region *region, uint32_t first,
			    uint32_t count);
void tnr_region_end_direct(struct tnr_region *region, uint32_t first,
			   uint32_t count);
/* Sends bytes of such pages as they are. */
void tnr_region_send_direct(struct tnr_region *region, uint64_t offset,
			    uint64_t size);
/*
 * Sends commands if @region is a pushbuffer; any other's go with the batch.
 * @resume: where this channel's last commands ended in it, or 0.
 */
void tnr_region_send_commands(struct tnr_region *region, uint64_t offset,
			      uint64_t size, uint64_t resume);

#endif
