/* SPDX-License-Identifier: MIT */
/*
 * The notation of the tables. A row gives the id, NVIDIA's name for it, and the
 * size in bytes. scripts/check-abi holds each row against NVIDIA's source.
 *
 * A call gets a row if an unprivileged program needs it and it only reads, or
 * acts only on the caller's own objects. These get none:
 *  - what changes the settings of the GPU or its host, or needs root;
 *  - what reaches the memory of the calling process, which is the worker;
 *  - what makes a descriptor, or needs one that is not of a device file;
 *  - display.
 * Register access and performance counters get PROFILING, which few keys have.
 */
#ifndef TNR_ABI_ROWS_H
#define TNR_ABI_ROWS_H

#include "lib/abi/profile.h"

/* clang-format off */
#define ROWS(array) { array, ARRAY_SIZE(array) }
#define DELTA(array) (&(const struct tnr_rows)ROWS(array))

#define FIELDS(...) .fields = \
	(const struct tnr_field[]){ __VA_ARGS__, { .kind = TNR_FIELD_END } }

/* A row's optional last arguments are its FIELDS(), and one of these three. */
#define VIDEO .capability = TNR_CAPABILITY_VIDEO
#define GRAPHICS .capability = TNR_CAPABILITY_GRAPHICS
#define PROFILING .capability = TNR_CAPABILITY_PROFILING

#define ROW(id_, name_, size_, status, flags_, ...) \
	{ .id = id_, .name = name_, .size = size_, .status_at = status, \
	  .flags = flags_, __VA_ARGS__ }

#define NO_STATUS TNR_NO_STATUS
#define CTL TNR_ROW_ON_CTL
#define GPU TNR_ROW_ON_GPU
#define ARRAY TNR_ROW_ARRAY

#define ESCAPE(id, name, size, status, flags, ...) \
	ROW(id, #name, size, status, flags, __VA_ARGS__)
#define UVM(id, name, size, status, ...) \
	ROW(id, #name, size, status, 0, __VA_ARGS__)

#define CLASS(id, name, size, ...) \
	ROW(id, #name, size, NO_STATUS, 0, __VA_ARGS__)
#define CHANNEL(id, name, size) \
	ROW(id, #name, size, NO_STATUS, TNR_ROW_CHANNEL)
#define CHANNEL_WITHOUT_GET(id, name, size) \
	ROW(id, #name, size, NO_STATUS, TNR_ROW_CHANNEL | TNR_ROW_NO_GET)
#define USERMODE(id, name, size) \
	ROW(id, #name, size, NO_STATUS, TNR_ROW_USERMODE)

/* A control that passes as it is, even if a point release has resized it. */
#define FLAT(id, name, size, ...) \
	ROW(id, #name, size, NO_STATUS, TNR_ROW_ANY_SIZE, __VA_ARGS__)
/* A control whose layout matters to us. */
#define CONTROL(id, name, size, ...) \
	ROW(id, #name, size, NO_STATUS, 0, __VA_ARGS__)

#define REMOVED(id, name) ROW(id, #name, 0, NO_STATUS, TNR_ROW_REMOVED)

#define CLIENT(at_) { .kind = TNR_FIELD_CLIENT, .at = at_ }
#define CLIENTS(at_, length, ...) \
	{ .kind = TNR_FIELD_CLIENTS, .at = at_, .element = length, __VA_ARGS__ }
#define FD(at_) { .kind = TNR_FIELD_FD, .at = at_ }
#define UNUSED(at_) { .kind = TNR_FIELD_UNUSED_POINTER, .at = at_ }
#define RESTORED(at_) { .kind = TNR_FIELD_RESTORED, .at = at_ }

/* A pointer to elements of @element_ bytes, and one of the counts below. */
#define BUFFER(at_, element_, ...) \
	{ .kind = TNR_FIELD_POINTER, .at = at_, .element = element_, __VA_ARGS__ }
#define INPUT(at, element, ...) \
	BUFFER(at, element, __VA_ARGS__, .input_only = true)
#define CLIENT_LIST(at, ...) INPUT(at, 4, __VA_ARGS__, .holds_clients = true)

#define ONE .count_size = 0
#define COUNT(at) .count_at = at, .count_size = 4
#define SQUARED(at) COUNT(at), .count_squared = true
/* clang-format on */

#endif
