// SPDX-License-Identifier: MIT
#include "lib/base/log.h"
#include "lib/base/util.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

bool tnr_log_verbose;
static _Thread_local bool skips_repeats;
static _Thread_local uint64_t last_hash;
static char log_name[64] = "tnr_vgpu";

void tnr_log_init(const char *name)
{
	snprintf(log_name, sizeof(log_name), "%s", name);
	tnr_log_verbose = tnr_env_is("TNR_DEBUG", "1");
}

void tnr_log_skip_repeats(void)
{
	skips_repeats = true;
}

static bool is_repeat(const char *line, size_t size)
{
	uint64_t hash = XXH3_64bits(line, size), last = last_hash;

	last_hash = hash;
	return hash == last;
}

/* Controls, and what breaks a line or turns the direction of the text after it. */
static bool is_control(uint32_t code)
{
	return code < ' ' || (code > '~' && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}

/*
 * The size of the UTF-8 character at @text, or 0 if it is not fit to show. libc's
 * decoder follows the locale, which under "run" is the application's.
 */
static size_t printable_size(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t size = __builtin_clz(~((uint32_t)*text << 24));
	uint32_t code = *text & 0x7f >> size;

	if (size == 1 || size >= ARRAY_SIZE(least))
		return 0;
	for (size_t i = 1; i < size; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3f);
	}
	if (code < least[size] || code > 0x10ffff ||
	    (code >= 0xd800 && code <= 0xdfff) || is_control(code))
		return 0;
	return size ?: 1;
}

void tnr_log(const char *format, ...)
{
	int saved_errno = errno;
	char line[1024];
	va_list args;
	size_t size;

	size = snprintf(line, sizeof(line), "%s: ", log_name);
	va_start(args, format);
	vsnprintf(line + size, sizeof(line) - size, format, args);
	va_end(args);

	while (line[size]) {
		size_t step = printable_size((unsigned char *)line + size);

		if (!step)
			line[size++] = '?';
		size += step;
	}
	line[size++] = '\n';
	if (skips_repeats && is_repeat(line, size))
		size = 0;

	/* One write, so that lines of several workers do not mix. */
	while (size && write(STDERR_FILENO, line, size) < 0 && errno == EINTR)
		;
	errno = saved_errno;
}

int tnr_finish_output(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	tnr_log("cannot write the output: %s", strerror(errno));
	return EXIT_FAILURE;
}
