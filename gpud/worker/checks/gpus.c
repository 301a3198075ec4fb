// SPDX-License-Identifier: MIT
/*
 * Hides the GPUs that a key may not use. Shutting a GPU's node is not enough:
 * the control node lists every GPU, and attaches one by its id, as UVM does by
 * its UUID. For a key that may use them all, it only asks the listener once
 * for each GPU that a process comes to use.
 */
#include "gpud/driver/calls.h"
#include "gpud/worker/checks/quota.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#define ID_SIZE sizeof(uint32_t)
#define ID_LIST_SIZE (TNR_MAX_GPUS * ID_SIZE)
#define UUID_SIZE 16

/* The parameters of each start with a GPU's id. */
static const uint32_t controls_by_id[] = {
	NV0000_CTRL_CMD_GPU_GET_ID_INFO,
	NV0000_CTRL_CMD_GPU_GET_INIT_STATUS,
	NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2,
	NV0000_CTRL_CMD_GPU_GET_PCI_INFO,
	NV0000_CTRL_CMD_GPU_GET_UUID_FROM_GPU_ID,
	NV0000_CTRL_CMD_GPU_QUERY_DRAIN_STATE,
	NV0000_CTRL_CMD_GPU_ASYNC_ATTACH_ID,
	NV0000_CTRL_CMD_GPU_WAIT_ATTACH_ID,
	NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_STATE,
	NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO,
	NV0000_CTRL_CMD_GPUACCT_GET_ACCOUNTING_PIDS,
	NV0000_CTRL_CMD_GPUACCT_GET_PROC_ACCOUNTING_INFO_V2,
};

/*
 * The allowed GPUs, and a root client of the worker's own to ask about them.
 * It lasts for one request, since what is attached changes. If the driver does
 * not answer, no GPU is allowed.
 */
struct survey {
	const struct tnr_worker *worker;
	const struct tnr_policy *policy;
	bool started;
	struct tnr_own_client client;
	uint32_t ids[TNR_MAX_GPUS], minors[TNR_MAX_GPUS];
	unsigned int count;
};

static bool allows_card(const struct survey *survey, const struct nv_card *card)
{
	return card->valid &&
	       tnr_machine_has_node(&survey->worker->machine, card->minor) &&
	       !tnr_policy_denies(survey->policy, card->minor);
}

static void start(struct survey *survey)
{
	struct nv_card cards[TNR_MAX_GPUS] = { 0 };

	if (survey->started)
		return;
	survey->started = true;
	if (!tnr_own_open(&survey->client) ||
	    !tnr_own_escape(survey->client.fd, NV_ESC_CARD_INFO, cards,
			    sizeof(cards)))
		return;
	for (size_t i = 0; i < ARRAY_SIZE(cards); i++) {
		if (!allows_card(survey, &cards[i]))
			continue;
		survey->minors[survey->count] = cards[i].minor;
		survey->ids[survey->count++] = cards[i].id;
	}
}

static void finish(const struct survey *survey)
{
	if (survey->started)
		tnr_own_close(&survey->client);
}

static bool ask(const struct survey *survey, uint32_t command, void *params,
		size_t size)
{
	return tnr_own_control(&survey->client, survey->client.handle, command,
			       params, size);
}

static bool allows_id(struct survey *survey, uint32_t id)
{
	start(survey);
	for (unsigned int i = 0; i < survey->count; i++)
		if (survey->ids[i] == id)
			return true;
	return false;
}

/* A bit for the device instance of an allowed GPU, if that is attached. */
static uint32_t instance_of(const struct survey *survey, unsigned int gpu)
{
	struct nv_id_info info = { .id = survey->ids[gpu] };

	return ask(survey, NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2, &info,
		   sizeof(info)) &&
			       info.instance < TNR_MAX_GPUS ?
		       1U << info.instance :
		       0;
}

static uint32_t allowed_instances(struct survey *survey)
{
	uint32_t mask = 0;

	start(survey);
	for (unsigned int i = 0; i < survey->count; i++)
		mask |= instance_of(survey, i);
	return mask;
}

uint32_t tnr_gpus_instances(const struct tnr_worker *worker,
			    const struct tnr_policy *policy)
{
	struct survey survey = { .worker = worker, .policy = policy };
	const uint32_t mask = allowed_instances(&survey);

	finish(&survey);
	return mask;
}

static bool allows_uuid(struct survey *survey, const void *uuid)
{
	start(survey);
	for (unsigned int i = 0; i < survey->count; i++) {
		struct nv_id_to_uuid query = { .id = survey->ids[i],
					       .flags = NV_UUID_AS_BYTES };

		if (ask(survey, NV0000_CTRL_CMD_GPU_GET_UUID_FROM_GPU_ID,
			&query, sizeof(query)) &&
		    !memcmp(query.uuid, uuid, UUID_SIZE))
			return true;
	}
	return false;
}

static bool allows_control(struct survey *survey, const struct tnr_plan *plan)
{
	const uint32_t *ids = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_ATTACH_IDS, ID_LIST_SIZE);

	/* The kernel attaches nothing for "all": that is left to open(). */
	if (ids && ids[0] == NV0000_CTRL_GPU_ATTACH_ALL_PROBED_IDS)
		return true;
	for (size_t i = 0;
	     ids && i < TNR_MAX_GPUS && ids[i] != NV0000_CTRL_GPU_INVALID_ID;
	     i++)
		if (!allows_id(survey, ids[i]))
			return false;

	for (size_t i = 0; i < ARRAY_SIZE(controls_by_id); i++) {
		ids = tnr_plan_control(plan, controls_by_id[i], ID_SIZE);
		if (ids)
			return allows_id(survey, *ids);
	}
	return true;
}

