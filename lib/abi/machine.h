/* SPDX-License-Identifier: MIT */
/* What a client copies of the GPU host: its device nodes and /proc text. */
#ifndef TNR_MACHINE_H
#define TNR_MACHINE_H

#include "lib/base/util.h"

/* A node is a GPU's minor number, or one of these. */
#define TNR_NODE_LAST_GPU 247
#define TNR_NODE_CTL 255
#define TNR_NODE_UVM 256
#define TNR_NO_MINOR UINT32_MAX

#define TNR_MAX_GPUS 32
/* Eight GPUs, each with eight GPU instances and as many compute instances. */
#define TNR_MAX_MIG_TEXTS 128
#define TNR_MAX_TEXTS (8 + 4 * TNR_MAX_GPUS + TNR_MAX_MIG_TEXTS)
#define TNR_MAX_TEXT_PATH 64
#define TNR_MAX_TEXT_SIZE 16384

/* One file under /proc/driver/nvidia. */
struct tnr_text {
	/* Relative, and of letters, digits and "_-:./" with no dot segment. */
	char path[TNR_MAX_TEXT_PATH];
	/* A zero follows its @size bytes. */
	char *data;
	size_t size;
};

struct tnr_machine {
	/* Digits and dots, once decoded. */
	char driver_version[32];
	unsigned int gpu_count;
	uint32_t minors[TNR_MAX_GPUS];
	unsigned int text_count;
	struct tnr_text texts[TNR_MAX_TEXTS];
};

struct tnr_buffer;
struct tnr_reader;

/* Copies @data. Returns -EINVAL for a bad path, or -E2BIG past a limit. */
int tnr_machine_add_text(struct tnr_machine *machine, const char *path,
			 const char *data, size_t size);
bool tnr_machine_has_node(const struct tnr_machine *machine, uint32_t node);
/* The minor that a GPU's "information" states, or TNR_NO_MINOR. */
uint32_t tnr_text_minor(const char *text);

/* NVIDIA's open modules run no GPU without its GSP firmware. */
bool tnr_machine_has_open_driver(const struct tnr_machine *machine);
/* Whether each GPU's "information" names firmware, as it does while that runs. */
bool tnr_machine_has_firmware(const struct tnr_machine *machine);

/* Frees the texts and zeroes @machine. */
void tnr_machine_clear(struct tnr_machine *machine);

void tnr_machine_encode(const struct tnr_machine *machine,
			struct tnr_buffer *out);
/* @machine must be zeroed. Returns -EPROTO for anything out of bounds. */
int tnr_machine_decode(struct tnr_machine *machine, struct tnr_reader *in);

#endif
