// SPDX-License-Identifier: MIT
/*
 * A process asks for a MIG instance by number, and shows a descriptor as its
 * right. The client's descriptor means nothing here. The worker shows its own, if
 * the key's machine has that instance, and the driver checks that the two match.
 */
#include "gpud/worker/checks/mig.h"
#include "gpud/driver/driver.h"
#include "gpud/worker/worker.h"
#include "lib/abi/mig.h"
#include "lib/abi/nvidia.h"

#include <stdatomic.h>

/*
 * The text of the last GPU instance that was taken. A compute instance most
 * likely lies in that, and the driver logs each wrong try.
 */
static const struct tnr_text *_Atomic last_taken;

/* Returns false if the driver finds that it is another instance's. */
static bool try_right(struct tnr_request *request, const struct tnr_text *text)
{
	struct tnr_plan *plan = &request->plan;
	struct nv_mig_params *params = tnr_plan_params(plan, sizeof(*params));
	int fd = tnr_driver_open(TNR_FIRST_MIG_NODE +
				 tnr_mig_parse_minor(text->data, text->size));

	if (fd < 0)
		return false;
	/* It is a descriptor field, so the client's value will be put back. */
	tnr_put32(&params->fd, 0, fd);
	request->error = tnr_driver_ioctl(request->files[0]->fd, plan->request,
					  plan->pieces[0].data);
	tnr_driver_close(fd);
	return request->error ||
	       tnr_plan_status(plan) != NV_ERR_INSUFFICIENT_PERMISSIONS;
}

/* Returns TNR_NO_MINOR if the driver does not tell. */
static uint32_t gpu_of_parent(const struct tnr_request *request,
			      const struct nv_rm_alloc *alloc)
{
	struct nv_card cards[TNR_MAX_GPUS] = { 0 };
	const int fd = request->files[0]->fd;
	uint32_t id = 0;
	struct nv_rm_control call = { .client = alloc->client,
				      .object = alloc->parent,
				      .command = NV2080_CTRL_CMD_GPU_GET_ID,
				      .params = (uintptr_t)&id,
				      .params_size = sizeof(id) };

	if (tnr_driver_ioctl(fd, NV_RM_CONTROL, &call) || call.status ||
	    tnr_driver_ioctl(fd, _IOWR(NV_IOCTL_MAGIC, NV_ESC_CARD_INFO, cards),
			     cards))
		return TNR_NO_MINOR;
	for (size_t i = 0; i < ARRAY_SIZE(cards); i++)
		if (cards[i].valid && cards[i].id == id)
			return cards[i].minor;
	return TNR_NO_MINOR;
}

static bool take_gpu_instance(struct tnr_request *request,
			      const struct nv_rm_alloc *alloc, uint32_t number)
{
	const struct tnr_machine *machine = &request->worker->machine;
	struct tnr_mig_instance one;

	for (unsigned int i = 0; i < machine->text_count; i++) {
		if (!tnr_mig_parse_path(machine->texts[i].path, &one) ||
		    one.compute_instance != TNR_NO_COMPUTE_INSTANCE ||
		    one.gpu_instance != number ||
		    one.gpu != gpu_of_parent(request, alloc))
			continue;
		last_taken = &machine->texts[i];
		return try_right(request, &machine->texts[i]);
	}
	return false;
}

/* Tries those with this number inside @outer, or with NULL, anywhere. */
static bool take_compute_instance(struct tnr_request *request,
				  const struct tnr_text *outer, uint32_t number)
{
	const struct tnr_machine *machine = &request->worker->machine;
	struct tnr_mig_instance one, around = { 0 };

	if (outer)
		tnr_mig_parse_path(outer->path, &around);
	for (unsigned int i = 0; i < machine->text_count; i++) {
		if (!tnr_mig_parse_path(machine->texts[i].path, &one) ||
		    one.compute_instance == TNR_NO_COMPUTE_INSTANCE ||
		    one.compute_instance != number ||
		    (outer && (one.gpu != around.gpu ||
			       one.gpu_instance != around.gpu_instance)))
			continue;
		if (try_right(request, &machine->texts[i]))
			return true;
	}
	return false;
}

bool tnr_mig_run(struct tnr_request *request)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(&request->plan, NV_ESC_RM_ALLOC);
	const struct nv_mig_params *params =
		tnr_plan_params(&request->plan, sizeof(*params));
	bool taken;

	if (!alloc)
		return false;
	if (alloc->class_id == AMPERE_SMC_PARTITION_REF)
		taken = params &&
			take_gpu_instance(request, alloc, params->number);
	else if (alloc->class_id == AMPERE_SMC_EXEC_PARTITION_REF)
		taken = params &&
			(take_compute_instance(request, last_taken,
					       params->number) ||
			 take_compute_instance(request, NULL, params->number));
	else
		return false;

	if (!taken)
		tnr_ioctl_refuse(
			request, NV_ERR_INSUFFICIENT_PERMISSIONS,
			"gpud found no such MIG instance when it started");
	return true;
}
