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
		     uint32_t *pids, size_t capacity, uint32_t *count)
{
	uint32_t kept = 0;

	call(request);
	for (size_t i = 0; i < capacity; i++) {
		uint32_t pid = to_application(table, pids[i]);

		pids[i] = 0;
		if (pid && i < *count)
			pids[kept++] = pid;
	}
	*count = kept;
}

static void run_account(struct tnr_request *request,
			const struct pid_table *table,
			struct nv_account *account)
{
	const struct nv_account asked = *account;

	account->pid = to_worker(table, asked.pid);
	account->guest_pid = 0;
	call(request);
	*account = asked;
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
			const struct pid_table *table, uint8_t *params)
{
	const struct tnr_abi *abi = request->plan.abi;
	const size_t size = tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_SIZE);
	const size_t engines = tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_ENGINES);
	const size_t engine_size =
		tnr_abi_layout(abi, TNR_LAYOUT_SAMPLE_ENGINE_SIZE);

	call(request);
	for (size_t i = 0; i < NV_SAMPLE_COUNT * engines; i++) {
		uint8_t *place = params + NV_SAMPLES_AT + i / engines * size +
				 NV_SAMPLE_ENGINES_AT +
				 i % engines * engine_size +
				 NV_SAMPLE_ENGINE_PID_AT;
		uint32_t pid = to_application(table, tnr_get32(place, 0));

		/* A sub-process's id and name follow, perhaps a kernel address. */
		memset(place, 0, engine_size - NV_SAMPLE_ENGINE_PID_AT);
		tnr_put32(place, 0, pid);
	}
}

bool tnr_pids_run(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	struct nv_account_list *accounts;
	struct nv_pid_list *list;
	void *info, *samples, *accounting, *account;
	struct pid_table table;

	list = tnr_plan_control(plan, NV2080_CTRL_CMD_GPU_GET_PIDS,
				sizeof(struct nv_pid_list));
	info = tnr_plan_control(plan, NV2080_CTRL_CMD_GPU_GET_PID_INFO,
				sizeof(struct nv_pid_info_list));
	/* Its row has a fixed size. */
	samples = tnr_plan_control(
		plan, NV2080_CTRL_CMD_PERF_GET_GPUMON_PERFMON_UTIL_SAMPLES_V2,
		NV_SAMPLES_AT);
	accounting = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_STATE,
		NV_ACCOUNTING_PID_AT + 4);
	accounts = tnr_plan_control(plan,
				    NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS,
				    sizeof(*accounts));
	account = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO,
		sizeof(struct nv_account));
	if (!account)
		account = tnr_plan_control(
			plan,
			NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO_V2,
			sizeof(struct nv_account));

	/* A pid there asks about a virtual machine of the GPU host. */
	if (accounting)
		tnr_put32(accounting, NV_ACCOUNTING_PID_AT, 0);
	if (accounts)
		accounts->machine_pid = 0;
	if (!list && !info && !samples && !accounts && !account)
		return false;

	load_table(request->worker, &table);
	if (list)
		run_list(request, &table, list->pids, ARRAY_SIZE(list->pids),
			 &list->count);
	else if (accounts)
		run_list(request, &table, accounts->pids,
			 ARRAY_SIZE(accounts->pids), &accounts->count);
	else if (account)
		run_account(request, &table, account);
	else if (info)
		run_info(request, &table, info);
	else
		run_samples(request, &table, samples);
	return true;
}
