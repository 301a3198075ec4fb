// SPDX-License-Identifier: MIT
/* Finds profiles and rows. All of it is constant, so any thread may ask. */
#include <ctype.h>
#include <stdlib.h>

#include "lib/abi/nvidia.h"
#include "lib/abi/rows.h"

/* rmapi_deprecated.h: RM_GSS_LEGACY_MASK and RM_GSS_LEGACY_MASK_PRIVILEGED */
#define LEGACY_CONTROL 0x8000
#define PRIVILEGED_LEGACY_CONTROL 0xc000

#define PRIVILEGED_BINAPI_CLASS 0x2082

static const struct tnr_abi *const newest = &tnr_abi_r610;

static const struct release {
	const char *version;
	const struct tnr_abi *abi;
} early_releases[] = {
	{ "535.43.02", &tnr_abi_early_r535 },
	{ "535.54.03", &tnr_abi_early_r535 },
	{ "550.40.07", &tnr_abi_early_r550 },
};

static const struct tnr_row firmware_control =
	ROW(0, "FIRMWARE_CONTROL", 0, NO_STATUS,
	    TNR_ROW_ANY_SIZE | TNR_ROW_FIRMWARE);

const char *tnr_abi_branches(void)
{
	return "535, 545, 550, 555, 560, 565, 570, 575, 580, 590, 595, 610";
}

const struct tnr_abi *tnr_abi_find(const char *version)
{
	const struct tnr_abi *abi;
	unsigned long branch;
	char *end;

	if (!isdigit((unsigned char)*version))
		return NULL;

	for (size_t i = 0; i < ARRAY_SIZE(early_releases); i++)
		if (!strcmp(version, early_releases[i].version))
			return early_releases[i].abi;

	branch = strtoul(version, &end, 10);
	if (*end && *end != '.')
		return NULL;

	for (abi = newest; abi; abi = abi->base)
		if (abi->branch == branch)
			return abi;
	return NULL;
}

unsigned int tnr_abi_branch(const struct tnr_abi *abi)
{
	return abi->branch;
}

uint32_t tnr_abi_layout(const struct tnr_abi *abi, enum tnr_layout which)
{
	while (!abi->layout[which])
		abi = abi->base;
	return abi->layout[which];
}

static int compare_id(const void *key, const void *element)
{
	const struct tnr_row *row = element;
	const uint32_t *id = key;

	return (*id > row->id) - (*id < row->id);
}

static bool goes_to_firmware(uint32_t control)
{
	uint32_t class_id = NV_CONTROL_CLASS(control);

	if (control & LEGACY_CONTROL)
		return (control & PRIVILEGED_LEGACY_CONTROL) == LEGACY_CONTROL;
	return class_id == NV2081_BINAPI || class_id == PRIVILEGED_BINAPI_CLASS;
}

static const struct tnr_row *find_row(const struct tnr_abi *abi,
				      enum tnr_abi_table table, uint32_t id)
{
	const struct tnr_row *row = NULL;

	for (; abi && !row; abi = abi->base) {
		const struct tnr_rows *rows = abi->tables[table];

		if (rows)
			row = bsearch(&id, rows->rows, rows->count,
				      sizeof(*row), compare_id);
	}
	return row;
}

const struct tnr_row *tnr_abi_row(const struct tnr_abi *abi,
				  enum tnr_abi_table table, uint32_t id)
{
	const struct tnr_row *row = find_row(abi, table, id);

	if (row)
		return row->flags & TNR_ROW_REMOVED ? NULL : row;
	if (table == TNR_ABI_CONTROL && goes_to_firmware(id))
		return &firmware_control;
	return NULL;
}
