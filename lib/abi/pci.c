// SPDX-License-Identifier: MIT
#include "lib/abi/pci.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

const struct tnr_pci_file tnr_pci_files[TNR_PCI_NUMBERS] = {
	[TNR_PCI_CLASS] = { "class", 6 },
	[TNR_PCI_VENDOR] = { "vendor", 4 },
	[TNR_PCI_DEVICE] = { "device", 4 },
	[TNR_PCI_SUBSYSTEM_VENDOR] = { "subsystem_vendor", 4 },
	[TNR_PCI_SUBSYSTEM_DEVICE] = { "subsystem_device", 4 },
	[TNR_PCI_REVISION] = { "revision", 2 },
	[TNR_PCI_NUMA_NODE] = { "numa_node", 0 },
	[TNR_PCI_LINK_WIDTH] = { "max_link_width", 0 },
	[TNR_PCI_FIRST_BUS] = { "secondary_bus_number", 0 },
	[TNR_PCI_LAST_BUS] = { "subordinate_bus_number", 0 },
};

bool tnr_pci_is_address(const char *text)
{
	for (const char *form = "xxxx:xx:xx.x"; *form; form++, text++)
		if (*form == 'x' ? !isxdigit((unsigned char)*text) :
				   *form != *text)
			return false;
	return !*text;
}

void tnr_pci_spell(const struct tnr_pci_device *device,
		   enum tnr_pci_number which, char text[16])
{
	const int digits = tnr_pci_files[which].digits;

	if (digits)
		snprintf(text, 16, "0x%0*x", digits, device->numbers[which]);
	else
		snprintf(text, 16, "%d", device->numbers[which]);
}

char *tnr_pci_print(const struct tnr_pci_path *path)
{
	char *text = NULL, number[16];
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fprintf(out, "%d,%d,%s\n", path->cpu_family, path->cpu_model,
		path->cpu_vendor);
	for (unsigned int i = 0; i < path->count; i++) {
		const struct tnr_pci_device *device = &path->devices[i];

		fprintf(out, "%s,", device->address);
		for (int which = 0; which < TNR_PCI_NUMBERS; which++) {
			tnr_pci_spell(device, which, number);
			fprintf(out, "%s,", number);
		}
		fprintf(out, "%s\n", device->link_speed);
	}
	fclose(out);
	return text;
}

/* These two take a field, and the character that ends it. */
static bool take_number(const char **text, int *number)
{
	char *end;
	long value = strtol(*text, &end, 0);

	if (end == *text || *end != ',' || value < -1 || value > 0xffffff)
		return false;
	*number = value;
	*text = end + 1;
	return true;
}

static bool take_string(const char **text, char last, char *string, size_t size)
{
	for (; size && **text != last; size--) {
		if (!isascii(**text) || !**text ||
		    !(isalnum(**text) || strchr(" ./:", **text)))
			return false;
		*string++ = *(*text)++;
	}
	++*text;
	return size;
}

static bool take_device(const char **text, struct tnr_pci_device *device)
{
	if (!take_string(text, ',', device->address, sizeof(device->address)) ||
	    !tnr_pci_is_address(device->address))
		return false;
	for (int which = 0; which < TNR_PCI_NUMBERS; which++)
		if (!take_number(text, &device->numbers[which]) ||
		    (tnr_pci_files[which].digits && device->numbers[which] < 0))
			return false;
	return take_string(text, '\n', device->link_speed,
			   sizeof(device->link_speed));
}

bool tnr_pci_parse(struct tnr_pci_path *path, const char *text)
{
	memset(path, 0, sizeof(*path));
	if (!take_number(&text, &path->cpu_family) ||
	    !take_number(&text, &path->cpu_model) ||
	    !take_string(&text, '\n', path->cpu_vendor,
			 sizeof(path->cpu_vendor)))
		return false;
	while (*text)
		if (path->count == TNR_MAX_PCI_DEPTH ||
		    !take_device(&text, &path->devices[path->count++]))
			return false;
	return path->count;
}

unsigned int tnr_pci_paths(const struct tnr_machine *machine,
			   struct tnr_pci_path paths[TNR_MAX_GPUS])
{
	unsigned int count = 0;

	for (unsigned int i = 0;
	     i < machine->text_count && count < TNR_MAX_GPUS; i++)
		if (!fnmatch("gpus/*/pci", machine->texts[i].path, 0))
			count += tnr_pci_parse(&paths[count],
					       machine->texts[i].data);
	return count;
}
