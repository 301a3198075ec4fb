// SPDX-License-Identifier: MIT
#include "lib/config/gpus.h"

#include <ctype.h>
#include <strings.h>

#define BLANKS " \t"
#define SEPARATORS "," BLANKS
#define UUID_PREFIX "GPU-"
#define UUID_FORM "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

static void add(struct tnr_config_gpus *gpus, const struct tnr_config_gpu *gpu)
{
	for (size_t i = 0; i < gpus->count; i++)
		if (gpus->items[i].minor == gpu->minor &&
		    !strcmp(gpus->items[i].uuid, gpu->uuid))
			return;
	gpus->items =
		tnr_realloc(gpus->items, (gpus->count + 1) * sizeof(*gpu));
	gpus->items[gpus->count++] = *gpu;
}

/* Each of these returns the text after what it has read, or NULL. */
static const char *read_uuid(struct tnr_config_gpus *gpus, const char *text)
{
	struct tnr_config_gpu gpu = { .uuid = UUID_PREFIX UUID_FORM };

	if (!strncasecmp(text, UUID_PREFIX, strlen(UUID_PREFIX)))
		text += strlen(UUID_PREFIX);
	for (char *c = gpu.uuid + strlen(UUID_PREFIX); *c; c++, text++) {
		if (*c == '-' ? *text != '-' : !isxdigit((unsigned char)*text))
			return NULL;
		*c = tolower((unsigned char)*text);
	}
	add(gpus, &gpu);
	return text;
}

static const char *read_number(unsigned long *number, const char *text)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	*number = strtoul(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	return end;
}

static const char *read_range(struct tnr_config_gpus *gpus, const char *text,
			      uint32_t last_minor)
{
	unsigned long first, last;
	const char *dash;

	text = read_number(&first, text);
	if (!text)
		return NULL;
	last = first;
	dash = text + strspn(text, BLANKS);
	if (*dash == '-')
		text = read_number(&last, dash + 1 + strspn(dash + 1, BLANKS));
	if (!text || first > last || last > last_minor)
		return NULL;
	for (; first <= last; first++)
		add(gpus, &(struct tnr_config_gpu){ .minor = first });
	return text;
}

bool tnr_config_gpus_parse(struct tnr_config_gpus *gpus, const char *text,
			   uint32_t last_minor)
{
	struct tnr_config_gpus parsed = { 0 };

	if (!strcasecmp(text, "all"))
		text = "";
	while (*(text += strspn(text, SEPARATORS))) {
		text = read_uuid(&parsed, text) ?:
			       read_range(&parsed, text, last_minor);
		if (!text || !strchr(SEPARATORS, *text)) {
			free(parsed.items);
			return false;
		}
	}
	free(gpus->items);
	*gpus = parsed;
	return true;
}

void tnr_config_gpus_print(const struct tnr_config_gpus *gpus, FILE *out)
{
	if (!gpus->count)
		fputs(" all", out);
	for (size_t i = 0; i < gpus->count; i++) {
		fputs(i ? ", " : " ", out);
		if (*gpus->items[i].uuid)
			fputs(gpus->items[i].uuid, out);
		else
			fprintf(out, "%u", gpus->items[i].minor);
	}
}

bool tnr_config_gpu_is(const struct tnr_config_gpu *gpu, const char *uuid,
		       uint32_t minor)
{
	return *gpu->uuid ? !strcasecmp(gpu->uuid, uuid) : gpu->minor == minor;
}
