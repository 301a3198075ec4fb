// SPDX-License-Identifier: MIT
/* Large copies of ordinary memory, by the functions that "run" hands out. */
#include "lib/base/tuning.h"
#include "tests/copy/mock.h"

#include <dlfcn.h>
#include <pthread.h>

#define VERSION 13000
#define RING_SIZE (TNR_STAGES * TNR_STAGE_SIZE)
#define DEVICE_SIZE (RING_SIZE + 8 * MIB)
#define LARGE (TNR_STAGED_FROM + PAGE)

typedef int copy_call(void *to, const void *from, size_t size, void *stream);

static int (*find)(const char *name, void *found, int version, uint64_t flags,
		   void *status);
static struct mock *mock;
static uint8_t *device;
static void *library;

static copy_call *call_of(const char *name, int version, uint64_t flags)
{
	copy_call *call = NULL;

	CHECK(!find(name, &call, version, flags, NULL) && call);
	return call;
}

static void start(void)
{
	library = dlopen("libcuda.so.1", RTLD_NOW);
	CHECK(library);
	mock = dlsym(library, "mock");
	mock->channel = channel_open_first();
	mock->device =
		buffer_alloc(mock->channel->context, BUFFER_VIDEO, DEVICE_SIZE);
	mock->pinned =
		buffer_alloc(mock->channel->context, BUFFER_PINNED, 3 * MIB);
	device = mock->device.bytes;
	/* As CUDA's runtime does, it looks the finder up by itself. */
	find = dlsym(library, "cuGetProcAddress_v2");
	CHECK(!find("cuGetProcAddress", &find, VERSION, 0, NULL));
}

static void there_and_back(copy_call *up, copy_call *down, size_t at,
			   size_t size, uint64_t seed)
{
	const size_t whole = ROUND_UP(size, 8);
	uint8_t *from = malloc(whole), *to = calloc(size + 2, 1);

	pattern_fill(from, whole, seed);
	CHECK_EQUAL(up(device + at, from, size, NULL), 0);
	memset(from, 0, size);
	CHECK_EQUAL(down(to + 1, device + at, size, NULL), 0);
	pattern_fill(from, whole, seed);
	CHECK(!memcmp(to + 1, from, size) && !to[0] && !to[size + 1]);
	free(from);
	free(to);
}

static void plain_copy(size_t at, size_t size, uint64_t seed)
{
	there_and_back(call_of("cuMemcpyHtoD", VERSION, 0),
		       call_of("cuMemcpyDtoH", VERSION, 0), at, size, seed);
}

/* Without hints, libcuda makes them all. */
static void expect_own_copies(unsigned int declined, unsigned int all)
{
	CHECK_EQUAL(mock->own_copies, case_has_hints() ? declined : all);
}

static void every_call(int variant tnr_unused)
{
	static const char *const names[][2] = {
		{ "cuMemcpy", "cuMemcpy" },
		{ "cuMemcpyAsync", "cuMemcpyAsync" },
		{ "cuMemcpyHtoD", "cuMemcpyDtoH" },
		{ "cuMemcpyHtoDAsync", "cuMemcpyDtoHAsync" },
	};

	start();
	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++)
		there_and_back(call_of(names[i / 2][0], VERSION, i % 2 * 2),
			       call_of(names[i / 2][1], VERSION, i % 2 * 2),
			       case_random() % MIB,
			       LARGE + case_random() % (3 * MIB), i);
	there_and_back(dlsym(library, "cuMemcpyHtoD_v2"),
		       dlsym(library, "cuMemcpyDtoH_v2"), 0, LARGE, 9);
	expect_own_copies(0, 18);
	CHECK_EQUAL(mock->allocations, case_has_hints());
}

