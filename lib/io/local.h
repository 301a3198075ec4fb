/* SPDX-License-Identifier: MIT */
/*
 * Messages between processes of one machine, over SOCK_SEQPACKET. Names are
 * abstract: they need no folder, and go with their socket. Anyone can take one
 * or connect to one, so each end checks the other's user.
 */
#ifndef TNR_LOCAL_H
#define TNR_LOCAL_H

#include "lib/base/util.h"

#include <sys/socket.h>

#define TNR_LOCAL_NAME_SIZE 107
#define TNR_LOCAL_MAX_FDS 4

/* These return a socket, or a negative errno. None of them waits. */
int tnr_local_listen(const char *name);
/* -EPERM unless @peer, the process that listens, was root or @user. */
int tnr_local_connect(const char *name, uid_t user, pid_t *peer);
/* -EPERM unless the process that has connected was root or @user. */
int tnr_local_accept(int listener, uid_t user, pid_t *peer);

/* Calls @found with each name that starts with @prefix, and is listened on. */
void tnr_local_list(const char *prefix,
		    void (*found)(void *context, const char *name),
		    void *context);

/* Sends one message without waiting. The @fds end early at a negative one. */
int tnr_local_send(int socket, const void *data, size_t size, const int *fds,
		   size_t count);
/* Returns the size, 0 at the end, or a negative errno. Missing @fds are -1. */
ssize_t tnr_local_receive(int socket, void *data, size_t size, int *fds,
			  size_t count, int flags);
/* Closes those that are not negative. */
void tnr_local_close(const int *fds, size_t count);

#endif
