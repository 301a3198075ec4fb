/* SPDX-License-Identifier: MIT */
/*
 * A stand-in for NVIDIA's driver and GPU, behind gpud/driver/driver.h.
 *
 * What the kernel would keep for the whole host (files, objects, memory) lies
 * in shared memory, which every worker maps. What belongs to one process (GPU
 * addresses, channels, the GPU's thread) lies in its worker.
 *
 * Two locks, taken in this order:
 * - The worker lock guards mappings, GPU addresses and channels.
 * - The host lock guards struct sim_host. It survives a killed owner.
 * Unless a function says otherwise, its caller holds both.
 *
 * Functions that return uint32_t return an NV_STATUS.
 */
#ifndef SIM_H
#define SIM_H

#include <pthread.h>
#include <sys/types.h>

#include "lib/abi/abi.h"
#include "lib/abi/machine.h"
#include "tests/sim/interface.h"

#define SIM_MAX_FILES 8192
#define SIM_MAX_OBJECTS 65536
#define SIM_VIDEO_MEMORY (16ULL << 30)

/* The node of the file that a worker keeps open for as long as it lives. */
#define SIM_NODE_WORKER 257

struct sim_file {
	/* 0 in a free slot. Names the file's socket. */
	uint64_t serial;
	uint32_t node;
	/* From REGISTER_FD. It outlives this file. */
	uint64_t ctl_serial;
	bool event_pending;
	/* UVM: who initialised it, and how. */
	pid_t uvm_pid;
	uint64_t uvm_flags;
};

enum sim_memory_kind {
	SIM_MEMORY_NONE,
	SIM_MEMORY_SYSTEM,
	SIM_MEMORY_VIDEO,
	SIM_MEMORY_REGISTERS,
	/* An OS descriptor: @start is an address in the process @pid. */
	SIM_MEMORY_PINNED,
};

/* Objects with the same @start share it, and the last of them frees it. */
struct sim_memory {
	enum sim_memory_kind kind;
	/* An offset in the arena. */
	uint64_t start, size;
	uint32_t gpu;
	pid_t pid;
	bool read_only;
};

/* Classes of objects that have no handle. */
enum {
	/* Keeps memory for a view in a worker. */
	SIM_CLASS_VIEW = 0x10000,
	/* What mmap() of the file gives: @size bytes from offset @key. */
	SIM_CLASS_ARMED,
	/* A mapping of the parent, whose map id is @key. */
	SIM_CLASS_MAP_ID,
	/* Slot @key of an export. */
	SIM_CLASS_EXPORT,
	/* Events for @key go to the file. */
	SIM_CLASS_OS_EVENT,
};

struct sim_object {
	/* 0 in a free slot. Never used twice. */
	uint64_t serial;
	/* The object ends with this file. */
	uint64_t file;
	uint32_t client, handle, parent, class_id;
	uint32_t gpu;
	pid_t pid;
	uid_t uid;
	uint64_t key, size;
	struct sim_memory memory;
	/* Of the objects that share memory, one is charged for it. */
	bool charged;
	uint32_t share_type, share_target;
};

struct sim_host {
	pthread_mutex_t lock;
	char version[32];
	unsigned int gpu_count;
	uint32_t minors[TNR_MAX_GPUS];
	uint16_t chip;
	bool closed;
	unsigned int firmware_gpus;
	/* On each GPU. With 0, MIG is off. */
	uint32_t mig_instances;
	uint8_t number;
	uint64_t seed;
	bool preempt, stuck;
	/* Keeps apart the sockets of simulators that run side by side. */
	uint64_t identity;
	int arena_fd;
	uint64_t arena_end;
	uint64_t last_serial;
	uint32_t next_client;
	/* No slot from these on is in use. */
	unsigned int file_end, object_end;
	struct sim_file files[SIM_MAX_FILES];
	struct sim_object objects[SIM_MAX_OBJECTS];
};

/* ---- host.c: the shared state and the locks. No lock is needed. ---- */

extern struct sim_host *sim_host;
extern const struct tnr_abi *sim_abi;

