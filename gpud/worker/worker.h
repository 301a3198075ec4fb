/* SPDX-License-Identifier: MIT */
/*
 * A worker serves one client process.
 *
 * Its main thread owns the link, the regions and the table of files, and never
 * waits for the driver, but to close a file, for channel.h, for a call that is
 * posted, or once it has lost a GPU. Calls that may block are jobs, which other threads run.
 * A job holds references to all that it uses, and touches nothing else but the
 * set of root clients, which has a lock.
 */
#ifndef TNR_WORKER_H
#define TNR_WORKER_H

#include "gpud/broker.h"
#include "gpud/worker/ahead.h"
#include "gpud/worker/channel.h"
#include "gpud/worker/checks/objects.h"
#include "gpud/worker/control.h"
#include "gpud/worker/hold.h"
#include "gpud/worker/joint.h"
#include "gpud/worker/pool.h"
#include "gpud/worker/turn.h"
#include "lib/abi/plan.h"
#include "lib/pages/delta.h"
#include "lib/abi/machine.h"
#include "lib/base/map.h"
#include "lib/pages/watch_set.h"
#include "lib/io/pace.h"
#include "lib/pages/patch.h"

#define TNR_MAX_FILES 4096
#define TNR_MAX_JOBS 1024

struct tnr_worker;

struct tnr_device_file {
	struct tnr_worker *worker;
	uint32_t id, node;
	int fd;
	unsigned int references;
	/* Root clients were made on it. */
	bool has_clients;
	/* The client has asked for events on it. */
	bool has_events;
	/* Its poll has fired, and the client has yet to be told. */
	bool fired;
	/* It is borrowed, and holds memory that its lender has mapped. */
	bool mapped_elsewhere;
	/* It is borrowed with its lender's board. */
	bool joint;
	struct tnr_op poll;
	/* Of the objects that were exported to it. */
	struct tnr_sharing *sharing;
};

enum tnr_backing {
	TNR_BACKING_ANONYMOUS, /* ours, for the driver to pin */
	TNR_BACKING_SYSTEM, /* the driver's system memory */
	TNR_BACKING_DEVICE, /* a PCI BAR */
	TNR_BACKING_MANAGED,
};

struct tnr_real_region {
	uint32_t id, flags;
	enum tnr_backing backing;
	bool writable;
	unsigned int references;
	/* NULL if it could not be mapped, or was mapped over. */
	uint8_t *base;
	uint32_t pages;
	/* For each page, or NULL. */
	struct tnr_watch **watches;
	uint32_t watch_count;
	/* TNR_REGION_USERMODE: the error count that the client has. */
	uint32_t errors;
};

/* An open, a borrow or an ioctl. */
struct tnr_request {
	struct tnr_job job;
	struct tnr_worker *worker;
	uint32_t type, tag;
	int error;

	struct tnr_wire_open open;
	int fd;
	/* Of a borrowed file: TNR_SHARING_*, as its lender has it; and -1 or a file. */
	unsigned int sharing;
	int board;

	struct tnr_wire_ioctl ioctl;
	struct tnr_plan plan;
	/* The ioctl's own file, and then those that its fields name. */
	struct tnr_device_file *files[1 + 2 * TNR_MAX_FIELDS];
	unsigned int file_count;
	/* What it registers, or else what it maps. */
	struct tnr_real_region *registered, *mapped;
	/* Each a struct tnr_wire_fetch, for what it maps. */
	struct tnr_buffer fetches;

	/* The checks let it pass; the driver did as it asked. */
	bool admitted, succeeded;
	struct tnr_cost paid;
	/* A bit for each device instance on which it may take memory or a channel. */
	uint32_t instances;
	LIST_ENTRY(tnr_request) free_entry;
	/* The mapping that it makes, or the alias of the one that it ends. */
	struct tnr_cpu_mapping *mapping;
	uint64_t alias;
};

