// SPDX-License-Identifier: MIT
#include "cli/groups.h"
#include "cli/system.h"
#include "lib/base/buffer.h"
#include "lib/base/log.h"

#include <errno.h>
#include <strings.h>
#include <unistd.h>

/* A sweep of the store spares a name that starts with a dot. */
#define CHOICE_FILE "%s/.groups"
#define SEPARATORS ", \t\r\n"

static const struct group {
	const char *name;
	unsigned int bit;
	/* Without this, the rest are of no use. */
	enum tnr_driver_file_id entry;
} table[] = {
	{ "graphics", TNR_GROUP_GRAPHICS, TNR_DRIVER_FILE_EGL },
	{ "opencl", TNR_GROUP_OPENCL, TNR_DRIVER_FILE_OPENCL },
	{ "optix", TNR_GROUP_OPTIX, TNR_DRIVER_FILE_OPTIX },
};

static unsigned int bits_of(const char *name)
{
	unsigned int bits = 0;

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		if (!strcasecmp(name, table[i].name) ||
		    !strcasecmp(name, "all"))
			bits |= table[i].bit;
	return bits;
}

bool tnr_groups_parse(const char *text, struct tnr_group_wish *wish)
{
	tnr_scoped char *copy = tnr_format("%s", text);
	char *rest = copy, *name;

	while ((name = strtok_r(NULL, SEPARATORS, &rest))) {
		if (!strcasecmp(name, "none"))
			wish->alone = true;
		else if (bits_of(name))
			wish->added |= bits_of(name);
		else
			break;
	}
	if (!name && (wish->alone || wish->added))
		return true;
	tnr_log("there is no group '%s': give graphics, opencl, optix, all or none. CUDA, NVML and video always come",
		name ?: "");
	return false;
}

unsigned int tnr_groups_load(const char *store)
{
	tnr_scoped char *path = tnr_format(CHOICE_FILE, store);
	char text[256] = "", *rest = text, *name;
	unsigned int groups = 0;

	tnr_read_file(path, text, sizeof(text));
	while ((name = strtok_r(NULL, SEPARATORS, &rest)))
		groups |= bits_of(name);
	return groups;
}

bool tnr_groups_save(const char *store, unsigned int groups)
{
	tnr_scoped char *path = tnr_format(CHOICE_FILE, store);
	struct tnr_buffer text = { 0 };
	bool saved;

	if (!groups)
		return !unlink(path) || errno == ENOENT ||
		       tnr_cannot("remove", path);
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		if (!(groups & table[i].bit))
			continue;
		tnr_buffer_put(&text, table[i].name, strlen(table[i].name));
		tnr_buffer_put(&text, "\n", 1);
	}
	saved = tnr_replace_file(path, text.data, text.size, 0644);
	tnr_buffer_free(&text);
	return saved;
}

static void offer(const struct group *group,
		  const uint64_t sizes[TNR_DRIVER_FILE_COUNT], FILE *listing)
{
	uint64_t size = 0;

	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++)
		if (tnr_driver_files[id].groups & group->bit)
			size += sizes[id];
	fprintf(listing, "'--with %s' would add %.0f MiB.\n", group->name,
		size / (1024.0 * 1024));
}

void tnr_groups_select(unsigned int groups,
		       uint64_t sizes[TNR_DRIVER_FILE_COUNT], FILE *listing)
{
	for (size_t i = 0; i < ARRAY_SIZE(table); i++) {
		const struct group *group = &table[i];

		if (groups & group->bit && !sizes[group->entry])
			tnr_log("there is no %s, since the server finds no %s of its driver: install it there, or name its folder in tnr-gpud's LD_LIBRARY_PATH",
				group->name,
				tnr_driver_files[group->entry].name);
		if (!(groups & group->bit) && sizes[group->entry] && listing)
			offer(group, sizes, listing);
	}
	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++)
		if (tnr_driver_files[id].groups &&
		    !(tnr_driver_files[id].groups & groups))
			sizes[id] = 0;
}
