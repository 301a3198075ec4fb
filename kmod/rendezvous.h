/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_RENDEZVOUS_H
#define TNR_RENDEZVOUS_H

/* Calls @run, which must be brief and cannot sleep, while no other CPU runs. */
void tnr_rendezvous(int (*run)(void *argument), void *argument);

#endif
