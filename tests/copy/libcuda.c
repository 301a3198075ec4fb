// SPDX-License-Identifier: MIT
#include "forwarder/preload/cuda/driver.h"
#include "tests/copy/mock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#define NOT_READY 600

#pragma GCC visibility push(default)

struct mock mock;

#pragma GCC visibility pop

const struct test_case test_cases[] = { {} };

/* Guards the channel, and the rings. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer rings[16];

static bool holds(const struct buffer *buffer, uint64_t address, size_t size)
{
	return tnr_fits(address - address_of(buffer->bytes), size,
			buffer->size);
}

static bool is_pinned(uint64_t address)
{
	bool found = holds(&mock.pinned, address, 1);

	for (size_t i = 0; i < ARRAY_SIZE(rings); i++)
		found |= holds(&rings[i], address, 1);
	return found;
}

static uint64_t submit_copy(uint64_t to, uint64_t from, size_t size)
{
	push_copy(mock.channel, (void *)to, (void *)from, size);
	return channel_submit(mock.channel);
}

static int await(uint64_t number)
{
	return channel_try_wait(mock.channel, mock.channel->completed, number) ?
		       MOCK_LOST :
		       0;
}

static void copy_ordinary(uint64_t to, uint64_t from, size_t size, bool up)
{
	const uint64_t stage = address_of(mock.pinned.bytes);

	mock.own_copies++;
	for (size_t at = 0, part; at < size; at += part) {
		part = tnr_min(size - at, mock.pinned.size);
		if (up)
			memcpy(mock.pinned.bytes, (void *)(from + at), part);
		await(submit_copy(up ? to + at : stage, up ? stage : from + at,
				  part));
		if (!up)
			memcpy((void *)(to + at), mock.pinned.bytes, part);
	}
}

static int copy(uint64_t to, uint64_t from, size_t size)
{
	const bool up = holds(&mock.device, to, 1);

	if (!holds(&mock.device, up ? to : from, size))
		return MOCK_INVALID_VALUE;
	pthread_mutex_lock(&lock);
	if (is_pinned(up ? from : to))
		submit_copy(to, from, size);
	else
		copy_ordinary(to, from, size, up);
	pthread_mutex_unlock(&lock);
	return 0;
}

static uint64_t submitted(void)
{
	uint64_t number;

	pthread_mutex_lock(&lock);
	number = mock.channel->submitted;
	pthread_mutex_unlock(&lock);
	return number;
}

static int register_bytes(void *start, size_t size)
{
	return buffer_register(mock.channel->context, &mock.registered, start,
			       size) ?
		       0 :
		       MOCK_INVALID_VALUE;
}

static int find(const char *name, void **found, int version, uint64_t flags)
{
	const char *middle = strstr(name, "to") ? "_v2" : "";
	const char *end = strstr(name, "Async") ? "_ptsz" : "_ptds";
	char symbol[64];

	/* "run" exports this name too. */
	if (!strcmp(name, "cuMemHostRegister")) {
		*found = register_bytes;
		return 0;
	}
	if (!strcmp(name, "cuGetProcAddress"))
		middle = version < 12000 ? "" : "_v2";
	if (!strcmp(name, "cuMemcpyHtoD") && version >= MOCK_FUTURE_VERSION)
		middle = "_v3";
	snprintf(symbol, sizeof(symbol), "%s%s%s", name, middle,
		 flags == 2 && strstr(name, "Memcpy") ? end : "");
	/* A lookup that names no handle gives the library's own function. */
	*found = dlsym(RTLD_DEFAULT, symbol);
	return 0;
}

#pragma GCC visibility push(default)

/* clang-format off */
#define COPY(name) \
	int name(uint64_t to, uint64_t from, size_t size) { return copy(to, from, size); }
COPY(cuMemcpy) COPY(cuMemcpy_ptds) COPY(cuMemcpyAsync) COPY(cuMemcpyAsync_ptsz)
COPY(cuMemcpyDtoH_v2) COPY(cuMemcpyDtoH_v2_ptds)
COPY(cuMemcpyDtoHAsync_v2) COPY(cuMemcpyDtoHAsync_v2_ptsz)
COPY(cuMemcpyHtoD_v2) COPY(cuMemcpyHtoD_v2_ptds) COPY(cuMemcpyHtoD_v3)
COPY(cuMemcpyHtoDAsync_v2) COPY(cuMemcpyHtoDAsync_v2_ptsz)

int cuGetProcAddress(const char *name, void **found, int version, uint64_t flags)
/* clang-format on */
{
	return find(name, found, version, flags);
}

int cuGetProcAddress_v2(const char *name, void **found, int version,
			uint64_t flags)
{
	return find(name, found, version, flags);
}

int cuCtxGetCurrent(void **context)
{
	*context = &mock;
	return 0;
}

int cuCtxGetId(void *context tnr_unused, uint64_t *id)
{
	*id = mock.context_id;
	return 0;
}

int cuEventCreate(void **event)
{
	*event = tnr_zalloc(sizeof(uint64_t));
	return 0;
}

int cuEventQuery(const uint64_t *event)
{
	return *mock.channel->completed >= *event ? 0 : NOT_READY;
}

int cuEventRecord(uint64_t *event)
{
	if (mock.recording)
		mock.recording();
	*event = submitted();
	return 0;
}

int cuEventSynchronize(const uint64_t *event)
{
	return await(*event);
}

int cuMemGetAddressRange_v2(uint64_t *base, size_t *size, uint64_t address)
{
	*base = address_of(mock.device.bytes);
	*size = mock.device.size;
	return holds(&mock.device, address, 1) ? 0 : MOCK_INVALID_VALUE;
}

int cuMemHostAlloc(void **memory, size_t size)
{
	struct buffer *ring;

	pthread_mutex_lock(&lock);
	ring = &rings[mock.allocations++];
	if (!mock.lacks_pinned_memory)
		*ring = buffer_alloc(mock.channel->context, BUFFER_PINNED,
				     size);
	pthread_mutex_unlock(&lock);
	*memory = ring->bytes;
	return *memory ? 0 : MOCK_INVALID_VALUE;
}

int cuMemHostRegister_v2(void *start, size_t size)
{
	return register_bytes(start, size);
}

int cuPointerGetAttributes(unsigned int count, const int *names, void **values,
			   uint64_t address)
{
	const bool on_device = holds(&mock.device, address, 1);

	for (unsigned int i = 0; i < count; i++) {
		if (names[i] == CU_POINTER_MEMORY_TYPE)
			*(unsigned int *)values[i] =
				on_device ? CU_MEMORY_TYPE_DEVICE :
					    is_pinned(address);
		if (names[i] == CU_POINTER_RANGE_START && on_device)
			*(void **)values[i] = mock.device.bytes;
		if (names[i] == CU_POINTER_RANGE_SIZE && on_device)
			*(size_t *)values[i] = mock.device.size;
	}
	return 0;
}

int cuStreamGetCtx(void *stream tnr_unused, void **context)
{
	return cuCtxGetCurrent(context);
}

int cuStreamIsCapturing(void *stream tnr_unused, int *status)
{
	*status = mock.capturing;
	return 0;
}

int cuStreamSynchronize(void)
{
	return await(submitted());
}

int cuThreadExchangeStreamCaptureMode(void)
{
	return 0;
}
