// SPDX-License-Identifier: MIT
#include "gpud/listener/gpus.h"
#include "lib/base/log.h"

static uint32_t find_minor(const struct tnr_config_gpu *gpu,
			   const struct tnr_machine *machine)
{
	if (!*gpu->uuid)
		return tnr_machine_has_node(machine, gpu->minor) ? gpu->minor :
								   TNR_NO_MINOR;
	for (unsigned int i = 0; i < machine->text_count; i++)
		if (strcasestr(machine->texts[i].data, gpu->uuid) &&
		    strstr(machine->texts[i].path, "/information"))
			return tnr_text_minor(machine->texts[i].data);
	return TNR_NO_MINOR;
}

bool tnr_gpus_include(const struct tnr_client_settings *client,
		      const struct tnr_machine *machine, uint32_t minor)
{
	for (size_t i = 0; i < client->gpus.count; i++)
		if (find_minor(&client->gpus.items[i], machine) == minor)
			return true;
	return !client->gpus.count;
}

bool tnr_gpus_hide_a_uuid(const struct tnr_machine *machine)
{
	for (unsigned int i = 0; i < machine->text_count; i++)
		if (strstr(machine->texts[i].data, "GPU-????"))
			return true;
	return false;
}

void tnr_gpus_report_missing(const struct tnr_client_settings *client,
			     const struct tnr_machine *whole,
			     struct tnr_machine *part)
{
	static char names[TNR_MAX_TEXT_SIZE];
	size_t size = 0;

	for (size_t i = 0; i < client->gpus.count; i++) {
		const struct tnr_config_gpu *gpu = &client->gpus.items[i];
		tnr_scoped char *node = tnr_format("/dev/nvidia%u", gpu->minor);
		const char *name = *gpu->uuid ? gpu->uuid : node;

		if (find_minor(gpu, whole) != TNR_NO_MINOR)
			continue;
		tnr_log("[client %s]: this host has no %s%s", client->name,
			name,
			*gpu->uuid && tnr_gpus_hide_a_uuid(whole) ?
				"; the driver tells a GPU's UUID only after its first use, so run nvidia-smi before tnr-gpud starts" :
				"");
		if (size + sizeof(gpu->uuid) < sizeof(names))
			size += sprintf(names + size, "%s\n", name);
	}
	if (size && part && part->text_count < TNR_MAX_TEXTS)
		part->texts[part->text_count++] =
			(struct tnr_text){ TNR_MISSING_GPUS_TEXT, names, size };
}
