/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_ACCOUNT_H
#define TNR_ACCOUNT_H

#include <linux/uidgid.h>

struct tnr_account;

/* Returns NULL without memory. Each session of @user holds a reference. */
struct tnr_account *tnr_account_get(kuid_t user);
void tnr_account_put(struct tnr_account *account);

/* For one memory. Returns false, and charges nothing, past a limit. */
bool tnr_account_charge(struct tnr_account *account, unsigned long pages,
			bool pinned);
void tnr_account_refund(struct tnr_account *account, unsigned long pages,
			bool pinned);

#endif
