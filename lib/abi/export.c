// SPDX-License-Identifier: MIT
#include "lib/abi/export.h"
#include "lib/abi/nvidia.h"

bool tnr_plan_export(const struct tnr_plan *plan, struct tnr_export *export)
{
	const struct nv_export_object *one_out = tnr_plan_control(
		plan, NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECT_TO_FD,
		sizeof(*one_out));
	const struct nv_import_object *one_in = tnr_plan_control(
		plan, NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECT_FROM_FD,
		sizeof(*one_in));
	const struct nv_export_objects *out = tnr_plan_control(
		plan, NV0000_CTRL_CMD_OS_UNIX_EXPORT_OBJECTS_TO_FD,
		sizeof(*out));
	const struct nv_import_objects *in = tnr_plan_control(
		plan, NV0000_CTRL_CMD_OS_UNIX_IMPORT_OBJECTS_FROM_FD,
		sizeof(*in));

	if (one_out)
		*export = (struct tnr_export){ .file = one_out->fd,
					       .count = 1,
					       .handles = &one_out->object };
	else if (one_in)
		*export = (struct tnr_export){ .parent = one_in->parent,
					       .file = one_in->fd,
					       .count = 1,
					       .handles = &one_in->object };
	else if (out)
		*export = (struct tnr_export){
			.file = out->fd,
			.first_slot = out->first,
			.count = tnr_min(out->count, ARRAY_SIZE(out->objects)),
			.handles = out->objects
		};
	else if (in)
		*export = (struct tnr_export){
			.parent = in->parent,
			.file = in->fd,
			.first_slot = in->first,
			.count = tnr_min(in->count, ARRAY_SIZE(in->objects)),
			.handles = in->objects
		};
	else
		return false;
	export->imports = one_in || in;
	export->client = tnr_get32(plan->pieces[0].data,
				   offsetof(struct nv_rm_control, client));
	return true;
}
