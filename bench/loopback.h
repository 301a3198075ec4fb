/* SPDX-License-Identifier: MIT */
/* TCP on 127.0.0.1 for the benchmark's tools. Any error ends the process. */
#ifndef TNR_BENCH_LOOPBACK_H
#define TNR_BENCH_LOOPBACK_H

#include <stddef.h>
#include <stdint.h>

/*
 * How long a thread spins for more before it sleeps. Longer than the gaps in a
 * training step, since the time to wake up would be measured as the network's.
 */
#define SPIN_NS 100000000ull

uint64_t now_ns(void);
unsigned long parse_number(const char *text, unsigned long limit);

/* Listens on a free port, which it stores in @port. */
int loopback_listen(uint16_t *port);
int loopback_accept(int listener);
int loopback_connect(uint16_t port);

/* Logs its port, and runs @serve in a new process for each connection. */
__attribute__((noreturn)) void loopback_serve(void (*serve)(int fd));

void send_all(int fd, const void *data, size_t size);

/* Returns the size of what came, which is 0 at the end of the stream. */
size_t receive_some(int fd, void *data, size_t size);

#endif