/* The client's batches that wait for the GPU to stand still. */
struct tnr_held {
	/* Each is a struct tnr_frame and a PATCH. */
	struct tnr_buffer frames;
	uint32_t frame_count, batches, last_pages;
	/* When the first came, and when another is no longer expected. */
	uint64_t since, quiet_at;
};

struct tnr_worker {
	const struct tnr_abi *abi;
	struct tnr_machine machine;
	struct tnr_policy policy;
	struct tnr_loop *loop;
	struct tnr_link link;
	struct tnr_pace pace;
	uint64_t now;

	struct tnr_control control;
	struct tnr_hold hold;

	struct tnr_pool pool;
	unsigned int job_count;
	struct tnr_ahead ahead;
	struct tnr_map files;
	bool events_fired;
	/* When to poll again the files whose events wait to be read. */
	uint64_t repoll_at;

	/* Root clients that this worker made -> the file that each was made on. */
	pthread_mutex_t clients_lock;
	struct tnr_map clients;
	struct tnr_objects objects;

	struct tnr_map regions, usermodes;
	/* The last address that managed memory could not have, and how often. */
	uint64_t collided_at;
	unsigned int collisions;
	struct tnr_watch_set watched;
	uint32_t fresh_pages;
	/* Batches that await their LANDED. */
	uint32_t unconfirmed;
	/* The count of SUBMITs in the last IDLE; when CLOCK is next due. */
	uint32_t idle_submits;
	uint64_t clock_at;

	/* The client's batches. */
	struct tnr_held held;
	bool batch_open;
	uint32_t batches, unacked_pages;
	struct tnr_delta last_commands;

	struct tnr_channels channels;
	struct tnr_cpu_turn turn;
	struct tnr_joint joint;
};

/* Handlers of frames return 0, or -EPROTO for one that breaks the protocol. */

/* setup.c */
void tnr_worker_main(int socket, int control) __attribute__((noreturn));
/* Tells the log and the client. An empty @reason is no failure. */
void tnr_worker_give_up(struct tnr_worker *worker, const char *reason)
	__attribute__((noreturn));

/* worker.c: returns when the link has failed for good. */
void tnr_worker_serve(struct tnr_worker *worker);

/* file.c */
int tnr_file_open(struct tnr_worker *worker, uint32_t type,
		  struct tnr_reader *frame);
void tnr_file_opened(struct tnr_request *request);
int tnr_file_close(struct tnr_worker *worker, struct tnr_reader *frame);
struct tnr_device_file *tnr_file_get(struct tnr_worker *worker, uint32_t id);
void tnr_file_put(struct tnr_device_file *file);
void tnr_file_lend(struct tnr_worker *worker, uint32_t id, int answer);
void tnr_file_watch_events(struct tnr_device_file *file);
void tnr_file_send_events(struct tnr_worker *worker);
void tnr_file_repoll(struct tnr_worker *worker);

/* request.c */
struct tnr_request *tnr_request_new(struct tnr_worker *worker, uint32_t type,
				    uint32_t tag);
/* Starts a job for a frame of @type. Returns NULL if that breaks the protocol. */
struct tnr_request *tnr_request_ioctl(struct tnr_worker *worker, uint32_t type,
				      struct tnr_reader *frame);
/* For a POST or a PROTECT, which it runs itself. */
int tnr_request_post(struct tnr_worker *worker, uint32_t type,
		     struct tnr_reader *frame);
/* Sends the reply, and frees @request. */
void tnr_request_finish(struct tnr_request *request);

/* ioctl.c, in a job */
void tnr_ioctl_run(struct tnr_request *request);
/* From any thread. Returns false, for a check to pass on. */
bool tnr_ioctl_refuse(struct tnr_request *request, uint32_t status,
		      const char *reason);

/* ownership.c, from any thread */
bool tnr_client_allowed(struct tnr_worker *worker, uint32_t client);
void tnr_client_track(struct tnr_request *request);
void tnr_client_forget_file(struct tnr_device_file *file);

