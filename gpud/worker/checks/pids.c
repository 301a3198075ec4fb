// SPDX-License-Identifier: MIT
/*
 * The driver knows workers, and the client knows its own processes. Pids are
 * translated both ways, and every other process of the GPU host is hidden.
 */
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/* Above the kernel's largest pid. */
#define NO_PID 0x7fffffff

static const struct sample_layout {
	unsigned int first_branch;
	uint32_t stride, engines, engine_stride;
	/* After each pid: a sub-process's id and name, perhaps a kernel address. */
	uint32_t private_size;
} sample_layouts[] = {
	{ 570, 776, 6, 128, 116 },
	{ 550, 704, 6, 116, 104 },
	{ 0, 472, 4, 116, 104 },
};

struct pid_table {
	struct tnr_pid_pair pairs[TNR_MAX_WORKERS];
	size_t count;
};

static void load_table(struct tnr_worker *worker, struct pid_table *table)
{
	struct tnr_broker_request request = { .kind = TNR_BROKER_PIDS };
	size_t size = tnr_control_ask(&worker->control, &request, table->pairs,
				      sizeof(table->pairs), NULL);

	table->count = size / sizeof(*table->pairs);
}

static uint32_t to_application(const struct pid_table *table, uint32_t pid)
{
	for (size_t i = 0; i < table->count; i++)
		if (table->pairs[i].worker == pid)
			return table->pairs[i].application;
	return 0;
}

/* The newest worker, if a pid has had several: it ran exec(), or was reused. */
static uint32_t to_worker(const struct pid_table *table, uint32_t pid)
{
	for (size_t i = table->count; i--;)
		if (table->pairs[i].application == pid)
			return table->pairs[i].worker;
	return NO_PID;
}

static void call(struct tnr_request *request)
{
	request->error = tnr_driver_ioctl(request->files[0]->fd,
					  request->plan.request,
					  request->plan.pieces[0].data);
}

static void run_list(struct tnr_request *request, const struct pid_table *table,
		     struct nv_pid_list *list)
{
	uint32_t kept = 0;

	call(request);
	for (size_t i = 0; i < ARRAY_SIZE(list->pids); i++) {
		uint32_t pid = to_application(table, list->pids[i]);

		list->pids[i] = 0;
		if (pid && i < list->count)
			list->pids[kept++] = pid;
	}
	list->count = kept;
}

static void run_info(struct tnr_request *request, const struct pid_table *table,
		     struct nv_pid_info_list *list)
{
	uint32_t asked[ARRAY_SIZE(list->entries)];

	for (size_t i = 0; i < ARRAY_SIZE(asked); i++) {
		asked[i] = list->entries[i].pid;
		list->entries[i].pid = to_worker(table, asked[i]);
	}
	call(request);
	for (size_t i = 0; i < ARRAY_SIZE(asked); i++)
		list->entries[i].pid = asked[i];
}

static void run_samples(struct tnr_request *request,
			const struct pid_table *table,
			const struct sample_layout *layout, uint8_t *params)
{
	call(request);
	for (uint32_t i = 0; i < NV_SAMPLE_COUNT * layout->engines; i++) {
		size_t at = NV_SAMPLE_FIRST_PID_AT +
			    i / layout->engines * layout->stride +
			    i % layout->engines * layout->engine_stride;

		tnr_put32(params, at,
			  to_application(table, tnr_get32(params, at)));
		memset(params + at + 4, 0, layout->private_size);
	}
}

bool tnr_pids_run(struct tnr_request *request)
{
	const struct sample_layout *layout = sample_layouts;
	const struct tnr_plan *plan = &request->plan;
	void *list, *info, *samples, *accounting;
	struct pid_table table;

	while (tnr_abi_branch(plan->abi) < layout->first_branch)
		layout++;
	list = tnr_plan_control(plan, NV2080_CTRL_CMD_GPU_GET_PIDS,
				sizeof(struct nv_pid_list));
	info = tnr_plan_control(plan, NV2080_CTRL_CMD_GPU_GET_PID_INFO,
				sizeof(struct nv_pid_info_list));
	samples = tnr_plan_control(
		plan, NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2,
		16 + NV_SAMPLE_COUNT * layout->stride);
	accounting = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_STATE,
		NV_ACCOUNTING_PID_AT + 4);

	/* A pid there asks about a virtual machine of the GPU host. */
	if (accounting)
		tnr_put32(accounting, NV_ACCOUNTING_PID_AT, 0);
	if (!list && !info && !samples)
		return false;

	load_table(request->worker, &table);
	if (list)
		run_list(request, &table, list);
	else if (info)
		run_info(request, &table, info);
	else
		run_samples(request, &table, layout, samples);
	return true;
}
