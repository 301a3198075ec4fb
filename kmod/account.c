// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What one user's memories cost the forwarder, which all users share: a mapping
 * each, address space, and a copy of every page that is pinned in place.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "uapi/tnr_netlink.h"
#include "account.h"

struct tnr_account {
	struct list_head link;
	kuid_t user;
	unsigned int references;
	atomic_long_t memories, pages, pinned_pages;
};

/* Guards the list and the references. No other lock is taken under it. */
static DEFINE_MUTEX(accounts_lock);
static LIST_HEAD(accounts);

struct tnr_account *tnr_account_get(kuid_t user)
{
	struct tnr_account *spare = kzalloc(sizeof(*spare), GFP_KERNEL);
	struct tnr_account *account;

	if (!spare)
		return NULL;

	mutex_lock(&accounts_lock);
	list_for_each_entry(account, &accounts, link)
		if (uid_eq(account->user, user))
			goto found;
	account = spare;
	spare = NULL;
	account->user = user;
	list_add(&account->link, &accounts);
found:
	account->references++;
	mutex_unlock(&accounts_lock);
	kfree(spare);
	return account;
}

void tnr_account_put(struct tnr_account *account)
{
	mutex_lock(&accounts_lock);
	if (!--account->references) {
		list_del(&account->link);
		kfree(account);
	}
	mutex_unlock(&accounts_lock);
}

bool tnr_account_charge(struct tnr_account *account, unsigned long pages,
			bool pinned)
{
	long memories = atomic_long_inc_return(&account->memories);
	long total = atomic_long_add_return(pages, &account->pages);
	long in_place = atomic_long_add_return(pinned ? pages : 0,
					       &account->pinned_pages);

	if (memories <= TNR_NL_MAX_USER_MEMORIES &&
	    total <= TNR_NL_MAX_USER_PAGES && in_place <= totalram_pages() / 4)
		return true;
	tnr_account_refund(account, pages, pinned);
	return false;
}

void tnr_account_refund(struct tnr_account *account, unsigned long pages,
			bool pinned)
{
	atomic_long_dec(&account->memories);
	atomic_long_sub(pages, &account->pages);
	if (pinned)
		atomic_long_sub(pages, &account->pinned_pages);
}
