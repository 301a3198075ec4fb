// SPDX-License-Identifier: MIT
/*
 * Leases and the cordon outlive the listener, in a file that has its address for a
 * name. It holds the leases' keys, and exists only while it has something to say.
 */
#include "gpud/listener/listener.h"
#include "gpud/listener/gpus.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYSTEM_FOLDER "/var/lib/tnr-gpud"

struct stored_lease {
	char *id, *client, *name, *type, *label, *keys;
	struct tnr_config_gpus gpus;
	uint64_t count, exact, waiting, standing, left, since;
};

struct stored {
	uint64_t cordoned;
	char *reason;
	struct tnr_config_items leases;
};

#define KEY(owner, member, kind, ...)                                \
	{                                                            \
#member, TNR_CONFIG_##kind, offsetof(owner, member), \
			__VA_ARGS__                                  \
	}

static const struct tnr_config_key host_keys[] = {
	KEY(struct stored, cordoned, SWITCH, .required = false),
	KEY(struct stored, reason, TEXT, .required = false),
	{ 0 }
};

static const struct tnr_config_key lease_keys[] = {
	KEY(struct stored_lease, client, TEXT, .required = false),
	KEY(struct stored_lease, name, TEXT, .required = true),
	KEY(struct stored_lease, type, TEXT, .required = false),
	KEY(struct stored_lease, label, TEXT, .required = false),
	KEY(struct stored_lease, gpus, GPUS, .max = TNR_NODE_LAST_GPU),
	KEY(struct stored_lease, count, NUMBER, .max = TNR_MAX_GPUS),
	KEY(struct stored_lease, exact, SWITCH, .required = false),
	KEY(struct stored_lease, waiting, SWITCH, .required = false),
	KEY(struct stored_lease, standing, SWITCH, .required = false),
	KEY(struct stored_lease, left, SWITCH, .required = false),
	KEY(struct stored_lease, since, NUMBER, .required = false),
	KEY(struct stored_lease, keys, TEXT, .required = true),
	{ 0 }
};

static const struct tnr_config_section sections[] = {
	{ .name = "host", .keys = host_keys },
	{ .name = "lease",
	  .keys = lease_keys,
	  .item_size = sizeof(struct stored_lease),
	  .items_offset = offsetof(struct stored, leases) },
	{ 0 }
};

static char *choose_path(const struct tnr_listener *listener)
{
	const char *folder = listener->settings.state_folder;
	const char *home = getenv("HOME");

	if (folder || !geteuid() || !home)
		return tnr_format("%s/%s.leases", folder ?: SYSTEM_FOLDER,
				  listener->address);
	return tnr_format("%s/.local/state/tnr-gpud/%s.leases", home,
			  listener->address);
}

/* Returns false if one is gone. */
static bool find_gpus(const struct tnr_leases *leases,
		      const struct tnr_config_gpus *gpus, uint32_t *set)
{
	for (size_t i = 0; i < gpus->count; i++)
		for (unsigned int j = 0; j < leases->gpu_count; j++)
			if (tnr_config_gpu_is(&gpus->items[i],
					      leases->gpus[j].uuid,
					      leases->gpus[j].minor))
				*set |= 1U << j;
	return (size_t)__builtin_popcount(*set) == gpus->count;
}

static bool restore(struct tnr_listener *listener,
		    const struct stored_lease *stored)
{
	struct tnr_leases *leases = &listener->leases;
	struct tnr_fleet_request *request;
	struct tnr_gpu_lease *lease;
	struct tnr_key keys[3];
	uint32_t gpus = 0;
	size_t size;

	if (!OPENSSL_hexstr2buf_ex((void *)keys, sizeof(keys), &size,
				   stored->keys, 0) ||
	    size != sizeof(keys)) {
		tnr_log("%s: the keys of %s are damaged", leases->path,
			stored->name);
		return false;
	}
	if (!find_gpus(leases, &stored->gpus, &gpus)) {
		if (tnr_gpus_hide_a_uuid(listener->accounts.machine)) {
			tnr_log("the driver tells a GPU's UUID only after its first use, so run nvidia-smi before tnr-gpud starts");
			return false;
		}
		tnr_log("the lease %s has ended, since a GPU of it is gone",
			stored->name);
		return true;
	}
	lease = tnr_leases_add(leases, tnr_account_named(&listener->accounts,
							 stored->client ?: ""));
	lease->id = strtoull(stored->id, NULL, 16) | 1;
	lease->state = stored->waiting ? TNR_FLEET_WAITING : TNR_FLEET_IDLE;
	if (gpus)
		lease->state = TNR_FLEET_GRANTED;
	lease->since = stored->since;
	lease->standing = stored->standing;
	lease->deadline = stored->left ? 0 : TNR_FOREVER;
	lease->gpus = gpus;
	lease->key = keys[0];
	lease->watch_key = keys[1];
	lease->key_mark = keys[2];
	explicit_bzero(keys, sizeof(keys));

	request = &lease->request;
	request->count = stored->count;
	request->flags = stored->exact ? TNR_FLEET_EXACT_TYPE : 0;
	snprintf(request->name, sizeof(request->name), "%s", stored->name);
	snprintf(request->type, sizeof(request->type), "%s",
		 stored->type ?: "");
	snprintf(request->label, sizeof(request->label), "%s",
		 stored->label ?: "");
	return true;
}

