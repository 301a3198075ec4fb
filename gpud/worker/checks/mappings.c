// SPDX-License-Identifier: MIT
/*
 * CPU mappings of RM objects.
 *
 * The driver names each by a token, which is a physical address of the GPU
 * host. The client gets an alias, and a renaming changes only that.
 *
 * Video memory is mapped through a window in a BAR. When the mapping or its
 * object goes, the driver hands that window to anyone, and leaves our pages
 * pointing at it. So neither may go before the region has ended.
 */
#include "gpud/worker/worker.h"
#include "lib/abi/nvidia.h"

#include <stdlib.h>

#define FIRST_ALIAS (1ULL << 44)

/* nvos.h: NVOS56_PARAMETERS */
struct renaming {
	uint32_t client, device, memory, pad;
	uint64_t old_token, new_token;
};

struct tnr_token {
	LIST_ENTRY(tnr_token) entry;
	uint32_t client, device, memory;
	uint64_t alias, real;
	/* The driver has yet to answer. */
	bool pending;
	/* Whether it is a window in a BAR, and the region that maps that. */
	bool window;
	uint32_t region;
};

static struct tnr_token *find(const struct tnr_ledger *ledger, uint32_t client,
			      uint32_t memory, uint64_t alias)
{
	struct tnr_token *token;

	LIST_FOREACH(token, &ledger->tokens, entry)
		if (token->client == client && token->memory == memory &&
		    token->alias == alias && !token->pending)
			break;
	return token;
}

static void drop(struct tnr_ledger *ledger, struct tnr_token *token)
{
	LIST_REMOVE(token, entry);
	ledger->token_count--;
	free(token);
}

static bool ends_with(const struct tnr_ledger *ledger,
		      const struct tnr_token *token, uint32_t client,
		      uint32_t top)
{
	return token->client == client &&
	       (tnr_ledger_lies_under(ledger, client, token->memory, top) ||
		tnr_ledger_lies_under(ledger, client, token->device, top));
}

static bool has_objects(const struct tnr_ledger *ledger,
			const struct tnr_token *token)
{
	return tnr_ledger_has(ledger, token->client, token->memory) &&
	       tnr_ledger_has(ledger, token->client, token->device);
}

static bool is_open_window(const struct tnr_worker *worker,
			   const struct tnr_token *token)
{
	return token->window &&
	       (token->pending || tnr_map_get(&worker->regions, token->region));
}

bool tnr_token_pins(const struct tnr_worker *worker, uint32_t client,
		    uint32_t top)
{
	const struct tnr_token *token;

	LIST_FOREACH(token, &worker->ledger.tokens, entry)
		if (is_open_window(worker, token) &&
		    ends_with(&worker->ledger, token, client, top))
			break;
	return token;
}

void tnr_token_prune(struct tnr_ledger *ledger)
{
	struct tnr_token *token, *next;

	for (token = LIST_FIRST(&ledger->tokens); token; token = next) {
		next = LIST_NEXT(token, entry);
		if (!token->pending && !has_objects(ledger, token))
			drop(ledger, token);
	}
}

static bool is_doomed(const struct tnr_ledger *ledger,
		      const struct tnr_token *token)
{
	const struct tnr_request *request;

	LIST_FOREACH(request, &ledger->frees, free_entry) {
		const struct nv_rm_free *call =
			tnr_plan_escape(&request->plan, NV_ESC_RM_FREE);

		if (ends_with(ledger, token, call->client, call->object))
			return true;
	}
	return false;
}

static bool reserve(struct tnr_request *request, const struct tnr_token *model)
{
	struct tnr_ledger *ledger = &request->worker->ledger;

	if (ledger->token_count == TNR_MAX_TOKENS)
		return tnr_ioctl_refuse(request, NV_ERR_INSUFFICIENT_RESOURCES,
					"the process has too many mappings");
	request->token = tnr_zalloc(sizeof(*model));
	*request->token = *model;
	request->token->pending = true;
	LIST_INSERT_HEAD(&ledger->tokens, request->token, entry);
	ledger->token_count++;
	return true;
}

