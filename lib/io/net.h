/* SPDX-License-Identifier: MIT */
/* TCP endpoints, written as HOST, HOST:PORT, [ADDRESS] or [ADDRESS]:PORT. */
#ifndef TNR_NET_H
#define TNR_NET_H

#include "lib/base/util.h"

#include <sys/socket.h>

#define TNR_ENDPOINT_SIZE 272
#define TNR_REASON_SIZE 640

struct tnr_endpoint {
	char host[256];
	char port[8];
};

/* Returns NULL, or what is wrong with @text. */
const char *tnr_endpoint_parse(struct tnr_endpoint *endpoint, const char *text);

/* Returns a socket, or says @why not and returns a negative errno. */
int tnr_net_connect(const char *text, uint64_t deadline,
		    char why[TNR_REASON_SIZE]);

/* Returns a socket, or logs the reason and returns a negative errno. */
int tnr_net_listen(const char *text);
/* Its two halves. The first returns 0 in place of a socket. */
int tnr_net_choose(const char *text, bool loopback_only,
		   struct sockaddr_storage *address);
int tnr_net_listen_on(const struct sockaddr_storage *address, const char *text);

/*
 * Returns a socket that does not block, or -1. With no descriptor left the
 * connection keeps waiting, so this pauses, or the caller's loop would spin.
 */
int tnr_net_accept(int listener);

void tnr_net_tune(int fd);
/* For a connection without pings, which a NAT would forget. */
void tnr_net_keep_alive(int fd);
/* @address is a struct sockaddr, for IPv4 or IPv6. */
bool tnr_net_is_loopback(const void *address);
void tnr_net_format(const struct sockaddr_storage *address,
		    char text[TNR_ENDPOINT_SIZE]);

/* The address that @fd is bound to. */
void tnr_net_format_local(int fd, char text[TNR_ENDPOINT_SIZE]);

#endif