/* quota.c: tnr_quota_pay() is for a job, and refuses the request if it must. */
bool tnr_quota_applies(const struct tnr_request *request);
bool tnr_quota_pay(struct tnr_request *request);
void tnr_quota_refund(struct tnr_worker *worker, const struct tnr_cost *cost);

/* gpus.c, in a job: before the driver's call, and after its success. */
bool tnr_gpus_admit(struct tnr_request *request);
void tnr_gpus_filter(struct tnr_request *request);
/* From any thread: a bit for the device instance of each GPU that @policy allows. */
uint32_t tnr_gpus_instances(const struct tnr_worker *worker,
			    const struct tnr_policy *policy);

/* pids.c, in a job: runs the ioctl and returns true, if it carries pids. */
bool tnr_pids_run(struct tnr_request *request);

/* region.c */
struct tnr_real_region *tnr_real_region_new(uint32_t id, uint32_t flags,
					    enum tnr_backing backing,
					    uint64_t pages);
void tnr_real_region_add(struct tnr_worker *worker,
			 struct tnr_real_region *region);
void tnr_real_region_put(struct tnr_real_region *region);
int tnr_real_region_create(struct tnr_worker *worker, struct tnr_reader *frame);
int tnr_real_region_end(struct tnr_worker *worker, struct tnr_reader *frame);
/* NULL unless the region exists and has these pages. */
struct tnr_real_region *tnr_real_region_find(struct tnr_worker *worker,
					     uint32_t id, uint64_t first,
					     uint64_t count);
/* The place of @size bytes, which start and end on a word; or NULL. */
volatile uint32_t *tnr_real_region_words(struct tnr_worker *worker, uint32_t id,
					 uint64_t offset, uint64_t size,
					 bool write);
struct tnr_watch *tnr_real_region_watch(struct tnr_worker *worker,
					struct tnr_real_region *region,
					uint32_t page, enum tnr_lane lane);
void tnr_real_region_unwatch(struct tnr_worker *worker,
			     struct tnr_watch *watch);

/* receive.c: from the CPU to the GPU */
int tnr_receive_patch(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame);
int tnr_receive_commit(struct tnr_worker *worker, struct tnr_reader *frame);
int tnr_receive_write(struct tnr_worker *worker, uint32_t type,
		      struct tnr_reader *frame);
int tnr_receive_read(struct tnr_worker *worker, struct tnr_reader *frame);
int tnr_receive_peek(struct tnr_worker *worker, struct tnr_reader *frame);
/* Lands the batches that are held: now, or once that is cheap or overdue. */
void tnr_receive_held(struct tnr_worker *worker);
void tnr_receive_held_if_due(struct tnr_worker *worker);
bool tnr_receive_holds(const struct tnr_worker *worker, uint32_t region,
		       uint32_t first, uint32_t count);

/* lease.c */
int tnr_lease_keep(struct tnr_worker *worker, struct tnr_reader *frame);
int tnr_lease_fetch(struct tnr_worker *worker, struct tnr_reader *frame);
int tnr_lease_forget(struct tnr_worker *worker, uint32_t type,
		     struct tnr_reader *frame);
/* Gives the bare pages their twins, before anything that might write them. */
void tnr_lease_clothe(struct tnr_worker *worker);
/* Tells the client of the leases that were closed, and drops their watches. */
void tnr_lease_end_closed(struct tnr_worker *worker);
/* Ends the leases of pages that are better not compared. */
void tnr_lease_end_costly(struct tnr_worker *worker);

/* send.c: from the GPU to the CPU. These return whether a batch went. */
bool tnr_send_changes_back(struct tnr_worker *worker);
bool tnr_send_back_poll(struct tnr_worker *worker);
void tnr_send_error_counts(struct tnr_worker *worker);
void tnr_send_clocks(struct tnr_worker *worker);
/* Returns whether an IDLE has yet to become due. */
bool tnr_send_idle(struct tnr_worker *worker);

#endif