int sim_host_create(void);
int sim_host_attach(void);
void sim_lock_worker(void);
void sim_unlock_worker(void);
/* Lets threads that wait for the worker lock have it first. */
void sim_lock_worker_last(void);
void sim_lock_host(void);
void sim_unlock_host(void);
void sim_lock_both(void);
void sim_unlock_both(void);

/* Ends the worker, for what only a fault in gpud can cause. */
void sim_die(const char *format, ...)
	__attribute__((format(printf, 1, 2), noreturn));
/* Dies unless the range is mapped in this worker. */
void *sim_pointer(uint64_t address, size_t size);

/* ---- machine.c: what the GPUs are called. No lock is needed. ---- */

uint32_t sim_gpu_id(unsigned int gpu);
uint8_t sim_gpu_bus(unsigned int gpu);
/* Returns -1 for an unknown id. */
int sim_gpu_by_id(uint32_t id);
void sim_gpu_uuid(unsigned int gpu, uint8_t uuid[16]);
void sim_gpu_uuid_text(unsigned int gpu, char text[41]);

/* ---- file.c. These need only the host lock. ---- */

extern uint64_t sim_worker_file;

int sim_files_start(void);
int sim_file_open(uint32_t node);
/* NULL for a negative @fd. Dies for any other that is not a device file. */
struct sim_file *sim_file_of(int fd);
struct sim_file *sim_file_find(uint64_t serial);
/* Frees @file and its objects if no process has it open. */
void sim_file_reap(struct sim_file *file);
void sim_files_reap(void);
void sim_file_raise(struct sim_file *file);
bool sim_file_take_event(struct sim_file *file, int fd);

/* ---- object.c. These need only the host lock. ---- */

#define sim_for_each_object(object)                                       \
	for (struct sim_object *object = sim_host->objects;               \
	     object < sim_host->objects + sim_host->object_end; object++) \
		if (object->serial)

struct sim_object *sim_object_add(const struct sim_object *model);
struct sim_object *sim_object_find(uint32_t client, uint32_t handle);
/* The first object of one of the classes that have no handle. */
struct sim_object *sim_object_of_file(uint64_t file, uint32_t class_id);
/* NULL unless @client may be used through @file. */
struct sim_object *sim_client_find(const struct sim_file *file,
				   uint32_t client);
/* Fills @model for a new child of @parent. A @handle of 0 gets a free one. */
uint32_t sim_object_prepare(struct sim_object *model,
			    const struct sim_object *client, uint32_t parent,
			    uint32_t handle, uint32_t class_id);
/* Frees its descendants too. */
void sim_object_free(struct sim_object *object);
/* Of video memory on @gpu: what @pid uses, or everyone for 0. */
uint64_t sim_video_memory_used(unsigned int gpu, pid_t pid);

/* ---- memory.c ---- */

/* Memory, mapped in this worker. */
struct sim_view {
	uint8_t *bytes;
	uint64_t size;
	/* NULL if the bytes are the worker's own. */
	struct sim_object *holder;
};

struct sim_memory sim_memory_create(enum sim_memory_kind kind, uint64_t size);
void sim_memory_discard(const struct sim_memory *memory);
/* Maps whole pages at @address, or anywhere for NULL. Returns an errno. */
int sim_view_open(struct sim_view *view, const struct sim_memory *memory,
		  uint64_t offset, uint64_t size, void *address);
void sim_view_close(struct sim_view *view);

/* ---- space.c: GPU addresses. Accesses need only the worker lock. ---- */

enum sim_range_kind {
	SIM_RANGE_EXTERNAL,
	SIM_RANGE_POOL,
	SIM_RANGE_MANAGED
};

struct sim_range {
	struct sim_range *next;
	enum sim_range_kind kind;
	uint64_t file;
	uint64_t base, size;
	/* The GPU's way to the memory. Empty until something is mapped. */
	struct sim_view view;
	bool read_only;
};

int sim_space_start(void);
/* Any range that overlaps. */
struct sim_range *sim_range_find(uint64_t base, uint64_t size);
struct sim_range *sim_range_add(enum sim_range_kind kind, uint64_t file,
				uint64_t base, uint64_t size);
