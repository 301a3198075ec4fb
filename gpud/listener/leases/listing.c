// SPDX-License-Identifier: MIT
/* Who holds what, as far as the asker may know. An @asker of NULL is the operator. */
#include "gpud/listener/listener.h"
#include "lib/base/text.h"

#include <sys/mman.h>
#include <unistd.h>

static uint64_t seconds_since(uint64_t then)
{
	const uint64_t now = time(NULL);

	return now - tnr_min(then, now);
}

static bool is_own(const struct tnr_peer *asker,
		   const struct tnr_account *account, uint64_t lease)
{
	return !asker ||
	       (account == asker->account &&
		(!asker->record.lease || asker->record.lease == lease));
}

static void put_gpu(struct tnr_buffer *out, const struct tnr_listener *listener,
		    uint32_t index)
{
	const struct tnr_gpu *facts = &listener->leases.gpus[index];
	struct tnr_fleet_gpu gpu = {
		.index = index,
		.minor = facts->minor,
		.memory_bytes =
			listener->leases.capacities->bytes[facts->minor],
	};
	const struct tnr_peer *peer;

	tnr_copy_text(gpu.uuid, facts->uuid);
	tnr_copy_text(gpu.model, facts->name);
	TAILQ_FOREACH(peer, &listener->working, entry)
		gpu.shared += !peer->record.lease &&
			      peer->holdings.gpus >> index & 1;
	tnr_buffer_put(out, &gpu, sizeof(gpu));
}

static bool put_lease(struct tnr_buffer *out,
		      const struct tnr_listener *listener,
		      const struct tnr_peer *asker,
		      const struct tnr_gpu_lease *lease, uint32_t visible)
{
	const bool own = is_own(asker, lease->account, lease->id);
	const bool waits = lease->state == TNR_FLEET_WAITING && lease->holder;
	const uint32_t gpus = waits ? tnr_leases_suitable(&listener->leases,
							  lease->account,
							  &lease->request) :
				      lease->gpus;
	struct tnr_fleet_lease item = {
		.flags = (lease->standing ? TNR_FLEET_IS_STANDING : 0) |
			 (own ? TNR_FLEET_IS_OWN : 0),
		.count = lease->request.count,
		.gpus = lease->gpus & visible,
		.processes = tnr_leases_count_processes(listener, lease),
		.seconds = seconds_since(lease->since),
	};

	if (!(gpus & visible) || (!own && asker->record.lease))
		return false;
	tnr_copy_text(item.client, lease->account->policy.name);
	tnr_copy_text(item.name, lease->request.name);
	tnr_copy_text(item.type, lease->request.type);
	tnr_copy_text(item.label, own ? lease->request.label : "");
	tnr_buffer_put(out, &item, sizeof(item));
	return true;
}

static bool put_session(struct tnr_buffer *out, const struct tnr_peer *asker,
			const struct tnr_peer *peer)
{
	const struct tnr_gpu_lease *lease = tnr_leases_of_peer(peer);
	const struct tnr_record *record = &peer->record;
	struct tnr_usage usage = { 0 };
	struct tnr_fleet_session session = {
		.id = record->pid,
		.pid = record->hello.pid,
		.gpus = peer->holdings.gpus,
		.watches = record->policy.only_watches,
		.pid_namespace = record->hello.pid_namespace,
		.seconds = seconds_since(record->started),
	};

	if (record->hello.service != TNR_SERVICE_GPU ||
	    !is_own(asker, peer->account, record->lease))
		return false;
	tnr_usage_add(&usage, peer);
	session.gpu_bytes = usage.counters.gpu_bytes;
	session.pinned_bytes = usage.counters.pinned_bytes;
	session.bytes_sent = usage.bytes_sent;
	session.bytes_received = usage.bytes_received;
	session.calls = usage.counters.calls;
	memcpy(session.boot_id, record->hello.boot_id, sizeof(session.boot_id));
	tnr_copy_text(session.client, record->policy.name);
	tnr_copy_text(session.lease, lease ? lease->request.name : "");
	tnr_copy_text(session.address, record->address);
	tnr_buffer_put(out, &session, sizeof(session));
	return true;
}

static void put_all(struct tnr_buffer *out, const struct tnr_listener *listener,
		    const struct tnr_peer *asker)
{
	const struct tnr_leases *leases = &listener->leases;
	const uint32_t visible =
		tnr_leases_allowed(leases, asker ? &asker->record.policy :
						   &(struct tnr_policy){ 0 });
	struct tnr_fleet_listing head = { .gpu_count =
						  __builtin_popcount(visible) };
	const struct tnr_gpu_lease *lease;
	const struct tnr_peer *peer;

	if (leases->cordoned)
		head.flags |= TNR_FLEET_IS_CORDONED;
	if (listener->drain_end)
		head.flags |= TNR_FLEET_IS_DRAINING;
	if (asker && !asker->record.lease && asker->account->settings->delegate)
		head.flags |= TNR_FLEET_MAY_DELEGATE;
	if (asker && asker->record.lease)
		head.flags |= TNR_FLEET_IS_FOR_LEASE;
	tnr_copy_text(head.reason, leases->reason);

	tnr_buffer_put(out, &head, sizeof(head));
	tnr_for_each_gpu(i, visible)
		put_gpu(out, listener, i);
	TAILQ_FOREACH(lease, &leases->list, entry)
		head.lease_count +=
			put_lease(out, listener, asker, lease, visible);
	TAILQ_FOREACH(peer, &listener->working, entry)
		head.session_count += put_session(out, asker, peer);
	memcpy(out->data, &head, sizeof(head));
}

int tnr_leases_list(struct tnr_listener *listener, const struct tnr_peer *asker)
{
	int fd = memfd_create("listing", MFD_CLOEXEC);
	struct tnr_buffer out = { 0 };

	put_all(&out, listener, asker);
	if (fd >= 0 && write(fd, out.data, out.size) != (ssize_t)out.size) {
		close(fd);
		fd = -1;
	}
	tnr_buffer_free(&out);
	return fd;
}
