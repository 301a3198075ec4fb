/* SPDX-License-Identifier: MIT */
/*
 * What all test programs share. A program is a table of cases, and one
 * process runs one case: "PROGRAM CASE", or "PROGRAM --list". A case passes by
 * returning. Lines that start with "result" must also equal the native run's.
 */
#ifndef TNR_GPU_CASE_H
#define TNR_GPU_CASE_H

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE (4 * KIB)
#define MILLISECOND 1000000ull
#define SECOND (1000 * MILLISECOND)

/* The usual buffer is small because an emulated guest copies 20 MB/s. */
#define BYTES (512 * KIB)
#define WORDS (BYTES / sizeof(uint32_t))

/* Bounds every spin, so that a lost store cannot hang the GPU. */
#define PATIENCE (8 * SECOND)

struct test_case {
	const char *name;
	void (*run)(void);
};

#define STRING(text) #text
#define PLACE(line) __FILE__ ":" STRING(line)
#define HERE PLACE(__LINE__)

/* Says where a case was when its time ran out. */
static const char *volatile last_step = "start-up";

__attribute__((noreturn, format(printf, 2, 3))) static inline void
fail_at(const char *place, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	printf("%s: pid %d: ", place, getpid());
	vprintf(format, args);
	printf("\n");
	va_end(args);
	/* CUDA's exit handlers could hang on whatever just went wrong. */
	_exit(1);
}

#define EXPECT(condition, ...)                      \
	do {                                        \
		last_step = HERE ": " #condition;   \
		if (!(condition))                   \
			fail_at(HERE, __VA_ARGS__); \
	} while (0)

#define SYSTEM(call) EXPECT((call) >= 0, "%s: %s", #call, strerror(errno))

static inline void print_last_step(int signal)
{
	/* NOLINTNEXTLINE(bugprone-signal-handler): it only formats and writes. */
	dprintf(STDOUT_FILENO, "pid %d was stopped at or after %s\n", getpid(),
		last_step);
	_exit(128 + signal);
}

static inline int run_case(const struct test_case *cases, size_t count,
			   int argc, char **argv)
{
	bool list = argc == 2 && !strcmp(argv[1], "--list");

	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGTERM, print_last_step);
	for (size_t i = 0; i < count; i++) {
		if (list) {
			puts(cases[i].name);
		} else if (argc == 2 && !strcmp(argv[1], cases[i].name)) {
			cases[i].run();
			last_step = "exit, having passed";
			return 0;
		}
	}
	if (list)
		return 0;
	fprintf(stderr, "usage: %s --list | CASE\n", argv[0]);
	return 2;
}

#define CASE(function)                                    \
	{                                                 \
		.name = STRING(function), .run = function \
	}

#define MAIN(...)                                                        \
	int main(int argc, char **argv)                                  \
	{                                                                \
		static const struct test_case cases[] = { __VA_ARGS__ }; \
                                                                         \
		return run_case(cases, ARRAY_SIZE(cases), argc, argv);   \
	}

#endif
