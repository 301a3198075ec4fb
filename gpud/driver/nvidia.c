// SPDX-License-Identifier: MIT
/* driver.h on NVIDIA's real driver. */
#include "gpud/driver/driver.h"
#include "gpud/driver/instances.h"
#include "gpud/driver/topology.h"
#include "lib/abi/nvidia.h"
#include "lib/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PROC "/proc/driver/nvidia"
#define PAGEMAP_PRESENT (1ULL << 63)

static int pagemap = -1;

/* The sandbox could not open their nodes, which are read-only. */
static struct tnr_instances instances;
static int instance_fds[TNR_MAX_MIG_TEXTS];

const int tnr_driver_system_calls[] = { SYS_dup, -1 };

bool tnr_driver_node_path(uint32_t node, char path[TNR_NODE_PATH_SIZE])
{
	if (node == TNR_NODE_CTL)
		snprintf(path, TNR_NODE_PATH_SIZE, "/dev/nvidiactl");
	else if (node == TNR_NODE_UVM)
		snprintf(path, TNR_NODE_PATH_SIZE, "/dev/nvidia-uvm");
	else
		snprintf(path, TNR_NODE_PATH_SIZE, "/dev/nvidia%u", node);
	return node <= TNR_NODE_LAST_GPU || node >= TNR_NODE_CTL;
}

static int check_node(uint32_t node)
{
	char path[TNR_NODE_PATH_SIZE];

	tnr_driver_node_path(node, path);
	if (!access(path, R_OK | W_OK))
		return 0;
	tnr_log("cannot use %s: %s", path, strerror(errno));
	return -ENODEV;
}

/* Returns the text, which lasts until the next call, or NULL. */
static const char *read_text(const char *name)
{
	static char text[TNR_MAX_TEXT_SIZE];
	char path[PATH_MAX];

	snprintf(path, sizeof(path), PROC "/%s", name);
	return tnr_read_file(path, text, sizeof(text)) < 0 ? NULL : text;
}

static const char *copy_text(struct tnr_machine *machine, const char *name)
{
	const char *text = read_text(name);

	if (text)
		tnr_machine_add_text(machine, name, text, strlen(text));
	return text;
}

static void probe_gpu(struct tnr_machine *machine, const char *bus_id)
{
	static const char *const names[] = { "information", "registry",
					     "power" };
	char path[NAME_MAX + 32];
	uint32_t minor;
	int awake = -1;

	snprintf(path, sizeof(path), "gpus/%s/information", bus_id);
	minor = tnr_text_minor(read_text(path) ?: "");
	/* A container sees every GPU here, but has nodes for only some. */
	if (machine->gpu_count == TNR_MAX_GPUS || minor > TNR_NODE_LAST_GPU ||
	    check_node(minor))
		return;

	machine->minors[machine->gpu_count++] = minor;
	/* Only a GPU that is in use shows whether it runs firmware. */
	if (!tnr_machine_has_open_driver(machine))
		awake = tnr_driver_open(minor);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		snprintf(path, sizeof(path), "gpus/%s/%s", bus_id, names[i]);
		copy_text(machine, path);
	}
	tnr_topology_add(machine, "/sys", bus_id);
	if (awake >= 0)
		close(awake);
}

