// SPDX-License-Identifier: MIT
#include "cli/pool/show.h"

#define GIB (double)(1 << 30)

static json_t *text_or_null(const char *text)
{
	return *text ? json_string(text) : json_null();
}

static json_t *show_lease(const struct tnr_fleet_lease *lease)
{
	json_t *shown;

	if (!lease)
		return json_null();
	shown = json_pack("{s:s, s:s, s:o, s:I}", "client", lease->client,
			  "lease", lease->name, "label",
			  text_or_null(lease->label), "seconds",
			  (json_int_t)lease->seconds);
	json_object_update_new(
		shown,
		lease->gpus ?
			json_pack("{s:b, s:I}", "standing",
				  lease->flags & TNR_FLEET_IS_STANDING,
				  "processes", (json_int_t)lease->processes) :
			json_pack("{s:I, s:o}", "gpus",
				  (json_int_t)lease->count, "type",
				  text_or_null(lease->type)));
	return shown;
}

static json_t *show_gpu(const struct tnr_listing *listing,
			const struct tnr_fleet_gpu *gpu)
{
	return json_pack("{s:i, s:s, s:s, s:I, s:o, s:I}", "index", gpu->index,
			 "uuid", gpu->uuid, "name", gpu->model, "memory_bytes",
			 (json_int_t)gpu->memory_bytes, "holder",
			 show_lease(tnr_listing_holder(listing, gpu->index)),
			 "shared", (json_int_t)gpu->shared);
}

static const char *name_state(const struct tnr_listing *listing,
			      const char *why)
{
	if (listing->head.flags & TNR_FLEET_IS_DRAINING ||
	    strstr(why, TNR_FLEET_DRAINING))
		return "draining";
	if (listing->head.flags & TNR_FLEET_IS_CORDONED)
		return "cordoned";
	return listing->bytes ? "up" : "down";
}

json_t *tnr_show_host(const char *server, const char *driver,
		      const struct tnr_listing *listing, const char *why)
{
	json_t *gpus = json_array(), *queue = json_array();

	for (uint32_t i = 0; i < listing->head.gpu_count; i++)
		json_array_append_new(gpus,
				      show_gpu(listing, &listing->gpus[i]));
	for (uint32_t i = 0; i < listing->head.lease_count; i++)
		if (!listing->leases[i].gpus)
			json_array_append_new(queue,
					      show_lease(&listing->leases[i]));
	if (listing->head.flags & TNR_FLEET_IS_DRAINING)
		why = TNR_FLEET_DRAINING;
	return json_pack("{s:s, s:s, s:s, s:s, s:o, s:o}", "server", server,
			 "state", name_state(listing, why), "reason",
			 *why ? why : listing->head.reason, "driver", driver,
			 "gpus", gpus, "queue", queue);
}

json_t *tnr_show_uuids(const struct tnr_listing *listing, uint32_t gpus)
{
	json_t *uuids = json_array();

	for (uint32_t i = 0; i < listing->head.gpu_count; i++)
		if (gpus >> listing->gpus[i].index & 1)
			json_array_append_new(
				uuids, json_string(listing->gpus[i].uuid));
	return uuids;
}

static json_t *show_session(const struct tnr_listing *listing,
			    const struct tnr_fleet_session *session)
{
	return json_pack("{s:I, s:s, s:o, s:s, s:I, s:I, s:o, s:I, s:I}", "id",
			 (json_int_t)session->id, "client", session->client,
			 "lease", text_or_null(session->lease), "address",
			 session->address, "pid", (json_int_t)session->pid,
			 "seconds", (json_int_t)session->seconds, "gpus",
			 tnr_show_uuids(listing, session->gpus),
			 "gpu_memory_bytes", (json_int_t)session->gpu_bytes,
			 "pinned_memory_bytes",
			 (json_int_t)session->pinned_bytes);
}

json_t *tnr_show_sessions(const struct tnr_listing *listing)
{
	json_t *sessions = json_array();

	for (uint32_t i = 0; i < listing->head.session_count; i++)
		json_array_append_new(
			sessions, show_session(listing, &listing->sessions[i]));
	return sessions;
}

static void print_owner(const json_t *owner)
{
	const long long seconds = tnr_json_number(owner, "seconds");
	const char *client = tnr_json_text(owner, "client");
	const char *lease = tnr_json_text(owner, "lease");

	printf("%s%s%s for %lld:%02lld:%02lld", client, lease ? "/" : "",
	       lease ?: "", seconds / 3600, seconds / 60 % 60, seconds % 60);
	if (tnr_json_text(owner, "label"))
		printf(" (%s)", tnr_json_text(owner, "label"));
}

static void print_gpu(const json_t *gpu)
{
	const json_t *holder = json_object_get(gpu, "holder");
	const long long shared = tnr_json_number(gpu, "shared");

	printf("  GPU %lld: %s, %.0f GiB: ", tnr_json_number(gpu, "index"),
	       tnr_json_text(gpu, "name"),
	       tnr_json_number(gpu, "memory_bytes") / GIB);
	if (json_is_object(holder)) {
		fputs("leased to ", stdout);
		print_owner(holder);
		putchar('\n');
	} else if (shared) {
		printf("shared by %lld process%s\n", shared,
		       shared == 1 ? "" : "es");
	} else {
		puts("free");
	}
}

void tnr_print_host(const json_t *host)
{
	const char *reason = tnr_json_text(host, "reason");
	const char *driver = tnr_json_text(host, "driver");
	json_t *item;
	size_t i;

	printf("%s: %s%s%s%s%s\n", tnr_json_text(host, "server"),
	       tnr_json_text(host, "state"), *reason ? ": " : "", reason,
	       *driver ? ", driver " : "", driver);
	json_array_foreach(json_object_get(host, "gpus"), i, item)
		print_gpu(item);
	json_array_foreach(json_object_get(host, "queue"), i, item) {
		printf("  waiting for %lld of %s: ",
		       tnr_json_number(item, "gpus"),
		       tnr_json_text(item, "type") ?: "any type");
		print_owner(item);
		putchar('\n');
	}
}

void tnr_print_sessions(const json_t *sessions)
{
	json_t *session;
	size_t i;

	json_array_foreach(sessions, i, session) {
		printf("  session %lld: pid %lld at %s, %.1f GiB of GPU memory, %.1f GiB pinned: ",
		       tnr_json_number(session, "id"),
		       tnr_json_number(session, "pid"),
		       tnr_json_text(session, "address"),
		       tnr_json_number(session, "gpu_memory_bytes") / GIB,
		       tnr_json_number(session, "pinned_memory_bytes") / GIB);
		print_owner(session);
		putchar('\n');
	}
}
