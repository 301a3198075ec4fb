/* SPDX-License-Identifier: MIT */
/*
 * A test program is a table of cases. Each runs in a process of its own, and
 * gets a line "ok NAME" or "not ok NAME". Arguments select the cases whose
 * names start so, and --list prints the names.
 *
 * TNR_TEST_SEED		decides the data and the delays (default 1)
 * TNR_TEST_SCALE		multiplies the rounds of a race (default 1)
 * TNR_TEST_CASE_TIMEOUT	seconds for each case (default 200)
 */
#ifndef CASE_H
#define CASE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct test_case {
	const char *name;
	void (*run)(int variant);
	int variant;
};

/* Each program defines this. It ends with a NULL name. */
extern const struct test_case test_cases[];

void case_fail(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4), noreturn));
void case_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

#define FAIL(...) case_fail(__FILE__, __LINE__, __VA_ARGS__)

#define CHECK(condition)                                \
	do {                                            \
		if (!(condition))                       \
			FAIL("untrue: %s", #condition); \
	} while (0)

#define CHECK_THAT(left, relation, right)                                     \
	do {                                                                  \
		long long left_value = (left), right_value = (right);         \
                                                                              \
		if (!(left_value relation right_value))                       \
			FAIL("%s is %lld (%#llx), not %s %lld", #left,        \
			     left_value, left_value, #relation, right_value); \
	} while (0)

#define CHECK_EQUAL(left, right) CHECK_THAT(left, ==, right)

/* Not for several threads at once. */
uint32_t case_random(void);
unsigned int case_scale(void);
unsigned int case_rounds(unsigned int usual);
/* For cases that run through both ports: less where TNR_PORT is "module". */
size_t port_size(size_t usual);
unsigned int port_rounds(unsigned int usual);
/* False if the core is told to recognise none of libcuda's habits. */
bool case_has_hints(void);
void case_sleep(unsigned int milliseconds);
/* Keeps the CPU for a random time, up to this. */
void case_dawdle(unsigned int microseconds);
/*
 * Sleeps for some microseconds. Waking preempts the forwarder or the worker at
 * a random point, so a race shows even where they never run beside this thread.
 */
void case_nap(void);

/* Another process, and a socket to it. It dies with its parent. */
struct peer {
	pid_t pid;
	int socket;
};

struct peer peer_start(void (*run)(int socket, void *argument), void *argument);
/* Waits for it, and fails unless it succeeded. */
void peer_join(struct peer *peer);
void peer_kill(struct peer *peer);
void peer_send(int socket, uint64_t value);
uint64_t peer_receive(int socket);
void peer_send_fd(int socket, int fd);
int peer_receive_fd(int socket);

#endif