void sim_range_free(struct sim_range *range);
/* Frees the ranges of files that are gone. */
void sim_space_prune(void);
/* These return false for a bad address. A @width is 1, 4 or 8. */
bool sim_load(uint64_t address, unsigned int width, uint64_t *value);
bool sim_store(uint64_t address, unsigned int width, uint64_t value);
bool sim_copy(uint64_t target, uint64_t source, uint64_t size);

/* ---- Calls: escape.c, alloc.c, control.c, report.c, hook.c, uvm.c ---- */

/* Return 0 or a negative errno. */
int sim_escape(struct sim_file *file, uint32_t request, void *argument);
int sim_uvm(struct sim_file *file, uint32_t command, void *argument);

uint32_t sim_alloc(struct sim_file *file, struct nv_rm_alloc *call);
uint32_t sim_alloc_descriptor(struct sim_file *file,
			      struct nv_rm_alloc_memory *call);

struct sim_control {
	struct sim_object *client, *object;
	void *params;
	uint32_t size;
};

#define SIM_ANY_SIZE UINT32_MAX

/* A table of these ends with a command of 0. */
struct sim_handler {
	uint32_t command, size;
	/* NULL: succeed, and change nothing. */
	uint32_t (*run)(struct sim_control *control);
};

extern const struct sim_handler sim_reports[], sim_mig_reports[], sim_hooks[];
/* As Hopper numbers them, which objects do too. See sim_class_on(). */
extern const uint32_t sim_classes[];
extern const unsigned int sim_class_count;
/* Updated atomically. */
extern struct sim_usage sim_usage;

uint32_t sim_control(struct sim_file *file, struct nv_rm_control *call);

/* ---- mig.c ---- */

/* In the listener, with no lock. Returns 0 or a negative errno. */
int sim_mig_describe(struct tnr_machine *machine, unsigned int gpu);
/* Sets the key of @object to its GPU instance. */
uint32_t sim_mig_take(struct sim_object *object,
		      const struct nv_mig_params *params);
/* Whether its client has taken all that the new @object needs. */
bool sim_mig_allows(const struct sim_object *object);

/* ---- The GPU: gpu.c, channel.c, kernel.c ---- */

enum sim_step {
	SIM_STEP_DONE,
	SIM_STEP_BUSY,
	/* For a word in memory, or for a delay to pass. */
	SIM_STEP_WAITING,
	SIM_STEP_BAD_ADDRESS,
	SIM_STEP_BAD_COMMAND,
};

struct sim_running_kernel {
	struct sim_launch launch;
	unsigned int gpu;
	uint64_t position, last_flag, resume_at;
	struct sim_findings findings;
};

int sim_gpu_start(void);
/* A GPU's usermode region, of which each worker has its own. */
const struct sim_memory *sim_gpu_registers(unsigned int gpu);
/* Whose region that is. Dies if it is none. Needs no lock. */
unsigned int sim_gpu_of_registers(const void *usermode);
/* These need no lock. */
void sim_gpu_wake(void);
void sim_gpu_count_error(unsigned int gpu);
void sim_gpu_cross_bus(void);

/* Sets the key of @object to the channel's submit token. */
uint32_t sim_channel_create(struct sim_object *object, const void *raw_params);
void sim_channels_schedule(const struct sim_object *group);
/* Ends the channels whose objects are gone. */
void sim_channel_disable(const struct sim_object *object, bool disabled);
uint32_t sim_channel_state(const struct sim_object *object);
void sim_channels_prune(void);
/* Needs no lock. */
/* The GPU's clock has nothing in common with either host's. */
static inline uint64_t sim_clock(void)
{
	return tnr_now() + SIM_CLOCK_AHEAD;
}

void sim_channel_ring(unsigned int gpu, uint32_t submit_token);

/* These need only the worker lock, and each does a bounded piece of work. */
enum sim_step sim_channels_step(void);
enum sim_step sim_kernel_step(struct sim_running_kernel *kernel,
			      uint64_t *random);

#endif
