// SPDX-License-Identifier: MIT
/* Fuzzes what a client sends to its worker, down to the driver. */
#include "tests/fuzz/worker.h"
#include "gpud/worker/worker.h"
#include "tests/fuzz/driver.h"
#include "tests/fuzz/holdings.h"

#include <poll.h>
#include <setjmp.h>

static struct tnr_worker worker;
static struct tnr_jobs waiting, done;
static jmp_buf exited;

void __wrap_tnr_worker_give_up(struct tnr_worker *loser tnr_unused,
			       const char *reason tnr_unused)
{
	longjmp(exited, 1);
}

/* A listener that has no other workers. */
bool __wrap_tnr_control_agrees(struct tnr_control *control tnr_unused,
			       const struct tnr_broker_request *request)
{
	return request->kind != TNR_BROKER_MAY_USE;
}

int __wrap_tnr_pool_init(struct tnr_pool *pool tnr_unused,
			 struct tnr_loop *loop tnr_unused)
{
	STAILQ_INIT(&waiting);
	STAILQ_INIT(&done);
	return 0;
}

void __wrap_tnr_pool_run(struct tnr_pool *pool tnr_unused, struct tnr_job *job)
{
	STAILQ_INSERT_TAIL(&waiting, job, entry);
}

void __wrap_tnr_pool_finish(struct tnr_pool *pool tnr_unused,
			    struct tnr_job *job)
{
	STAILQ_INSERT_TAIL(&done, job, entry);
}

static void run_jobs(void)
{
	struct tnr_job *job;

	STAILQ_FOREACH(job, &waiting, entry)
	job->run(job);
	STAILQ_CONCAT(&done, &waiting);
}

bool __wrap_tnr_pool_collect(struct tnr_pool *pool tnr_unused,
			     struct tnr_jobs *jobs)
{
	/* The script's next step may be a frame, which waits for the job. */
	if (tnr_ahead_is_retracting(&worker.ahead))
		run_jobs();
	STAILQ_INIT(jobs);
	STAILQ_CONCAT(jobs, &done);
	return !STAILQ_EMPTY(jobs);
}

static void fire_event(uint32_t id)
{
	struct tnr_device_file *file = tnr_map_get(&worker.files, id);

	if (!file || !file->poll.pending)
		return;
	tnr_loop_cancel(worker.loop, &file->poll);
	file->poll.done(&file->poll, POLLIN);
}

void fuzz_act(const struct step *step)
{
	uint32_t *word = holdings_pick_word(step_argument(step, 0),
					    step_argument(step, 1));

	if (step->type == STEP_WAIT)
		run_jobs();
	else if (step->type == STEP_GPU_STORE && word)
		*word = step_argument(step, 2);
	else if (step->type == STEP_EVENT)
		fire_event(step_argument(step, 0));
}

void fuzz_adjust(uint32_t type tnr_unused, uint8_t *frame tnr_unused,
		 size_t size tnr_unused)
{
}

static void serve(void)
{
	driver_reset(worker.abi);
	tnr_control_init(&worker.control, -1);
	worker.joint.parties[TNR_PARTY_CPU].holds = true;
	/* Or it would ask the driver, on its own behalf, which GPU each is. */
	worker.control.instances = UINT32_MAX;
	worker.loop = tnr_loop_create();
	wire_start(&worker.link, worker.loop);
	if (!setjmp(exited))
		tnr_worker_serve(&worker);
	wire_stop();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	memset(&worker, 0, sizeof(worker));
	holdings_start();
	if (script_start(data, size, &worker.machine))
		worker.abi = tnr_abi_find(worker.machine.driver_version);
	if (worker.abi)
		serve();
	holdings_free_all();
	return 0;
}
