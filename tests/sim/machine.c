/* SPDX-License-Identifier: MIT */
/*
 * The simulated GPU host, as the environment describes it:
 *
 * TNR_SIM_VERSION	the driver's version
 * TNR_SIM_GPUS		the GPUs' minor numbers, such as "0,3"
 * TNR_SIM_HOST		a number up to 255, which is part of each UUID
 * TNR_SIM_MODEL		the GPUs' model, as /proc gives it
 * TNR_SIM_CHIP		"hopper", or "blackwell", whose channels have no GPGet
 * TNR_SIM_FIRMWARE	plays the closed driver, with GSP on so many of the first GPUs
 * TNR_SIM_MIG		how many MIG instances each GPU has, up to 7
 * TNR_SIM_SYSFS	a folder that stands for /sys; the first GPU is 0000:40:00.0
 * TNR_SIM_SEED		decides the GPU's delays
 * TNR_SIM_PREEMPT	1 has the GPU's thread interrupt the worker at random
 * TNR_SIM_STUCK	1 has each pause time out at its first try
 */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "gpud/driver/driver.h"
#include "gpud/driver/topology.h"
#include "lib/base/log.h"
#include "tests/sim/sim.h"

#define DEFAULT_VERSION "535.309.01"

uint8_t sim_gpu_bus(unsigned int gpu)
{
	return 0x40 + gpu;
}

uint32_t sim_gpu_id(unsigned int gpu)
{
	return sim_gpu_bus(gpu) << 8;
}

int sim_gpu_by_id(uint32_t id)
{
	for (unsigned int gpu = 0; gpu < sim_host->gpu_count; gpu++)
		if (sim_gpu_id(gpu) == id)
			return gpu;
	return -1;
}

void sim_gpu_uuid(unsigned int gpu, uint8_t uuid[16])
{
	memset(uuid, 0x51, 15);
	uuid[14] = sim_host->number;
	uuid[15] = sim_host->minors[gpu];
}

void sim_gpu_uuid_text(unsigned int gpu, char text[41])
{
	snprintf(text, 41, "GPU-51515151-5151-5151-5151-51515151%02x%02x",
		 sim_host->number, (uint8_t)sim_host->minors[gpu]);
}

static const char *setting(const char *name, const char *fallback)
{
	const char *value = getenv(name);

	return value && *value ? value : fallback;
}

static int parse_minors(struct tnr_machine *machine, const char *list)
{
	while (*list) {
		char *end;
		unsigned long minor = strtoul(list, &end, 10);

		if (end == list || minor > TNR_NODE_LAST_GPU ||
		    machine->gpu_count == TNR_MAX_GPUS ||
		    tnr_machine_has_node(machine, minor))
			return -EINVAL;
		machine->minors[machine->gpu_count++] = minor;
		list = end + strspn(end, ", ");
	}
	return 0;
}

__attribute__((format(printf, 3, 4))) static int
add_text(struct tnr_machine *machine, const char *path, const char *format, ...)
{
	char text[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return tnr_machine_add_text(machine, path, text, strlen(text));
}

static int describe_gpu(struct tnr_machine *machine, unsigned int gpu)
{
	char path[TNR_MAX_TEXT_PATH], uuid[41];

	snprintf(path, sizeof(path), "0000:%02x:00.0", sim_gpu_bus(gpu));
	if (getenv("TNR_SIM_SYSFS"))
		tnr_topology_add(machine, getenv("TNR_SIM_SYSFS"), path);
	snprintf(path, sizeof(path), "gpus/0000:%02x:00.0/information",
		 sim_gpu_bus(gpu));
	sim_gpu_uuid_text(gpu, uuid);
	return add_text(machine, path,
			"Model: \t\t %s\n"
			"GPU UUID: \t %s\n"
			"Bus Location: \t 0000:%02x:00.0\n"
			"Device Minor: \t %u\n"
			"GPU Firmware: \t %s\n",
			setting("TNR_SIM_MODEL", SIM_GPU_NAME), uuid,
			sim_gpu_bus(gpu), machine->minors[gpu],
			gpu < sim_host->firmware_gpus ?
				machine->driver_version :
				"N/A");
}

static int describe_driver(struct tnr_machine *machine)
{
	int error = add_text(machine, "params",
			     "ModifyDeviceFiles: 1\n"
			     "DeviceFileUID: 0\n"
			     "DeviceFileGID: 0\n"
			     "DeviceFileMode: 438\n");

	if (error)
		return error;
	return add_text(machine, "version",
			"NVRM version: NVIDIA UNIX %s  %s  Simulated\n"
			"GCC version:  none\n",
			sim_host->closed ? "x86_64 Kernel Module" :
					   "Open Kernel Module for x86_64",
			machine->driver_version);
}

int tnr_driver_probe(struct tnr_machine *machine)
{
	const char *minors = setting("TNR_SIM_GPUS", "0");
	const char *chip = setting("TNR_SIM_CHIP", "hopper");
	int error;

	if (strcmp(chip, "hopper") && strcmp(chip, "blackwell")) {
		tnr_log("TNR_SIM_CHIP=%s is neither hopper nor blackwell",
			chip);
		return -EINVAL;
	}
	if (parse_minors(machine, minors)) {
		tnr_log("TNR_SIM_GPUS=%s is not a list of distinct minors, such as 0,3",
			minors);
		return -EINVAL;
	}
	snprintf(machine->driver_version, sizeof(machine->driver_version), "%s",
		 setting("TNR_SIM_VERSION", DEFAULT_VERSION));

	error = sim_host_create();
	if (error) {
		tnr_log("cannot make the simulator's memory: %s",
			strerror(-error));
		return error;
	}
	strcpy(sim_host->version, machine->driver_version);
	sim_host->gpu_count = machine->gpu_count;
	memcpy(sim_host->minors, machine->minors, sizeof(machine->minors));
	sim_host->chip = strcmp(chip, "hopper") ? CHIP_BLACKWELL : CHIP_HOPPER;
	sim_host->mig_instances =
		tnr_min(strtoul(setting("TNR_SIM_MIG", "0"), NULL, 10), 7);
	sim_host->closed = setting("TNR_SIM_FIRMWARE", NULL);
	sim_host->firmware_gpus = atoi(setting("TNR_SIM_FIRMWARE", "32"));
	sim_host->number = strtoul(setting("TNR_SIM_HOST", "0x51"), NULL, 0);
	sim_host->seed = strtoull(setting("TNR_SIM_SEED", "1"), NULL, 0);
	sim_host->preempt = atoi(setting("TNR_SIM_PREEMPT", "0"));
	sim_host->stuck = atoi(setting("TNR_SIM_STUCK", "0"));

	error = describe_driver(machine);
	for (unsigned int gpu = 0; !error && gpu < machine->gpu_count; gpu++)
		error = describe_gpu(machine, gpu) ?:
				sim_mig_describe(machine, gpu);
	return error;
}