static bool allows_request(struct survey *survey, const struct tnr_plan *plan)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC);
	const uint32_t *ids = tnr_plan_escape(plan, NV_ESC_ATTACH_GPUS_TO_FD);
	const void *uuid = tnr_plan_uvm(plan, UVM_REGISTER_GPU);

	if (uuid)
		return allows_uuid(survey, uuid);
	if (alloc && alloc->class_id == NV01_DEVICE_0) {
		const void *params = tnr_plan_params(plan, ID_SIZE);
		uint32_t instance = params ? tnr_get32(params, 0) : 0;

		return instance < TNR_MAX_GPUS &&
		       allowed_instances(survey) >> instance & 1;
	}
	for (size_t i = 0; ids && i < plan->pieces[0].size / ID_SIZE; i++)
		if (ids[i] && !allows_id(survey, ids[i]))
			return false;
	return allows_control(survey, plan);
}

/* A GPU that the process saw when it started may have been leased since. */
static bool may_use(struct survey *survey, struct tnr_request *request)
{
	struct tnr_control *control = &request->worker->control;
	const uint32_t new = request->instances & ~control->instances;

	if (!new)
		return true;
	start(survey);
	for (unsigned int i = 0; i < survey->count; i++) {
		const uint32_t instance = instance_of(survey, i) & new;

		if (instance && !tnr_control_use(control, survey->minors[i]))
			return false;
		control->instances |= instance;
	}
	return survey->count;
}

bool tnr_gpus_admit(struct tnr_request *request)
{
	const struct tnr_policy *policy = &request->worker->policy;
	struct survey survey = { .worker = request->worker, .policy = policy };
	const bool allowed = !policy->denied_count ||
			     allows_request(&survey, &request->plan);
	const bool available = allowed && may_use(&survey, request);

	finish(&survey);
	if (!allowed)
		return tnr_ioctl_refuse(
			request, NV_ERR_INSUFFICIENT_PERMISSIONS,
			"it names a GPU that the key may not use");
	return available ||
	       tnr_ioctl_refuse(
		       request, NV_ERR_STATE_IN_USE,
		       "its GPU is leased, cordoned, or past the key's max-gpus");
}

static void filter_cards(const struct survey *survey, struct nv_card *cards,
			 size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++) {
		if (!allows_card(survey, &cards[i]))
			continue;
		cards[kept] = cards[i];
		cards[kept++].minor =
			tnr_policy_shown_minor(survey->policy, cards[i].minor);
	}
	memset(cards + kept, 0, (count - kept) * sizeof(*cards));
}

/* @flags is NULL, or has an entry for each id. */
static void filter_ids(struct survey *survey, uint32_t *ids, uint32_t *flags)
{
	size_t kept = 0;

	for (size_t i = 0; i < TNR_MAX_GPUS; i++) {
		if (!allows_id(survey, ids[i]))
			continue;
		if (flags)
			flags[kept] = flags[i];
		ids[kept++] = ids[i];
	}
	memset(ids + kept, 0xff, (TNR_MAX_GPUS - kept) * ID_SIZE);
	if (flags)
		memset(flags + kept, 0, (TNR_MAX_GPUS - kept) * ID_SIZE);
}

/* The probed ids, the excluded ones, and from branch 580 on, flags. */
static void filter_probed(struct survey *survey, const struct tnr_plan *plan)
{
	uint32_t *ids = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_GET_PROBED_IDS, 2 * ID_LIST_SIZE);

	if (!ids)
		return;
	filter_ids(survey, ids,
		   tnr_plan_params(plan, 3 * ID_LIST_SIZE) ?
			   ids + 2 * (size_t)TNR_MAX_GPUS :
			   NULL);
	filter_ids(survey, ids + TNR_MAX_GPUS, NULL);
}

static void filter_active(struct survey *survey, struct nv_active_list *list)
{
	uint32_t kept = 0;

	for (size_t i = 0; i < ARRAY_SIZE(list->entries); i++) {
		struct nv_active_device entry = list->entries[i];

		list->entries[i] = (struct nv_active_device){ 0 };
		if (i < list->count && allows_id(survey, entry.id))
			list->entries[kept++] = entry;
	}
	list->count = kept;
}

void tnr_gpus_filter(struct tnr_request *request)
{
	struct survey survey = { .worker = request->worker,
				 .policy = &request->worker->policy };
	struct tnr_plan *plan = &request->plan;
	struct nv_card *cards = tnr_plan_escape(plan, NV_ESC_CARD_INFO);
	uint32_t *attached = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS, ID_LIST_SIZE);
	uint32_t *instances = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_GET_DEVICE_IDS, ID_SIZE);
	struct nv_active_list *active = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_GET_ACTIVE_DEVICE_IDS,
		sizeof(*active));
	struct nv_uuid_to_id *found = tnr_plan_control(
		plan, NV0000_CTRL_CMD_GPU_GET_UUID_INFO, sizeof(*found));

	tnr_quota_show(request);
	if (!survey.policy->denied_count && !survey.policy->leased_count)
		return;
	if (cards)
		filter_cards(&survey, cards,
			     plan->pieces[0].size / sizeof(*cards));
	if (attached)
		filter_ids(&survey, attached, NULL);
	if (instances)
		*instances &= allowed_instances(&survey);
	if (active)
		filter_active(&survey, active);
	if (found && !allows_id(&survey, found->id)) {
		found->id = found->instance = found->subdevice = 0;
		tnr_plan_set_status(plan, NV_ERR_OBJECT_NOT_FOUND);
	}
	filter_probed(&survey, plan);
	finish(&survey);
}
