/* SPDX-License-Identifier: MIT */
#ifndef TNR_MODULE_PRIVILEGE_H
#define TNR_MODULE_PRIVILEGE_H

/*
 * Gives up, for good, each capability that serving does not need. Call it while
 * there is one thread. Returns 0 or a negative errno.
 */
int tnr_privilege_drop(void);

#endif
