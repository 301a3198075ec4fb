/* SPDX-License-Identifier: MIT */
/* Opens and ioctls, between the module's messages and the core's structs. */
#ifndef TNR_MODULE_CALL_H
#define TNR_MODULE_CALL_H

#include "forwarder/module/process.h"

struct tnr_file_name tnr_module_file_name(struct nlattr **attributes);

/* For an OPEN or IOCTL message, and for a RESULT. */
void tnr_module_call_start(struct tnr_process *process, enum tnr_nl_type type,
			   struct nlattr **attributes);
void tnr_module_call_resume(struct tnr_process *process,
			    struct nlattr **attributes);

/* The port's ops. */
void tnr_module_caller_op(struct tnr_port *port, struct tnr_call *call);
void tnr_module_finish(struct tnr_port *port, struct tnr_call *call, int result,
		       const struct tnr_write *writes, unsigned int count);

#endif
