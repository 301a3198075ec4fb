// SPDX-License-Identifier: MIT
/* Seeds are made by code, so that they follow the protocol and the tables. */
#include "lib/abi/machine.h"
#include "lib/pages/patch.h"
#include "tests/fuzz/script.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

static const char *folder;
static struct tnr_buffer seed;
static size_t last_step;

void seed_step(uint16_t type, const void *bytes, size_t size)
{
	last_step = seed.size;
	tnr_buffer_put32(&seed, type);
	seed_append(bytes, size);
}

void seed_append(const void *bytes, size_t size)
{
	uint16_t whole;

	tnr_buffer_put(&seed, bytes, size);
	whole = seed.size - last_step - 4;
	memcpy(seed.data + last_step + 2, &whole, sizeof(whole));
}

void seed_patch(uint64_t lines, uint64_t mask)
{
	struct tnr_changes changes = { 0 };
	uint8_t page[TNR_PAGE_SIZE];
	size_t size;

	memset(page, 0x5a, sizeof(page));
	tnr_for_each_bit(line, lines)
		tnr_changes_set(&changes, line, mask);
	if (mask == TNR_ALL_BYTES)
		changes.partial = 0;
	size = tnr_patch_size(&changes);
	tnr_patch_encode(tnr_buffer_reserve(&seed, size), &changes, page);
	seed.size += size;
	seed_append(NULL, 0);
}

void seed_begin(const char *driver_version)
{
	struct tnr_machine machine = { .gpu_count = 1 };

	snprintf(machine.driver_version, sizeof(machine.driver_version), "%s",
		 driver_version);
	tnr_machine_add_text(&machine, "version", "NVRM", 4);
	seed_step(0, NULL, 0);
	tnr_machine_encode(&machine, &seed);
	seed_append(NULL, 0);
	tnr_machine_clear(&machine);
}

void seed_end(void)
{
	static unsigned int count;
	char path[4096];
	FILE *file;

	snprintf(path, sizeof(path), "%s/seed-%u", folder, count++);
	file = fopen(path, "w");
	if (!file || fwrite(seed.data, seed.size, 1, file) != 1 || fclose(file))
		err(EXIT_FAILURE, "%s", path);
	tnr_buffer_free(&seed);
}

int LLVMFuzzerInitialize(int *argc tnr_unused, char ***argv tnr_unused)
{
	/* One thread on any machine, so that an input always does the same. */
	setenv("TNR_HELPERS", "0", true);
	folder = getenv("TNR_FUZZ_SEEDS");
	if (folder)
		fuzz_write_seeds();
	return 0;
}
