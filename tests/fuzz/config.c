// SPDX-License-Identifier: MIT
/*
 * Fuzzes the reader of configuration files, with a table that has every type.
 * What it accepts must print as a file that gives the same settings again.
 */
#include "lib/config/config.h"
#include "tests/fuzz/require.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

struct item {
	char *name, *path;
	uint64_t size;
	struct tnr_config_gpus numbers;
};

struct settings {
	char *text, *endpoint;
	uint64_t number, seconds;
	struct tnr_config_items items;
};

#define KEY(owner, member, type, ...)                                       \
	{                                                                   \
#member, TNR_CONFIG_##type, offsetof(struct owner, member), \
			__VA_ARGS__                                         \
	}

static const struct tnr_config_key main_keys[] = {
	KEY(settings, text, TEXT, .fallback = "default"),
	KEY(settings, endpoint, ENDPOINT, .fallback = "localhost"),
	KEY(settings, number, NUMBER, .min = 0),
	KEY(settings, seconds, SECONDS, .fallback = "1m", .min = 1,
	    .max = 7200),
	{}
};

static const struct tnr_config_key item_keys[] = {
	KEY(item, path, PATH, .required = true),
	KEY(item, size, SIZE, .fallback = "0"),
	KEY(item, numbers, GPUS, .max = 255),
	{}
};

static const struct tnr_config_section sections[] = {
	{ "main", main_keys, 0, 0 },
	{ "item", item_keys, sizeof(struct item),
	  offsetof(struct settings, items) },
	{}
};

/* Returns the settings as printed, or NULL if the file is refused. */
static char *read_and_print(const void *file, size_t size)
{
	int fd = memfd_create("config", 0);
	struct settings settings = { 0 };
	char path[32], *printed = NULL;

	REQUIRE(write(fd, file, size) == (ssize_t)size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (!tnr_config_read(sections, &settings, path)) {
		FILE *out = open_memstream(&printed, &size);
		bool exact;

		REQUIRE(settings.seconds >= 1 && settings.seconds <= 7200);
		exact = tnr_config_print(sections, &settings, out);
		fclose(out);
		REQUIRE(exact);
	}
	tnr_config_free(sections, &settings);
	close(fd);
	return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *first = read_and_print(data, size), *second;

	if (first) {
		second = read_and_print(first, strlen(first));
		REQUIRE(second && !strcmp(first, second));
		free(second);
	}
	free(first);
	return 0;
}
