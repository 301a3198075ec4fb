// SPDX-License-Identifier: MIT
/*
 * RM root clients. Their handles are sequential across the whole host, and the
 * driver lets anyone name one whose objects are shared. So a request may name
 * only those that a worker of the same key made.
 */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

static void tell(struct tnr_worker *worker, enum tnr_broker_kind kind,
		 uint32_t client)
{
	struct tnr_broker_request request = { .kind = kind, .client = client };

	tnr_control_tell(&worker->control, &request);
}

bool tnr_client_allowed(struct tnr_worker *worker, uint32_t client)
{
	const struct tnr_broker_request request = { .kind = TNR_BROKER_MAY_USE,
						    .client = client };
	bool ours;

	pthread_mutex_lock(&worker->clients_lock);
	ours = tnr_map_get(&worker->clients, client);
	pthread_mutex_unlock(&worker->clients_lock);
	return ours || tnr_control_agrees(&worker->control, &request);
}

void tnr_client_track(struct tnr_request *request)
{
	const struct nv_rm_alloc *alloc =
		tnr_plan_escape(&request->plan, NV_ESC_RM_ALLOC);
	const struct nv_rm_free *freed =
		tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);
	struct tnr_worker *worker = request->worker;

	pthread_mutex_lock(&worker->clients_lock);
	if (alloc && nv_is_root_class(alloc->class_id)) {
		tnr_map_put(&worker->clients, alloc->object, request->files[0]);
		tell(worker, TNR_BROKER_OWN, alloc->object);
	} else if (freed &&
		   (!freed->object || freed->object == freed->client) &&
		   tnr_map_remove(&worker->clients, freed->client)) {
		tell(worker, TNR_BROKER_DISOWN, freed->client);
	}
	pthread_mutex_unlock(&worker->clients_lock);
}

void tnr_client_forget_file(struct tnr_device_file *file)
{
	struct tnr_worker *worker = file->worker;

	pthread_mutex_lock(&worker->clients_lock);
	for (size_t i = worker->clients.count; i--;) {
		struct tnr_map_entry entry = worker->clients.entries[i];

		if (entry.value != file)
			continue;
		tnr_map_remove(&worker->clients, entry.key);
		tell(worker, TNR_BROKER_DISOWN, entry.key);
	}
	pthread_mutex_unlock(&worker->clients_lock);
}
