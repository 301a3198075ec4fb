// SPDX-License-Identifier: MIT
/* The paths and the text are those of nv-caps.c. */
#include "lib/abi/mig.h"

#include <stdio.h>

#define FOLDER "capabilities/gpu"
#define GPU_INSTANCE FOLDER "%u/mig/gi%u"
#define COMPUTE_INSTANCE GPU_INSTANCE "/ci%u"

static void make_path(const struct tnr_mig_instance *instance,
		      char path[TNR_MAX_TEXT_PATH])
{
	if (instance->compute_instance == TNR_NO_COMPUTE_INSTANCE)
		snprintf(path, TNR_MAX_TEXT_PATH, GPU_INSTANCE "/access",
			 instance->gpu, instance->gpu_instance);
	else
		snprintf(path, TNR_MAX_TEXT_PATH, COMPUTE_INSTANCE "/access",
			 (uint8_t)instance->gpu, instance->gpu_instance,
			 instance->compute_instance);
}

bool tnr_mig_parse_path(const char *path, struct tnr_mig_instance *instance)
{
	char again[TNR_MAX_TEXT_PATH];

	instance->compute_instance = TNR_NO_COMPUTE_INSTANCE;
	/* NOLINTNEXTLINE(cert-err34-c): the comparison shows any error. */
	if (sscanf(path, COMPUTE_INSTANCE, &instance->gpu,
		   &instance->gpu_instance, &instance->compute_instance) < 2)
		return false;
	make_path(instance, again);
	return !strcmp(path, again);
}

uint32_t tnr_mig_parse_minor(const char *text, size_t size)
{
	char start[32] = "";
	uint32_t minor;

	memcpy(start, text, tnr_min(size, sizeof(start) - 1));
	/* NOLINTNEXTLINE(cert-err34-c): five digits cannot overflow. */
	if (sscanf(start, "DeviceFileMinor: %5u", &minor) != 1)
		return TNR_NO_MINOR;
	return minor < TNR_MIG_MINORS ? minor : TNR_NO_MINOR;
}

int tnr_mig_add(struct tnr_machine *machine,
		const struct tnr_mig_instance *instance, uint32_t minor)
{
	char path[TNR_MAX_TEXT_PATH], text[80];

	make_path(instance, path);
	/* The client's node is readable by all, and is not for libcuda to mend. */
	snprintf(
		text, sizeof(text),
		"DeviceFileMinor: %u\nDeviceFileMode: %u\nDeviceFileModify: 0\n",
		minor, 0444);
	return tnr_machine_add_text(machine, path, text, strlen(text));
}

uint32_t tnr_mig_minor_at(const struct tnr_machine *machine, unsigned int index)
{
	for (unsigned int i = 0; i < machine->text_count; i++) {
		const struct tnr_text *text = &machine->texts[i];

		if (!strncmp(text->path, FOLDER, strlen(FOLDER)) && !index--)
			return tnr_mig_parse_minor(text->data, text->size);
	}
	return TNR_NO_MINOR;
}
