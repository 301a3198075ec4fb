// SPDX-License-Identifier: MIT
/*
 * Fuzzes the requests of uapi/tnr_fleet.h, from two clients and the operator, and the
 * client's reading of the answers. No GPU may ever be in two hands.
 */
#include "cli/pool/fleet.h"
#include "gpud/listener/listener.h"
#include "lib/io/local.h"
#include "tests/fuzz/require.h"

#include <unistd.h>

#define GPUS 5
#define PEERS 4

/* Each is followed by @raw_size bytes, which replace the request's from @raw_at on. */
struct step {
	uint8_t asker, verb, name, count, gpus, raw_at, raw_size;
};

static struct tnr_client_settings clients[] = {
	{ .name = "one", .max_processes = 3, .delegate = true },
	{ .name = "two", .max_processes = 3, .max_gpus = 2 },
};
static const struct tnr_capacities capacities;
static struct tnr_listener listener;
/* The last is a process without a lease. */
static struct tnr_peer peers[PEERS];

bool __wrap_tnr_leases_save(struct tnr_listener *all tnr_unused,
			    bool durably tnr_unused)
{
	return true;
}

int __wrap_tnr_worker_order(const struct tnr_peer *peer,
			    const struct tnr_order *order tnr_unused,
			    int fd tnr_unused)
{
	REQUIRE(peer);
	return 0;
}

static void set_up(void)
{
	struct tnr_leases *leases = &listener.leases;

	listener = (struct tnr_listener){ .leases.capacities = &capacities };
	TAILQ_INIT(&listener.working);
	TAILQ_INIT(&listener.adopting);
	TAILQ_INIT(&listener.accounts.list);
	TAILQ_INIT(&leases->list);
	for (leases->gpu_count = 0; leases->gpu_count < GPUS;
	     leases->gpu_count++) {
		struct tnr_gpu *gpu = &leases->gpus[leases->gpu_count];

		gpu->minor = leases->gpu_count;
		strcpy(gpu->name, gpu->minor % 2 ? "A 10" : "A 100");
	}
	for (size_t i = 0; i < PEERS; i++) {
		peers[i] = (struct tnr_peer){
			.listener = &listener,
			.account = tnr_account_named(&listener.accounts,
						     clients[i % 2].name),
			.record.hello.service = i < PEERS - 1 ?
							TNR_SERVICE_HOST :
							TNR_SERVICE_GPU,
			.socket = -1,
			.control = -1,
			.deadline = TNR_FOREVER,
		};
		peers[i].account->settings = &clients[i % 2];
		TAILQ_INSERT_TAIL(&listener.working, &peers[i], entry);
	}
}

static void read_back(const uint8_t *bytes, size_t size, bool must_pass)
{
	struct tnr_reader in = { bytes, size };
	struct tnr_listing listing;

	REQUIRE(tnr_listing_read(&listing, &in) || !must_pass);
	for (uint32_t i = 0; i < listing.head.gpu_count; i++)
		tnr_listing_holder(&listing, listing.gpus[i].index);
	tnr_listing_free(&listing);
}

static void ask(struct tnr_peer *peer, struct tnr_fleet_request *request)
{
	static uint8_t bytes[1 << 16];
	struct tnr_fleet_answer answer;
	int pair[2], fd;

	REQUIRE(!socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	tnr_leases_serve(&listener, peer, request, pair[0]);
	REQUIRE(tnr_local_receive(pair[1], bytes, sizeof(bytes), &fd, 1, 0) ==
		sizeof(answer));
	REQUIRE(tnr_fleet_read_answer(
		&answer, &(struct tnr_reader){ bytes, sizeof(answer) }));
	if (fd >= 0)
		read_back(bytes, pread(fd, bytes, sizeof(bytes), 0), true);
	tnr_local_close((int[]){ pair[0], pair[1], fd }, 3);
}

static void check_holdings(void)
{
	uint32_t taken = peers[PEERS - 1].holdings.gpus;
	const struct tnr_gpu_lease *lease;

	tnr_leases_plan(&listener);
	TAILQ_FOREACH(lease, &listener.leases.list, entry) {
		REQUIRE(!(taken & (lease->gpus | lease->offer)));
		REQUIRE(!lease->gpus ||
			(uint32_t)__builtin_popcount(lease->gpus) ==
				lease->request.count);
		taken |= lease->gpus | lease->offer;
	}
	REQUIRE(taken < 1 << GPUS);
	REQUIRE(__builtin_popcount(peers[1].account->gpus) <= 2);
}

static void take(const struct step *step, struct tnr_reader *in)
{
	const size_t asker = step->asker % (PEERS + 1);
	const size_t raw_size = step->raw_size > 128 ? step->raw_size - 128 : 0;
	const void *raw = tnr_reader_take(in, raw_size);
	struct tnr_fleet_request request = { .verb = step->verb % 16,
					     .count = step->count % 4,
					     .gpus = step->gpus % 64,
					     .name = { 'a' + step->name % 4 },
					     .client = "one" };

	if (raw)
		memcpy((char *)&request + step->raw_at, raw, raw_size);
	if (asker == PEERS - 1)
		tnr_leases_let_use(&peers[asker], step->gpus % 8);
	else if (asker < PEERS && step->verb == UINT8_MAX)
		tnr_leases_note_end(&peers[asker]);
	else
		ask(asker < PEERS ? &peers[asker] : NULL, &request);
	check_holdings();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct tnr_reader in = { data, tnr_min(size, 1024) };
	const struct step *step;

	read_back(data, size, false);
	set_up();
	while ((step = tnr_reader_get(&in, struct step)))
		take(step, &in);
	tnr_leases_stop(&listener);
	tnr_accounts_free(&listener.accounts);
	return 0;
}
