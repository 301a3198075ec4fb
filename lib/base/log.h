/* SPDX-License-Identifier: MIT */
/* One line for each message, on standard error. Safe from any thread. */
#ifndef TNR_LOG_H
#define TNR_LOG_H

#include <stdbool.h>

extern bool tnr_log_verbose;

/* @name starts each line. TNR_DEBUG=1 in the environment turns debug on. */
void tnr_log_init(const char *name);

/* Control characters are replaced, so text from a peer stays on its line. */
void tnr_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For a thread that retries: it logs a line only if that differs from its last. */
void tnr_log_skip_repeats(void);

/* Returns @status, or logs that standard output was lost and returns failure. */
int tnr_finish_output(int status);

#define tnr_debug(...)                        \
	do {                                  \
		if (tnr_log_verbose)          \
			tnr_log(__VA_ARGS__); \
	} while (0)

#endif
