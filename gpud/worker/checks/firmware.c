// SPDX-License-Identifier: MIT
/*
 * Legacy controls are undocumented. They may pass as flat bytes only because the
 * driver hands them unread to a GPU's firmware, which cannot follow a pointer.
 * Without firmware, or on an object that has no GPU, the closed driver runs them
 * itself, and may follow one into the worker's memory. check-abi sees to it that
 * the open driver does not.
 *
 * All of a key's GPUs must have firmware, since a client could move a handle to
 * another GPU between our check and the driver's call.
 */
#include "gpud/worker/checks/firmware.h"
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

/* The driver runs a control only on an object of its class. */
static bool is_for_gpu(const struct nv_rm_control *control)
{
	uint32_t class_id = NV_CONTROL_CLASS(control->command);

	return control->object && control->object != control->client &&
	       (class_id == NV01_DEVICE_0 || class_id == NV20_SUBDEVICE_0 ||
		class_id == NV2081_BINAPI);
}

bool tnr_firmware_admit(struct tnr_request *request)
{
	const struct tnr_machine *machine = &request->worker->machine;
	const struct nv_rm_control *control =
		tnr_plan_escape(&request->plan, NV_ESC_RM_CONTROL);

	if (!control || !(request->plan.inner->flags & TNR_ROW_FIRMWARE) ||
	    tnr_machine_has_open_driver(machine))
		return true;
	if (!tnr_machine_has_firmware(machine))
		return tnr_ioctl_refuse(
			request, NV_ERR_NOT_SUPPORTED,
			"it is safe only if each of the key's GPUs runs GSP firmware");
	return is_for_gpu(control) ||
	       tnr_ioctl_refuse(request, NV_ERR_NOT_SUPPORTED,
				"it would not go to a GPU's firmware");
}
