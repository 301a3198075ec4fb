// SPDX-License-Identifier: MIT
#include "gpud/listener/account.h"
#include "gpud/broker.h"
#include "gpud/listener/gpus.h"
#include "lib/base/log.h"
#include "lib/io/local.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct tnr_client_settings keyless_settings = {
	.name = "",
	.max_processes = TNR_MAX_WORKERS,
	.max_host_connections = TNR_MAX_WORKERS / 2,
};

/* Root is not enough: a container may lack the capability, or the id. */
static bool can_become(uint32_t id)
{
	pid_t child = geteuid() ? -1 : fork();
	int status;

	if (!child)
		_exit(setgroups(0, NULL) || setgid(id) || setuid(id));
	return child > 0 && waitpid(child, &status, 0) == child && !status;
}

void tnr_accounts_init(struct tnr_accounts *accounts,
		       const struct tnr_machine *machine, uint32_t first_uid)
{
	*accounts = (struct tnr_accounts){ .machine = machine,
					   .separate = can_become(first_uid) };
	TAILQ_INIT(&accounts->list);
	if (!accounts->separate)
		tnr_log("%s, so workers cannot have users of their own, and clients cannot be separated from each other",
			geteuid() ? "not running as root" :
				    "not allowed to switch to first-uid");
}

struct tnr_account *tnr_account_find(struct tnr_accounts *accounts,
				     const char *name)
{
	struct tnr_account *account;

	TAILQ_FOREACH(account, &accounts->list, entry)
		if (!strcmp(account->policy.name, name))
			break;
	return account;
}

static void set_policy(struct tnr_policy *policy,
		       const struct tnr_client_settings *client,
		       const struct tnr_machine *machine)
{
	policy->max_gpu_bytes = client->max_gpu_memory;
	policy->max_pinned_bytes = client->max_pinned_memory;
	policy->profiling = client->profiling;

	policy->denied_count = 0;
	for (unsigned int i = 0; i < machine->gpu_count; i++)
		if (!tnr_gpus_include(client, machine, machine->minors[i]))
			policy->denied_minors[policy->denied_count++] =
				machine->minors[i];
}

static void encode_machine(struct tnr_account *account,
			   const struct tnr_machine *whole)
{
	struct tnr_machine part;

	tnr_policy_filter(&account->policy, whole, &part);
	tnr_gpus_report_missing(account->settings, whole, &part);

	tnr_buffer_reset(&account->machine);
	tnr_machine_encode(&part, &account->machine);
}

struct tnr_account *tnr_account_named(struct tnr_accounts *accounts,
				      const char *name)
{
	struct tnr_account *account = tnr_account_find(accounts, name);

	if (account)
		return account;
	account = tnr_zalloc(sizeof(*account));
	snprintf(account->policy.name, sizeof(account->policy.name), "%s",
		 name);
	account->notes = -1;
	TAILQ_INSERT_TAIL(&accounts->list, account, entry);
	return account;
}

static void open_account(struct tnr_accounts *accounts,
			 const struct tnr_client_settings *client)
{
	struct tnr_account *account = tnr_account_named(accounts, client->name);

	account->settings = client;
	set_policy(&account->policy, client, accounts->machine);
	encode_machine(account, accounts->machine);
}

static bool is_free_for(const struct tnr_account *wanting,
			struct tnr_accounts *accounts, uint32_t uid)
{
	struct tnr_account *account;

	TAILQ_FOREACH(account, &accounts->list, entry)
		if (account != wanting && account->policy.uid == uid)
			return false;
	return !getpwuid(uid) && !getgrgid(uid);
}

/* FNV-1a, so that a name gets the same id whatever its place in the file. */
static uint32_t hash_name(const char *name)
{
	uint32_t hash = 2166136261U;

	for (; *name; name++)
		hash = (hash ^ (uint8_t)*name) * 16777619U;
	return hash;
}

static uint32_t choose_uid(const struct tnr_account *account,
			   struct tnr_accounts *accounts, uint32_t first_uid)
{
	uint32_t start = hash_name(account->policy.name) % TNR_UID_COUNT;
	uint32_t uid = account->policy.uid;

	if (uid - first_uid < TNR_UID_COUNT &&
	    is_free_for(account, accounts, uid))
		return uid;
	for (uint32_t i = 0; i < TNR_UID_COUNT; i++) {
		uid = first_uid + (start + i) % TNR_UID_COUNT;
		if (is_free_for(account, accounts, uid))
			return uid;
	}
	tnr_log("[client %s] is not served: no user id from %u on is free; change first-uid",
		account->policy.name, first_uid);
	return 0;
}

/* Users that the file names come first, so that the others keep clear of them. */
static void assign_uids(struct tnr_accounts *accounts, uint32_t first_uid)
{
	struct tnr_account *account;

	TAILQ_FOREACH(account, &accounts->list, entry)
		if (account->settings && account->settings->uid)
			account->policy.uid = account->settings->uid;
	TAILQ_FOREACH(account, &accounts->list, entry) {
		if (!account->settings || account->settings->uid)
			continue;
		account->policy.uid = choose_uid(account, accounts, first_uid);
		if (!account->policy.uid)
			account->settings = NULL;
	}
}

static void revoke_all(struct tnr_accounts *accounts)
{
	struct tnr_account *account;

	TAILQ_FOREACH(account, &accounts->list, entry)
		account->settings = NULL;
}

void tnr_accounts_apply(struct tnr_accounts *accounts,
			const struct tnr_settings *settings)
{
	const struct tnr_client_settings *clients = settings->clients.items;

	revoke_all(accounts);
	accounts->keyed |= settings->clients.count > 0;
	/* A core dump would hold every key. */
	if (accounts->keyed)
		prctl(PR_SET_DUMPABLE, 0);
	else
		open_account(accounts, &keyless_settings);
	for (size_t i = 0; i < settings->clients.count; i++)
		open_account(accounts, &clients[i]);
	if (accounts->separate)
		assign_uids(accounts, settings->first_uid);
	tnr_accounts_sweep(accounts);
}

void tnr_accounts_sweep(struct tnr_accounts *accounts)
{
	struct tnr_account *account, *next;

	for (account = TAILQ_FIRST(&accounts->list); account; account = next) {
		next = TAILQ_NEXT(account, entry);
		if (account->settings || account->leases ||
		    account->workers[TNR_SERVICE_GPU] ||
		    account->workers[TNR_SERVICE_HOST])
			continue;
		TAILQ_REMOVE(&accounts->list, account, entry);
		tnr_buffer_free(&account->machine);
		tnr_local_close(&account->notes, 1);
		free(account);
	}
}

void tnr_accounts_free(struct tnr_accounts *accounts)
{
	revoke_all(accounts);
	tnr_accounts_sweep(accounts);
}

struct tnr_account *tnr_account_keyless(struct tnr_accounts *accounts)
{
	struct tnr_account *account = tnr_account_find(accounts, "");

	return account && account->settings ? account : NULL;
}

struct tnr_account *
tnr_account_by_proof(struct tnr_accounts *accounts,
		     const struct tnr_transcript *transcript,
		     const struct tnr_proof *proof, const struct tnr_key **key)
{
	struct tnr_account *account, *found = NULL;

	/* No early exit, so that the time taken does not tell who it is. */
	TAILQ_FOREACH(account, &accounts->list, entry) {
		const struct tnr_client_settings *client = account->settings;

		for (size_t i = 0; client && i < client->key_files.count; i++) {
			if (!tnr_key_verify(&client->keys[i], transcript,
					    proof))
				continue;
			found = account;
			*key = &client->keys[i];
		}
	}
	return found;
}