/* The GPU's own view shows that both ways are right, and not merely alike. */
static void longer_than_the_ring(int variant tnr_unused)
{
	const size_t tail = DEVICE_SIZE - MIB;
	uint8_t *host = malloc(DEVICE_SIZE);

	start();
	push_fill(mock->channel, device, DEVICE_SIZE, 5);
	channel_submit(mock->channel);
	CHECK(!call_of("cuMemcpyDtoH", VERSION, 0)(host, device, DEVICE_SIZE,
						   NULL));
	CHECK(pattern_holds(host, DEVICE_SIZE, 5));
	pattern_fill(host + tail, MIB, 6);
	CHECK(!call_of("cuMemcpyHtoD", VERSION, 0)(device, host, DEVICE_SIZE,
						   NULL));
	CHECK(channel_is_idle(mock->channel));
	CHECK(channel_sees_pattern(mock->channel, device + tail, MIB, 6));
	plain_copy(3, DEVICE_SIZE - 8, 7);
	expect_own_copies(0, 4);
}

static void declined(int variant tnr_unused)
{
	copy_call *up;

	start();
	up = call_of("cuMemcpyHtoD", VERSION, 0);
	CHECK_EQUAL(up(device + DEVICE_SIZE - LARGE + 1, malloc(LARGE), LARGE,
		       NULL),
		    MOCK_INVALID_VALUE);
	CHECK_EQUAL(up(device, mock->pinned.bytes, LARGE, NULL), 0);
	channel_finish(mock->channel);
	plain_copy(0, TNR_STAGED_FROM, 1);
	mock->capturing = true;
	plain_copy(0, LARGE, 2);
	expect_own_copies(4, 4);
	CHECK_EQUAL(mock->allocations, 0);
	CHECK(call_of("cuMemcpyHtoD", MOCK_FUTURE_VERSION, 0) ==
	      dlsym(library, "cuMemcpyHtoD_v3"));
}

static void without_pinned_memory(int variant tnr_unused)
{
	start();
	mock->lacks_pinned_memory = true;
	for (int i = 0; i < TNR_RINGS; i++)
		plain_copy(0, LARGE, i);
	expect_own_copies(2 * TNR_RINGS, 2 * TNR_RINGS);
	CHECK_THAT(mock->allocations, <=, TNR_RINGS);
}

static void new_context(int variant tnr_unused)
{
	start();
	plain_copy(0, LARGE, 1);
	mock->context_id++;
	plain_copy(0, LARGE, 2);
	CHECK_EQUAL(mock->allocations, 2L * case_has_hints());
}

static void *copy_in_thread(void *index)
{
	for (size_t i = 0; i < 2; i++)
		plain_copy((size_t)index * 6 * MIB, 5 * MIB, (size_t)index + i);
	return NULL;
}

static void threads(int variant tnr_unused)
{
	pthread_t all[TNR_RINGS + 2];

	start();
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		CHECK(!pthread_create(&all[i], NULL, copy_in_thread,
				      (void *)i));
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		pthread_join(all[i], NULL);
}

static void kill_worker(void)
{
	static int records;

	if (++records == TNR_STAGES / 2)
		rm_escape(mock->channel->context->ctl, NV_ESC_RM_CONTROL,
			  &(struct nv_rm_control){
				  .client = mock->channel->context->client,
				  .object = mock->channel->context->subdevice,
				  .command = SIM_CONTROL_DIE },
			  sizeof(struct nv_rm_control));
}

static void loss(int up)
{
	static uint8_t host[DEVICE_SIZE];

	if (!case_has_hints())
		return;
	start();
	mock->recording = kill_worker;
	CHECK(call_of("cuMemcpy", VERSION, 0)(
		up ? device : host, up ? host : device, DEVICE_SIZE, NULL));
}

const struct test_case test_cases[] = {
	{ "every-call", every_call, 0 },
	{ "longer-than-the-ring", longer_than_the_ring, 0 },
	{ "declined", declined, 0 },
	{ "without-pinned-memory", without_pinned_memory, 0 },
	{ "new-context", new_context, 0 },
	{ "threads", threads, 0 },
	{ "loss-in-upload", loss, true },
	{ "loss-in-download", loss, false },
	{ 0 },
};
