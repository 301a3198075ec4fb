/* SPDX-License-Identifier: MIT */
/* Small things that every program here needs. */
#ifndef TNR_UTIL_H
#define TNR_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <time.h>

#define TNR_PAGE_SIZE 4096UL

#define TNR_US 1000ULL
#define TNR_MS 1000000ULL
#define TNR_SECOND 1000000000ULL

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define DIV_ROUND_UP(n, d) (((n) + (d)-1) / (d))
#define ROUND_UP(n, d) (DIV_ROUND_UP(n, d) * (d))
#define container_of(ptr, type, member) \
	((type *)((char *)(ptr)-offsetof(type, member)))
#define tnr_unused __attribute__((unused))

static inline uint64_t tnr_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t tnr_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* Whether @count items from @first lie inside @total. Cannot overflow. */
static inline bool tnr_fits(uint64_t first, uint64_t count, uint64_t total)
{
	return first <= total && count <= total - first;
}

/* In nanoseconds. */
static inline uint64_t tnr_time_by(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * TNR_SECOND + now.tv_nsec;
}

static inline uint64_t tnr_now(void)
{
	return tnr_time_by(CLOCK_MONOTONIC);
}

/* Fields of NVIDIA's structs are named by their byte offset. */
static inline uint32_t tnr_get32(const void *base, size_t at)
{
	uint32_t value;

	memcpy(&value, (const char *)base + at, sizeof(value));
	return value;
}

static inline uint64_t tnr_get64(const void *base, size_t at)
{
	uint64_t value;

	memcpy(&value, (const char *)base + at, sizeof(value));
	return value;
}

static inline void tnr_put32(void *base, size_t at, uint32_t value)
{
	memcpy((char *)base + at, &value, sizeof(value));
}

static inline void tnr_put64(void *base, size_t at, uint64_t value)
{
	memcpy((char *)base + at, &value, sizeof(value));
}

/*
 * For bookkeeping whose size is bounded. Coherence cannot go on with part of
 * it missing, so these end the process instead of returning NULL.
 */
void *tnr_zalloc(size_t size) __attribute__((returns_nonnull));
void *tnr_realloc(void *old, size_t size) __attribute__((returns_nonnull));
char *tnr_format(const char *format, ...)
	__attribute__((format(printf, 1, 2), returns_nonnull));

/*
 * Fills @text with as much of a file as fits, and a zero. Returns the length,
 * or a negative errno and leaves @text empty.
 */
ssize_t tnr_read_file(const char *path, char *text, size_t size);

/* Whether an environment variable has exactly this value. */
bool tnr_env_is(const char *variable, const char *value);

static inline void tnr_free_text(char **text)
{
	free(*text);
}

/* For a char * that is freed as it goes out of scope. */
#define tnr_scoped __attribute__((cleanup(tnr_free_text)))

#endif
