/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_VIEW_H
#define TNR_VIEW_H

#include "session.h"

/* From an mmap() of the session's control. */
int tnr_view_attach(struct tnr_session *session, struct vm_area_struct *vma);

#endif
