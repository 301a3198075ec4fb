// SPDX-License-Identifier: MIT
/* The GPU host, as a policy lets a client see it. */
#include "gpud/policy.h"
#include "lib/abi/mig.h"
#include "lib/base/buffer.h"

#define GPU_TEXTS "gpus/"
#define MINOR_LABEL "Device Minor:"

/* A GPU's texts share a folder, and one of them states its minor. */
static bool hides_text(const struct tnr_policy *policy,
		       const struct tnr_machine *machine, const char *path)
{
	struct tnr_mig_instance instance;
	size_t folder_size;

	if (tnr_mig_parse_path(path, &instance))
		return tnr_policy_denies(policy, instance.gpu);
	if (strncmp(path, GPU_TEXTS, strlen(GPU_TEXTS)))
		return false;
	folder_size = strrchr(path, '/') + 1 - path;

	for (unsigned int i = 0; i < machine->text_count; i++) {
		const struct tnr_text *text = &machine->texts[i];
		uint32_t minor = tnr_text_minor(text->data);

		if (minor != TNR_NO_MINOR &&
		    !strncmp(text->path, path, folder_size))
			return tnr_policy_denies(policy, minor);
	}
	return false;
}

void tnr_policy_filter(const struct tnr_policy *policy,
		       const struct tnr_machine *whole,
		       struct tnr_machine *part)
{
	*part = *whole;
	part->gpu_count = part->text_count = 0;
	for (unsigned int i = 0; i < whole->gpu_count; i++)
		if (!tnr_policy_denies(policy, whole->minors[i]))
			part->minors[part->gpu_count++] = whole->minors[i];
	for (unsigned int i = 0; i < whole->text_count; i++)
		if (!hides_text(policy, whole, whole->texts[i].path))
			part->texts[part->text_count++] = whole->texts[i];
}

uint32_t tnr_policy_shown_minor(const struct tnr_policy *policy, uint32_t minor)
{
	for (uint32_t i = 0; i < policy->leased_count; i++)
		if (policy->leased_minors[i] == minor)
			return i;
	return minor;
}

uint32_t tnr_policy_real_node(const struct tnr_policy *policy, uint32_t node)
{
	if (!policy->leased_count || node > TNR_NODE_LAST_GPU)
		return node;
	return node < policy->leased_count ? policy->leased_minors[node] :
					     TNR_NO_MINOR;
}

static void show_text(const struct tnr_policy *policy,
		      const struct tnr_text *text, struct tnr_machine *shown)
{
	const uint32_t minor = tnr_text_minor(text->data);
	const char *line = strstr(text->data, MINOR_LABEL);
	struct tnr_mig_instance instance;
	tnr_scoped char *changed = NULL;

	if (tnr_mig_parse_path(text->path, &instance)) {
		instance.gpu = tnr_policy_shown_minor(policy, instance.gpu);
		tnr_mig_add(shown, &instance,
			    tnr_mig_parse_minor(text->data, text->size));
		return;
	}
	if (minor != TNR_NO_MINOR)
		changed = tnr_format("%.*s" MINOR_LABEL " \t %u%s",
				     (int)(line - text->data), text->data,
				     tnr_policy_shown_minor(policy, minor),
				     strchrnul(line, '\n'));
	tnr_machine_add_text(shown, text->path, changed ?: text->data,
			     changed ? strlen(changed) : text->size);
}

void tnr_policy_show(const struct tnr_policy *policy,
		     const struct tnr_machine *part, struct tnr_buffer *out)
{
	struct tnr_machine shown = *part;

	if (!policy->leased_count) {
		tnr_machine_encode(part, out);
		return;
	}
	shown.text_count = 0;
	for (unsigned int i = 0; i < part->gpu_count; i++)
		shown.minors[i] = i;
	for (unsigned int i = 0; i < part->text_count; i++)
		show_text(policy, &part->texts[i], &shown);
	tnr_machine_encode(&shown, out);
	tnr_machine_clear(&shown);
}
