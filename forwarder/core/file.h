/* SPDX-License-Identifier: MIT */
/* The files that gpud has open for the application. */
#ifndef TNR_CORE_FILE_H
#define TNR_CORE_FILE_H

#include "forwarder/core/connection.h"

struct tnr_files;

struct tnr_files *tnr_files_create(struct tnr_connection *connection);
void tnr_files_destroy(struct tnr_files *files);

/* These three return a file's id on the wire, or 0 if there is none. */
uint32_t tnr_files_find(struct tnr_files *files, uint64_t port_id);
uint32_t tnr_files_add(struct tnr_files *files,
		       const struct tnr_file_name *name, uint32_t id);
uint32_t tnr_files_take_preopened(struct tnr_files *files, uint32_t node);
void tnr_files_preopen(struct tnr_files *files, uint32_t node);
/* For a file that has been added. */
void tnr_files_close(struct tnr_files *files, uint64_t port_id);

/* These take a frame, and return 0 or -EPROTO. */
int tnr_files_preopened(struct tnr_files *files,
			const struct tnr_wire_reply *reply);
int tnr_files_event(struct tnr_files *files, struct tnr_reader *frame);

bool tnr_files_are_closed(const struct tnr_files *files);

#endif
