// SPDX-License-Identifier: MIT
#include "lib/abi/machine.h"
#include "lib/base/buffer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define ALPHANUMERIC \
	"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

static bool is_safe_path(const char *path)
{
	size_t size = strlen(path);

	return size && size < TNR_MAX_TEXT_PATH &&
	       strspn(path, ALPHANUMERIC "_-:./") == size && path[0] != '/' &&
	       path[0] != '.' && path[size - 1] != '/' && !strstr(path, "/.") &&
	       !strstr(path, "//");
}

int tnr_machine_add_text(struct tnr_machine *machine, const char *path,
			 const char *data, size_t size)
{
	struct tnr_text *text;

	if (!is_safe_path(path))
		return -EINVAL;
	if (machine->text_count == TNR_MAX_TEXTS || size > TNR_MAX_TEXT_SIZE)
		return -E2BIG;

	text = &machine->texts[machine->text_count++];
	memcpy(text->path, path, strlen(path) + 1);
	text->data = memcpy(tnr_zalloc(size + 1), data, size);
	text->size = size;
	return 0;
}

bool tnr_machine_has_node(const struct tnr_machine *machine, uint32_t node)
{
	for (unsigned int i = 0; i < machine->gpu_count; i++)
		if (machine->minors[i] == node)
			return true;
	return node == TNR_NODE_CTL || node == TNR_NODE_UVM;
}

uint32_t tnr_text_minor(const char *text)
{
	const char *line = strstr(text, "Device Minor:");
	uint32_t minor;

	return line && sscanf(line, "Device Minor: %u", &minor) == 1 ?
		       minor :
		       TNR_NO_MINOR;
}

bool tnr_machine_has_open_driver(const struct tnr_machine *machine)
{
	for (unsigned int i = 0; i < machine->text_count; i++)
		if (!strcmp(machine->texts[i].path, "version"))
			return strstr(machine->texts[i].data,
				      " Open Kernel Module ");
	return false;
}

static bool names_firmware(const struct tnr_machine *machine, uint32_t minor)
{
	for (unsigned int i = 0; i < machine->text_count; i++) {
		const char *text = machine->texts[i].data;
		const char *line = strstr(text, "GPU Firmware:");
		char digit[2];

		if (tnr_text_minor(text) == minor)
			return line && sscanf(line, "GPU Firmware: %1[0-9]",
					      digit) == 1;
	}
	return false;
}

bool tnr_machine_has_firmware(const struct tnr_machine *machine)
{
	for (unsigned int i = 0; i < machine->gpu_count; i++)
		if (!names_firmware(machine, machine->minors[i]))
			return false;
	return true;
}

void tnr_machine_clear(struct tnr_machine *machine)
{
	for (unsigned int i = 0; i < machine->text_count; i++)
		free(machine->texts[i].data);
	memset(machine, 0, sizeof(*machine));
}

void tnr_machine_encode(const struct tnr_machine *machine,
			struct tnr_buffer *out)
{
	tnr_buffer_put_blob(out, machine->driver_version,
			    strlen(machine->driver_version));
	tnr_buffer_put32(out, machine->gpu_count);
	for (unsigned int i = 0; i < machine->gpu_count; i++)
		tnr_buffer_put32(out, machine->minors[i]);
	tnr_buffer_put32(out, machine->text_count);
	for (unsigned int i = 0; i < machine->text_count; i++) {
		const struct tnr_text *text = &machine->texts[i];

		tnr_buffer_put_blob(out, text->path, strlen(text->path));
		tnr_buffer_put_blob(out, text->data, text->size);
	}
}

static bool read_string(struct tnr_reader *in, char *string, size_t capacity)
{
	uint32_t size;
	const char *bytes = tnr_reader_blob(in, &size);

	if (!bytes || size >= capacity)
		return false;
	memcpy(string, bytes, size);
	string[size] = '\0';
	return true;
}

static bool read_gpus(struct tnr_machine *machine, struct tnr_reader *in)
{
	uint32_t count, minor;

	if (!tnr_reader_get32(in, &count) || count > TNR_MAX_GPUS)
		return false;
	while (count--) {
		if (!tnr_reader_get32(in, &minor) ||
		    minor > TNR_NODE_LAST_GPU ||
		    tnr_machine_has_node(machine, minor))
			return false;
		machine->minors[machine->gpu_count++] = minor;
	}
	return true;
}

int tnr_machine_decode(struct tnr_machine *machine, struct tnr_reader *in)
{
	char *version = machine->driver_version;
	uint32_t count, size;

	if (!read_string(in, version, sizeof(machine->driver_version)) ||
	    version[strspn(version, "0123456789.")] ||
	    !read_gpus(machine, in) || !tnr_reader_get32(in, &count))
		return -EPROTO;

	while (count--) {
		char path[TNR_MAX_TEXT_PATH];
		const char *data;

		if (!read_string(in, path, sizeof(path)))
			return -EPROTO;
		data = tnr_reader_blob(in, &size);
		if (!data || tnr_machine_add_text(machine, path, data, size))
			return -EPROTO;
	}
	return 0;
}
