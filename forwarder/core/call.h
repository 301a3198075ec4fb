/* SPDX-License-Identifier: MIT */
/* The opens and ioctls that are under way. */
#ifndef TNR_CORE_CALL_H
#define TNR_CORE_CALL_H

#include "forwarder/core/file.h"
#include "forwarder/core/rm/inventory.h"

struct tnr_calls;

struct tnr_calls *tnr_calls_create(struct tnr_connection *connection,
				   struct tnr_files *files, struct tnr_rm *rm,
				   struct tnr_regions *regions,
				   const struct tnr_wire_welcome *welcome);
/* Finishes each call with -EIO. */
void tnr_calls_destroy(struct tnr_calls *calls);

/* As the tnr_session_ functions of these names. */
void tnr_calls_open(struct tnr_calls *calls, struct tnr_call *call);
void tnr_calls_ioctl(struct tnr_calls *calls, struct tnr_call *call);
void tnr_calls_resume(struct tnr_calls *calls, struct tnr_call *call,
		      int error);
void tnr_calls_release(struct tnr_calls *calls, uint64_t file);

/* Goes on with the calls that have waited for memory to move, or to be free. */
void tnr_calls_poll(struct tnr_calls *calls);

bool tnr_calls_are_pending(const struct tnr_calls *calls);
/* Whether an allocation of a restore has failed, and is being tried again. */
bool tnr_calls_lack_memory(const struct tnr_calls *calls);
/* What the calls so far have made. */
struct tnr_inventory *tnr_calls_inventory(struct tnr_calls *calls);

/* Returns 0, or -EPROTO. */
int tnr_calls_reply(struct tnr_calls *calls, struct tnr_reader *frame);

struct tnr_ahead *tnr_calls_ahead(struct tnr_calls *calls);

#endif
