/* SPDX-License-Identifier: MIT */
/*
 * What the session learns by watching ioctls go by: which RM objects exist,
 * which memory they stand for, and where each channel keeps its ring.
 */
#ifndef TNR_OBJECT_H
#define TNR_OBJECT_H

#include "forwarder/core/memory/region.h"

struct tnr_object {
	uint32_t client, handle, class_id;
	struct tnr_object *parent;
	LIST_HEAD(, tnr_object) children;
	LIST_ENTRY(tnr_object) sibling;
	/* A root client dies with the file that it was made on. */
	uint32_t file;
	/* Calls to free it that are under way. */
	unsigned int frees;

	/* TNR_REGION_* for its mappings. */
	uint32_t region_flags;
	bool write_combined, counters;
	LIST_HEAD(, tnr_region) mappings;
	/* An OS descriptor: the application's memory that it pins. */
	struct tnr_region *registered;
	struct tnr_channel *channel;
};

/* One ioctl, as the watchers of objects see it before and after it runs. */
struct tnr_exchange {
	struct tnr_plan plan;
	struct tnr_wire_ioctl wire;
	struct tnr_prefetch prefetch;
	/* A request that maps: what, and through which of the port's files. */
	struct tnr_plan_mapping mapping;
	struct tnr_file_name mapping_file;
	/* The region that it maps, by id: that may end meanwhile. */
	uint32_t region;
	/* The region that it registers, until an object takes that over. */
	struct tnr_region *registered;
};

/* object.c */
struct tnr_object *tnr_object_find(struct tnr_session *session, uint32_t client,
				   uint32_t handle);
/* The device that @object lies under, or NULL. */
struct tnr_object *tnr_object_device(struct tnr_object *object);
/* A child of @parent, which may be NULL, whose class under @mask is @class_id. */
const struct tnr_object *tnr_object_child(const struct tnr_object *parent,
					  uint32_t class_id, uint32_t mask);
/* Returns NV_OK, or logs why the ioctl cannot be sent and returns a status. */
uint32_t tnr_object_before(struct tnr_session *session,
			   struct tnr_exchange *exchange);
void tnr_object_after(struct tnr_session *session,
		      struct tnr_exchange *exchange, bool succeeded);
/* Forgets the root clients of @file, or with 0, all of them. */
void tnr_object_forget_file(struct tnr_session *session, uint32_t file);

/* prefetched query.c. @node is that of the ioctl's file. */
void tnr_prefetch_choose(struct tnr_session *session,
			 struct tnr_exchange *exchange, uint32_t node);
/* Makes the rest of a reply the session's answers. Returns 0, or -EPROTO. */
int tnr_prefetch_read(struct tnr_session *session,
		      struct tnr_prefetch *prefetch, struct tnr_reader *frame);
/* Returns a bit for each piece that an answer has filled, or 0 with none. */
unsigned int tnr_prefetch_answer(struct tnr_session *session,
				 struct tnr_exchange *exchange);
void tnr_prefetch_free(struct tnr_prefetch *prefetch);

/* mapping.c */
uint32_t tnr_mapping_before(struct tnr_session *session,
			    struct tnr_exchange *exchange);
void tnr_mapping_after(struct tnr_session *session,
		       struct tnr_exchange *exchange, bool succeeded);
/* Ends the mappings that must not outlive @object or its descendants. */
void tnr_mapping_end_devices(struct tnr_session *session,
			     struct tnr_object *object);
/* The region that maps these bytes of @object, and where; or NULL. */
struct tnr_region *tnr_mapping_locate(struct tnr_object *object,
				      uint64_t *offset, uint64_t size);

/* registration.c: the application's own memory. Returns an NV_STATUS. */
uint32_t tnr_registration_accept(struct tnr_session *session,
				 struct tnr_exchange *exchange,
				 const struct tnr_registration *registration);
void tnr_registration_put(struct tnr_region *region);

/* staging.c: call after each ioctl that succeeded. */
void tnr_staging_after(struct tnr_session *session,
		       const struct tnr_exchange *exchange);
/* Sends what libcuda has put into an upload buffer, while it puts in the rest. */
void tnr_staging_follow_uploads(struct tnr_session *session);

/* uvm.c */
void tnr_uvm_before(struct tnr_session *session, const struct tnr_plan *plan);
void tnr_uvm_after(struct tnr_session *session, const struct tnr_plan *plan);
void tnr_uvm_forget_all(struct tnr_session *session);
/* The region that holds these bytes of GPU address space, and where; or NULL. */
struct tnr_region *tnr_uvm_resolve(struct tnr_session *session,
				   uint64_t address, uint64_t size,
				   uint64_t *offset);

/* channel.c */
void tnr_channel_create(struct tnr_session *session, struct tnr_object *object,
			const void *params);
void tnr_channel_destroy(struct tnr_session *session,
			 struct tnr_channel *channel);
void tnr_channel_set_token(struct tnr_channel *channel, uint32_t token);
/* Its object once it has been rung; until then NULL. */
struct tnr_object *tnr_channel_if_used(const struct tnr_channel *channel);
/* Starts to watch each channel whose memory is now known. */
void tnr_channel_bind_all(struct tnr_session *session);
void tnr_channel_forget_region(struct tnr_region *region);
/* Whether the application has queued work that has not been sent. */
bool tnr_channel_poll(struct tnr_session *session);
/*
 * Notes how far each ring is filled, and sends the commands up to there.
 * Returns whether tnr_channel_submit() has anything to do.
 */
bool tnr_channel_send_commands(struct tnr_session *session);
/* Has gpud ring the doorbells for those commands. */
void tnr_channel_submit(struct tnr_session *session);
/* Keeps GPGet fresh in rings that fill up. Returns whether there are any. */
bool tnr_channel_track_gets(struct tnr_session *session);
void tnr_channel_got_word(struct tnr_region *region, uint64_t offset);
/* While trapped, a store to a doorbell faults, and so wakes the session. */
void tnr_channel_trap_doorbells(struct tnr_session *session, bool trapped);

/* pause.c: for the batch that is about to be sent. */
bool tnr_pause_is_needed(const struct tnr_session *session);
void tnr_pause_channels(struct tnr_session *session, bool paused);

/* pushbuffer.c */
void tnr_pushbuffer_classify(struct tnr_region *region);
/* @resume: where this channel's last commands ended in @region, or 0. */
void tnr_pushbuffer_send(struct tnr_region *region, uint64_t offset,
			 uint64_t size, uint64_t resume);
void tnr_pushbuffer_end(struct tnr_region *region);
/* Sends bytes that only the CPU writes, as they are. */
void tnr_send_direct(struct tnr_region *region, uint64_t offset, uint64_t size);

#endif