static bool admit_map(struct tnr_request *request,
		      const struct nv_rm_map_memory *call)
{
	const struct tnr_ledger *ledger = &request->worker->ledger;
	const struct tnr_device_file *file =
		tnr_map_get(&request->worker->files, (uint32_t)call->fd);
	const struct tnr_token model = {
		.client = call->client,
		.device = call->device,
		.memory = call->memory,
		.window = file && file->node != TNR_NODE_CTL,
	};

	if (!has_objects(ledger, &model) || is_doomed(ledger, &model))
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"the object is not this process's");
	return reserve(request, &model);
}

static bool admit_unmap(struct tnr_request *request,
			struct nv_rm_unmap_memory *call)
{
	struct tnr_ledger *ledger = &request->worker->ledger;
	struct tnr_token *token =
		find(ledger, call->client, call->memory, call->token);

	if (!token)
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"there is no such mapping");
	if (is_open_window(request->worker, token))
		return tnr_ioctl_refuse(request, NV_ERR_STATE_IN_USE,
					"video memory is still mapped");
	request->alias = call->token;
	call->token = token->real;
	/* At once: a second unmap could take the window from its next user. */
	drop(ledger, token);
	return true;
}

static bool answer_renaming(struct tnr_request *request,
			    const struct renaming *call)
{
	struct tnr_token *token = find(&request->worker->ledger, call->client,
				       call->memory, call->old_token);

	if (!token)
		return tnr_ioctl_refuse(request, NV_ERR_OBJECT_NOT_FOUND,
					"there is no such mapping");
	token->alias = call->new_token;
	tnr_plan_set_status(&request->plan, NV_OK);
	return false;
}

bool tnr_token_admit(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	const struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);
	void *argument = plan->pieces[0].data;
	struct tnr_plan_mapping mapping;

	if (tnr_plan_escape(plan, NV_ESC_RM_MAP_MEMORY))
		return admit_map(request, argument);
	if (tnr_plan_escape(plan, NV_ESC_RM_UNMAP_MEMORY))
		return admit_unmap(request, argument);
	if (tnr_plan_escape(plan, NV_ESC_RM_UPDATE_DEVICE_MAPPING_INFO))
		return answer_renaming(request, argument);
	if (alloc && tnr_plan_maps(plan, &mapping))
		return reserve(request,
			       &(struct tnr_token){ .client = alloc->client,
						    .device = alloc->parent });
	return true;
}

/* Returns what the client is to see in place of @real. */
static uint64_t issue(struct tnr_request *request, uint32_t memory,
		      uint64_t real)
{
	struct tnr_ledger *ledger = &request->worker->ledger;
	struct tnr_token *token = request->token;

	if (!token)
		return 0;
	if (!request->succeeded) {
		drop(ledger, token);
		return 0;
	}
	token->pending = false;
	token->memory = memory;
	token->region = request->mapped ? request->mapped->id : 0;
	token->window &= !!request->mapped;
	token->real = real;
	/* libcuda adds the offset in the page to the address that it maps. */
	token->alias = FIRST_ALIAS + ++ledger->last_alias * TNR_PAGE_SIZE +
		       real % TNR_PAGE_SIZE;
	return token->alias;
}

void tnr_token_settle(struct tnr_request *request)
{
	const struct tnr_plan *plan = &request->plan;
	struct nv_rm_map_memory *map =
		tnr_plan_escape(plan, NV_ESC_RM_MAP_MEMORY);
	struct nv_rm_unmap_memory *unmap =
		tnr_plan_escape(plan, NV_ESC_RM_UNMAP_MEMORY);
	struct nv_rm_alloc_memory *alloc =
		tnr_plan_escape(plan, NV_ESC_RM_ALLOC_MEMORY);

	if (map)
		map->token = issue(request, map->memory, map->token);
	else if (unmap)
		unmap->token = request->alias;
	else if (alloc && !tnr_plan_registers(plan))
		alloc->memory = issue(request, alloc->object, alloc->memory);
}
