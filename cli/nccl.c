// SPDX-License-Identifier: MIT
/*
 * This is what NCCL's graph/xml.cc would make of sysfs. The CPUs' affinity is left
 * out, since the program runs on this machine's.
 */
#include "cli/nccl.h"
#include "cli/system.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

/* NCCL has one node for a switch: its upstream port, two steps above a device. */
#define STEP 2

/* The index of the node @depth below the CPU. Past the GPU, it is out of bounds. */
static unsigned int index_at(const struct tnr_pci_path *path,
			     unsigned int depth)
{
	return (path->count - 1) % STEP + depth * STEP;
}

static float speed_of(const struct tnr_pci_device *device)
{
	return strtof(device->link_speed, NULL) ?: INFINITY;
}

static void print_attributes(FILE *out, const struct tnr_pci_path *path,
			     unsigned int index)
{
	static const struct tnr_pci_device root = { .link_speed = "" };
	const struct tnr_pci_device *device = &path->devices[index];
	const struct tnr_pci_device *port = index ? device - 1 : &root;
	char number[16];

	fprintf(out, " busid=\"%s\"", device->address);
	for (int which = 0; which <= TNR_PCI_SUBSYSTEM_DEVICE; which++) {
		tnr_pci_spell(device, which, number);
		fprintf(out, " %s=\"%s\"", tnr_pci_files[which].name, number);
	}
	fprintf(out, " link_speed=\"%s\" link_width=\"%d\"",
		(speed_of(port) < speed_of(device) ? port : device)->link_speed,
		(int)tnr_min(port->numbers[TNR_PCI_LINK_WIDTH],
			     device->numbers[TNR_PCI_LINK_WIDTH]));
}

static int numa_node_of(const struct tnr_pci_path *path)
{
	return path->devices[index_at(path, 0)].numbers[TNR_PCI_NUMA_NODE];
}

static const char *address_at(const struct tnr_pci_path *path,
			      unsigned int depth)
{
	const unsigned int index = index_at(path, depth);

	return index < path->count ? path->devices[index].address : "";
}

/* Puts the paths that share a CPU, and then a switch, next to each other. */
static int compare_paths(const void *one, const void *other)
{
	int order = numa_node_of(one) - numa_node_of(other);

	for (unsigned int depth = 0; !order && depth < TNR_MAX_PCI_DEPTH;
	     depth++)
		order = strcmp(address_at(one, depth),
			       address_at(other, depth));
	return order;
}

/* How many of their nodes two paths share, counting the CPU. */
static unsigned int count_shared(const struct tnr_pci_path *a,
				 const struct tnr_pci_path *b)
{
	unsigned int depth = 0;

	if (numa_node_of(a) != numa_node_of(b))
		return 0;
	while (*address_at(a, depth) &&
	       !strcmp(address_at(a, depth), address_at(b, depth)))
		depth++;
	return 1 + depth;
}

/* Of its nodes, the first @open have been opened, and the first @kept stay so. */
static void print_path(FILE *out, const struct tnr_pci_path *path,
		       unsigned int open, unsigned int kept)
{
	if (!open) {
		fprintf(out,
			"  <cpu numaid=\"%d\" arch=\"x86_64\" vendor=\"%s\" familyid=\"%d\" modelid=\"%d\">\n",
			numa_node_of(path), path->cpu_vendor, path->cpu_family,
			path->cpu_model);
		open++;
	}
	for (; *address_at(path, open - 1); open++) {
		fprintf(out, "%*s<pci", 2 * (open + 1), "");
		print_attributes(out, path, index_at(path, open - 1));
		fputs(">\n", out);
	}
	for (; open > kept; open--)
		fprintf(out, "%*s</%s>\n", 2 * open, "",
			open > 1 ? "pci" : "cpu");
}

bool tnr_nccl_write(const char *file, struct tnr_pci_path *paths,
		    unsigned int count)
{
	tnr_scoped char *text = NULL;
	unsigned int open = 0;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	qsort(paths, count, sizeof(*paths), compare_paths);
	fputs("<system version=\"1\">\n", out);
	for (unsigned int i = 0; i < count; i++) {
		unsigned int kept =
			i + 1 < count ? count_shared(&paths[i], &paths[i + 1]) :
					0;

		print_path(out, &paths[i], open, kept);
		open = kept;
	}
	fputs("</system>\n", out);
	fclose(out);
	return tnr_replace_file(file, text, size, 0644);
}

static bool update(const char *file, struct tnr_pci_path *paths,
		   unsigned int count)
{
	if (count)
		return tnr_nccl_write(file, paths, count);
	return !unlink(file) || errno == ENOENT || tnr_cannot("remove", file);
}

bool tnr_nccl_update_system(const struct tnr_machine *machine)
{
	static struct tnr_pci_path paths[TNR_MAX_GPUS];
	const unsigned int count = machine ? tnr_pci_paths(machine, paths) : 0;

	/* One that we have not written stays. */
	if (!count && !tnr_exists(TNR_STORED_TOPOLOGY))
		return true;
	return !tnr_exists(TNR_SYSTEM_STORE) ||
	       (update(TNR_NCCL_TOPOLOGY, paths, count) &&
		update(TNR_STORED_TOPOLOGY, paths, count));
}
