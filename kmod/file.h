/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_FILE_H
#define TNR_FILE_H

#include <linux/fs.h>

#include "memory.h"

/* How the forwarder knows an open device file. */
struct tnr_file_name {
	u64 id;
	u32 node;
	u8 ticket[TNR_NL_TICKET_SIZE];
};

extern const struct file_operations tnr_file_operations;

void tnr_file_name_put(struct sk_buff *message,
		       const struct tnr_file_name *name);
void tnr_file_report_release(struct tnr_session *session, u64 id);

/* Makes the current process's @session one of @filp's, and names it in @message. */
int tnr_file_introduce(struct tnr_session *session, struct file *filp,
		       struct sk_buff *message);

int tnr_file_arm(struct tnr_session *session, u64 id,
		 const struct tnr_window *window);
void tnr_file_raise_event(struct tnr_session *session, u64 id);

/* The caller holds session->lock, and has marked it failed. */
void tnr_files_hang_up(struct tnr_session *session);

#endif