static int open_instance(const struct tnr_found_instance *found)
{
	char path[48];
	int fd;

	snprintf(path, sizeof(path), TNR_MIG_NODE, found->minor);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static void probe_instances(struct tnr_machine *machine)
{
	if (!tnr_instances_find(&instances, PROC))
		tnr_log("there are too many MIG instances to serve them all");
	for (unsigned int i = 0; i < instances.count; i++) {
		const struct tnr_found_instance *found = &instances.all[i];
		int fd;

		if (!tnr_machine_has_node(machine, found->instance.gpu))
			continue;
		fd = open_instance(found);
		if (fd < 0) {
			tnr_log("cannot use " TNR_MIG_NODE
				": %s; as root, nvidia-smi creates missing nodes",
				found->minor, strerror(-fd));
			continue;
		}
		close(fd);
		tnr_mig_add(machine, &found->instance, found->minor);
	}
}

/* The first word of the text that is made of digits and dots. */
static void parse_version(struct tnr_machine *machine, const char *text)
{
	for (; *text; text++) {
		size_t size = strspn(text + 1, "0123456789.");

		if (*text == ' ' && size >= 5 && text[size + 1] == ' ') {
			snprintf(machine->driver_version,
				 sizeof(machine->driver_version), "%.*s",
				 (int)size, text + 1);
			return;
		}
	}
}

int tnr_driver_probe(struct tnr_machine *machine)
{
	const char *version = copy_text(machine, "version");
	struct dirent *entry;
	DIR *gpus;

	if (!version) {
		tnr_log("no NVIDIA driver is loaded: " PROC
			"/version is missing");
		return -ENODEV;
	}
	parse_version(machine, version);
	copy_text(machine, "params");
	copy_text(machine, "registry");

	gpus = opendir(PROC "/gpus");
	while (gpus && (entry = readdir(gpus)))
		if (entry->d_name[0] != '.')
			probe_gpu(machine, entry->d_name);
	if (gpus)
		closedir(gpus);

	if (!machine->gpu_count || check_node(TNR_NODE_CTL) ||
	    check_node(TNR_NODE_UVM)) {
		tnr_log("no GPU can be served; 'nvidia-modprobe -c 0 -u' or nvidia-smi creates missing nodes");
		return -ENODEV;
	}
	if (!tnr_machine_has_open_driver(machine) &&
	    !tnr_machine_has_firmware(machine))
		tnr_log("not every GPU runs GSP firmware, so legacy controls will be refused, and CUDA may fail; use NVIDIA's open modules");
	probe_instances(machine);
	return 0;
}

int tnr_driver_start(void)
{
	/* Without it, managed memory is never taken to be resident. */
	pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);

	tnr_instances_find(&instances, PROC);
	for (unsigned int i = 0; i < instances.count; i++)
		instance_fds[i] = open_instance(&instances.all[i]);
	return 0;
}

static int reopen_instance(uint32_t minor)
{
	for (unsigned int i = 0; i < instances.count; i++) {
		int fd = instance_fds[i];

		if (instances.all[i].minor != minor || fd < 0)
			continue;
		fd = dup(fd);
		return fd < 0 ? -errno : fd;
	}
	return -ENODEV;
}

int tnr_driver_open(uint32_t node)
{
	char path[TNR_NODE_PATH_SIZE];
	int fd;

	if (node >= TNR_FIRST_MIG_NODE)
		return reopen_instance(node - TNR_FIRST_MIG_NODE);
	tnr_driver_node_path(node, path);
	fd = open(path, O_RDWR | O_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

void tnr_driver_close(int fd)
{
	close(fd);
}

int tnr_driver_ioctl(int fd, uint32_t request, void *argument)
{
	return ioctl(fd, request, argument) < 0 ? -errno : 0;
}

int tnr_driver_map(int fd, void **address, size_t size, bool writable)
{
	void *mapped = mmap(*address, size,
			    PROT_READ | (writable ? PROT_WRITE : 0),
			    MAP_SHARED | (*address ? MAP_FIXED_NOREPLACE : 0),
			    fd, (off_t)*address);

	if (mapped == MAP_FAILED)
		return -errno;
	*address = mapped;
	return 0;
}

void tnr_driver_unmap(void *address, size_t size)
{
	munmap(address, size);
}

void tnr_driver_ring(void *usermode, uint32_t submit_token)
{
	*(volatile uint32_t *)((char *)usermode + NV_USERMODE_DOORBELL) =
		submit_token;
	__builtin_ia32_sfence();
}

uint64_t tnr_driver_clock(const void *usermode)
{
	const volatile uint32_t *words = usermode;
	uint32_t high, low;

	do {
		high = words[NV_USERMODE_TIME_HIGH / sizeof(*words)];
		low = words[NV_USERMODE_TIME_LOW / sizeof(*words)];
	} while (high != words[NV_USERMODE_TIME_HIGH / sizeof(*words)]);
	return (uint64_t)high << 32 | low;
}

int tnr_driver_poll(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	if (poll(&wanted, 1, 0) <= 0)
		return 0;
	return wanted.revents & POLLIN ? POLLIN : POLLHUP;
}

void tnr_driver_resident(const void *address, size_t pages, bool *resident)
{
	size_t first = (uintptr_t)address / TNR_PAGE_SIZE;
	uint64_t entries[512];

	for (size_t done = 0, count; done < pages; done += count) {
		count = tnr_min(pages - done, ARRAY_SIZE(entries));
		memset(entries, 0, count * sizeof(*entries));
		if (pread(pagemap, entries, count * sizeof(*entries),
			  (off_t)((first + done) * sizeof(*entries))) < 0)
			tnr_debug("cannot read the pagemap");
		for (size_t i = 0; i < count; i++)
			resident[done + i] = entries[i] & PAGEMAP_PRESENT;
	}
}
