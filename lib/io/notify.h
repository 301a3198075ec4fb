/* SPDX-License-Identifier: MIT */
/* A daemon's state, for systemd: the datagram protocol of sd_notify(3). */
#ifndef TNR_NOTIFY_H
#define TNR_NOTIFY_H

/*
 * Sends lines such as "READY=1", "STOPPING=1" or "STATUS=text", without
 * waiting. Does nothing unless NOTIFY_SOCKET is set.
 */
void tnr_notify(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Has it keep @fd for this service's next start; or with -1, no longer. */
void tnr_notify_keep(int fd);
/* Returns that descriptor, which does not block, or -1. */
int tnr_notify_take_kept(void);

#endif