bool tnr_leases_load(struct tnr_listener *listener)
{
	struct tnr_leases *leases = &listener->leases;
	const struct stored_lease *items;
	struct stored stored = { 0 };
	bool whole;

	leases->path = choose_path(listener);
	if (access(leases->path, F_OK))
		return true;
	whole = !tnr_config_read(sections, &stored, leases->path);
	items = stored.leases.items;
	for (size_t i = 0; whole && i < stored.leases.count; i++)
		whole = restore(listener, &items[i]);
	leases->cordoned = stored.cordoned;
	snprintf(leases->reason, sizeof(leases->reason), "%s",
		 stored.reason ?: "");
	tnr_config_free(sections, &stored);
	if (!whole)
		tnr_log("cannot take up the leases in %s; removing that ends them all",
			leases->path);
	return whole;
}

static void print_key(FILE *out, const struct tnr_key *key)
{
	char text[2 * TNR_KEY_SIZE + 1];

	OPENSSL_buf2hexstr_ex(text, sizeof(text), NULL, key->bytes,
			      TNR_KEY_SIZE, 0);
	fputs(text, out);
	explicit_bzero(text, sizeof(text));
}

static void print_lease(FILE *out, const struct tnr_leases *leases,
			const struct tnr_gpu_lease *lease)
{
	const struct tnr_fleet_request *request = &lease->request;

	fprintf(out,
		"\n[lease %lx]\nclient = %s\nname = %s\ntype = \"%s\"\nlabel = \"%s\"\n"
		"count = %u\nexact = %d\nwaiting = %d\nstanding = %d\nleft = %d\nsince = %lu\n",
		lease->id, lease->account->policy.name, request->name,
		request->type, request->label, request->count, !!request->flags,
		lease->state == TNR_FLEET_WAITING, lease->standing,
		!lease->deadline, lease->since);
	if (lease->gpus)
		fputs("gpus =", out);
	/* A reboot may change the minors, but the driver may hide a UUID. */
	tnr_for_each_gpu(i, lease->gpus) {
		const struct tnr_gpu *gpu = &leases->gpus[i];

		if (*gpu->uuid && !strchr(gpu->uuid, '?'))
			fprintf(out, " %s", gpu->uuid);
		else
			fprintf(out, " %u", gpu->minor);
	}
	fputs("\nkeys = ", out);
	print_key(out, &lease->key);
	print_key(out, &lease->watch_key);
	print_key(out, &lease->key_mark);
	fputc('\n', out);
}

static FILE *create(char *path)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	int fd = open(path, flags, 0600);

	if (fd < 0 && errno == ENOENT) {
		for (char *end = path; (end = strchr(end + 1, '/'));
		     *end = '/') {
			*end = '\0';
			mkdir(path, 0700);
		}
		fd = open(path, flags, 0600);
	}
	return fd < 0 ? NULL : fdopen(fd, "w");
}

static bool replace(const struct tnr_leases *leases, bool durably)
{
	tnr_scoped char *draft = tnr_format("%s.new", leases->path);
	const struct tnr_gpu_lease *lease;
	FILE *out = create(draft);
	bool written;

	if (!out)
		return false;
	fprintf(out, "[host]\ncordoned = %d\nreason = \"%s\"\n",
		leases->cordoned, leases->reason);
	TAILQ_FOREACH(lease, &leases->list, entry)
		if (lease->state != TNR_FLEET_ENDING)
			print_lease(out, leases, lease);
	written = !fflush(out) && !ferror(out) &&
		  (!durably || !fsync(fileno(out)));
	return !fclose(out) && written && !rename(draft, leases->path);
}

static bool flush_folder(const char *path)
{
	tnr_scoped char *copy = tnr_format("%s", path);
	const int fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	const bool flushed = fd < 0 || !fsync(fd);

	if (fd >= 0)
		close(fd);
	return flushed;
}

bool tnr_leases_save(struct tnr_listener *listener, bool durably)
{
	const struct tnr_leases *leases = &listener->leases;
	bool saved;

	/* The file is the successor's by now. */
	if (listener->leaving) {
		errno = ESHUTDOWN;
		return false;
	}
	/* A power cut must not leave an empty file in place of these. */
	if (leases->count || leases->cordoned)
		saved = replace(leases, durably || leases->standing ||
						leases->cordoned);
	else
		saved = !unlink(leases->path) || errno == ENOENT;
	return saved && (!durably || flush_folder(leases->path));
}
