// SPDX-License-Identifier: MIT
/* nvidia-smi, and the names by which it and CUDA know a GPU. */
#include "child.h"
#include "pattern.h"

#define HELD_MIB 2048

/* Returns what @command printed, valid until the next call. */
static char *output_of(const char *command)
{
	static char output[256 * KIB];
	FILE *pipe = popen(command, "r");
	int status;

	EXPECT(pipe, "popen: %s", strerror(errno));
	last_step = command;
	output[fread(output, 1, sizeof(output) - 1, pipe)] = '\0';
	status = pclose(pipe);
	fputs(output, stdout);
	EXPECT(status == 0, "%s ended with status %#x", command, status);
	return output;
}

static void table(void)
{
	EXPECT(strstr(output_of("nvidia-smi"), "MiB"), "no GPU in the table");
}

static void list(void)
{
	const char *listing = output_of("nvidia-smi -L");

	EXPECT(strstr(listing, "GPU 0: "), "no GPU in the list");
	printf("result %s", listing);
}

/* The check compares the report with the GPU host's own. */
static void report(void)
{
	EXPECT(strstr(output_of("nvidia-smi -q"), "Product Name"),
	       "no GPU in the report");
}

static void process_list(void)
{
	char expected[64], *entry;

	expect_working_gpu(1);
	snprintf(expected, sizeof(expected), "\n%d, ", getpid());
	entry = strstr(
		output_of(
			"nvidia-smi --query-compute-apps=pid,process_name --format=csv"),
		expected);
	EXPECT(entry, "our pid is not listed");
	entry = strtok(entry, "\n");
	EXPECT(strstr(entry, program_invocation_short_name),
	       "listed under another name: %s", entry);
}

#define QUERY_MEMORY \
	"nvidia-smi -i 0 --query-gpu=memory.used --format=csv,noheader,nounits"

static void hold_memory(void)
{
	device_words(HELD_MIB * MIB / sizeof(uint32_t));
}

static void query_gpu(void)
{
	hold_memory();
	EXPECT(atol(output_of(QUERY_MEMORY)) >= HELD_MIB,
	       "our %d MiB are not counted", HELD_MIB);
}

static const char *monitor_command;

static void run_monitor(int socket)
{
	SYSTEM(dup2(socket, STDOUT_FILENO));
	SYSTEM(execlp("sh", "sh", "-c", monitor_command, NULL));
}

static long next_sample(FILE *samples, const char *format)
{
	char line[256];
	long used;

	do {
		EXPECT(fgets(line, sizeof(line), samples), "the monitor ended");
		fputs(line, stdout);
	} while (sscanf(line, format, &used) != 1);
	return used;
}

/* Others use the card too, so the reading need only move, and include ours. */
static void expect_live_memory(const char *command, const char *format)
{
	struct child monitor;
	long first, used;
	FILE *samples;
	int left = 15;

	monitor_command = command;
	monitor = start_child(run_monitor);
	samples = fdopen(monitor.socket, "r");
	first = next_sample(samples, format);
	hold_memory();
	do {
		EXPECT(left--, "the reading does not follow our allocation");
		used = next_sample(samples, format);
	} while (used == first || used < HELD_MIB);
	SYSTEM(kill(monitor.pid, SIGKILL));
	reap_child(monitor);
}

static void loop(void)
{
	expect_live_memory("exec stdbuf -oL " QUERY_MEMORY " -l 1", "%ld");
}

static void dmon(void)
{
	expect_live_memory("exec stdbuf -oL nvidia-smi dmon -i 0 -s m",
			   "%*d %ld");
}

static void expect_one_device(int)
{
	int count;

	CUDA(cudaGetDeviceCount(&count));
	EXPECT(count == 1, "%d devices are visible", count);
}

static void expect_no_device(int)
{
	int count;

	EXPECT(cudaGetDeviceCount(&count) == cudaErrorNoDevice,
	       "a device is visible");
}

static void visible_devices(void)
{
	char *uuid = output_of(
		"nvidia-smi -i 0 --query-gpu=uuid --format=csv,noheader");

	setenv("CUDA_VISIBLE_DEVICES", "99", 1);
	finish_child(start_child(expect_no_device));
	setenv("CUDA_VISIBLE_DEVICES", "0", 1);
	finish_child(start_child(expect_one_device));
	setenv("CUDA_VISIBLE_DEVICES", strtok(uuid, "\n"), 1);
	expect_one_device(0);
	expect_working_gpu(1);
}

MAIN(CASE(table), CASE(list), CASE(report), CASE(process_list), CASE(query_gpu),
     CASE(loop), CASE(dmon), CASE(visible_devices))
