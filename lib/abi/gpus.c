// SPDX-License-Identifier: MIT
#include "lib/abi/gpus.h"

#include <stdio.h>
#include <stdlib.h>

static void read_field(const char *text, const char *label, char *out,
		       size_t size)
{
	const char *value = strstr(text, label);
	size_t length = 0;

	if (value) {
		value += strlen(label);
		value += strspn(value, " \t");
		while (length < size - 1 && value[length] >= ' ' &&
		       value[length] <= '~')
			length++;
		memcpy(out, value, length);
	}
	out[length] = '\0';
}

static void read_information(struct tnr_gpu *gpu, const char *text)
{
	if (tnr_text_minor(text) != gpu->minor)
		return;
	read_field(text, "Model:", gpu->name, sizeof(gpu->name));
	read_field(text, "GPU UUID:", gpu->uuid, sizeof(gpu->uuid));
	read_field(text, "Bus Location:", gpu->bus_id, sizeof(gpu->bus_id));
}

static int compare_bus_ids(const void *a, const void *b)
{
	const struct tnr_gpu *x = a, *y = b;

	return strcmp(x->bus_id, y->bus_id) ?: (int)(x->minor - y->minor);
}

void tnr_gpus_describe(const struct tnr_machine *machine,
		       struct tnr_gpu gpus[TNR_MAX_GPUS])
{
	for (unsigned int i = 0; i < machine->gpu_count; i++) {
		struct tnr_gpu *gpu = &gpus[i];

		*gpu = (struct tnr_gpu){ .minor = machine->minors[i] };
		snprintf(gpu->node, sizeof(gpu->node), "/dev/nvidia%u",
			 gpu->minor);
		for (unsigned int j = 0; j < machine->text_count; j++)
			if (strstr(machine->texts[j].path, "/information"))
				read_information(gpu, machine->texts[j].data);
	}
	qsort(gpus, machine->gpu_count, sizeof(*gpus), compare_bus_ids);
}
