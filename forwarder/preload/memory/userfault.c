// SPDX-License-Identifier: MIT
/*
 * The guard of choice. A page without access has no page table entry, so that
 * touching it is a missing or a minor fault; one that is only readable is
 * write-protected. Mapping a page write-protected in one step takes Linux 6.4.
 */
#include "forwarder/preload/memory/guard.h"
#include "forwarder/preload/memory/io.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef UFFDIO_CONTINUE_MODE_WP
#define UFFDIO_CONTINUE_MODE_WP (1ULL << 1)
#endif
#ifndef UFFD_FEATURE_WP_HUGETLBFS_SHMEM
#define UFFD_FEATURE_WP_HUGETLBFS_SHMEM (1 << 12)
#endif
#ifndef USERFAULTFD_IOC_NEW
#define USERFAULTFD_IOC_NEW _IO(0xaa, 0)
#endif
#ifndef MADV_DONTNEED_LOCKED
#define MADV_DONTNEED_LOCKED 24
#endif

/* Mapping a page allocates it. Past this many they wait for their faults. */
#define MAX_EAGER_PAGES 16384

static int userfaultfd = -1;
static struct tnr_loop *loop;
static struct tnr_op faults_op;

static int control(unsigned long request, void *argument)
{
	return tnr_syscall(SYS_ioctl, userfaultfd, request, argument);
}

static struct uffdio_range range_of(const struct tnr_mapping *mapping,
				    uint64_t first, uint64_t count)
{
	return (struct uffdio_range){ tnr_mapping_address(mapping, first),
				      count * TNR_PAGE_SIZE };
}

static int register_range(struct uffdio_range range)
{
	struct uffdio_register request = {
		.range = range,
		.mode = UFFDIO_REGISTER_MODE_MISSING |
			UFFDIO_REGISTER_MODE_MINOR | UFFDIO_REGISTER_MODE_WP,
	};

	return control(UFFDIO_REGISTER, &request);
}

static int zap(struct uffdio_range range)
{
	return tnr_syscall(SYS_madvise, range.start, range.len,
			   MADV_DONTNEED_LOCKED);
}

/* Without the entries, the next access faults and gets what it should. */
static void write_protect(struct uffdio_range range, bool protect)
{
	struct uffdio_writeprotect request = {
		.range = range,
		.mode = protect ? UFFDIO_WRITEPROTECT_MODE_WP : 0,
	};

	if (control(UFFDIO_WRITEPROTECT, &request))
		zap(range);
}

/* Returns how many bytes it has mapped, or a negative errno if none. */
static long map_present(struct uffdio_range range, enum tnr_access access)
{
	struct uffdio_continue request = {
		.range = range,
		.mode = access == TNR_ACCESS_READ ? UFFDIO_CONTINUE_MODE_WP : 0,
	};
	int error = control(UFFDIO_CONTINUE, &request);

	return request.mapped > 0 ? request.mapped : error;
}

/* What it leaves undone is done when the application faults on it. */
static void grant(const struct tnr_mapping *mapping, uint64_t first,
		  uint64_t count, enum tnr_access access)
{
	uint8_t *view = mapping->pages->memory.view;
	bool populated = false;

	if (count > MAX_EAGER_PAGES)
		return;

	while (count) {
		long done =
			map_present(range_of(mapping, first, count), access);

		if (done > 0) {
			first += done / TNR_PAGE_SIZE;
			count -= done / TNR_PAGE_SIZE;
		} else if (done == -EFAULT && !populated) {
			madvise(view + first * TNR_PAGE_SIZE,
				count * TNR_PAGE_SIZE, MADV_POPULATE_WRITE);
			populated = true;
		} else if (done == -ENOENT && count > 1) {
			/* mlock() or mbind() has split the kernel's mapping. */
			count /= 2;
		} else {
			break;
		}
	}
}

static void change(const struct tnr_mapping *mapping, uint64_t first,
		   uint64_t count, enum tnr_access access)
{
	const uint8_t *old = mapping->pages->access;
	const uint8_t *end = old + first + count, *from, *to;
	int other = TNR_ACCESS_READ + TNR_ACCESS_WRITE - access;

	if (access == TNR_ACCESS_NONE) {
		zap(range_of(mapping, first, count));
		return;
	}

	from = memchr(old + first, other, count);
	if (from) {
		to = memrchr(from, other, end - from);
		write_protect(range_of(mapping, from - old, to - from + 1),
			      access == TNR_ACCESS_READ);
	}

	for (from = old + first;
	     (from = memchr(from, TNR_ACCESS_NONE, end - from)); from = to) {
		to = from + tnr_run_length(from, end - from, TNR_ACCESS_NONE);
		grant(mapping, from - old, to - from, access);
	}
}

static int reprotect(const struct tnr_mapping *mapping)
{
	return tnr_syscall(SYS_mprotect, mapping->span.start,
			   tnr_mapping_size(mapping), mapping->span.prot);
}

static int attach(const struct tnr_mapping *mapping)
{
	struct uffdio_range range = { mapping->span.start,
				      tnr_mapping_size(mapping) };

	return reprotect(mapping) ?: register_range(range) ?: zap(range);
}

bool tnr_userfault_in_use(void)
{
	return userfaultfd >= 0;
}

void tnr_userfault_wake(uint64_t start, uint64_t size)
{
	struct uffdio_range range = { start, size };

	if (tnr_userfault_in_use())
		control(UFFDIO_WAKE, &range);
}

void tnr_userfault_release(uint64_t start, uint64_t size)
{
	struct uffdio_range range = { start, size };

	control(UFFDIO_UNREGISTER, &range);
	tnr_userfault_wake(start, size);
}

int tnr_userfault_trap(uint64_t start, uint64_t size, enum tnr_trap trap)
{
	static const uint64_t modes[] = {
		[TNR_TRAP_WRITES] = UFFDIO_REGISTER_MODE_WP,
		[TNR_TRAP_EMPTY] = UFFDIO_REGISTER_MODE_MISSING,
		[TNR_TRAP_EMPTY_FILE] = UFFDIO_REGISTER_MODE_MISSING |
					UFFDIO_REGISTER_MODE_MINOR,
	};
	struct uffdio_register request = { .range = { start, size },
					   .mode = modes[trap] };
	struct uffdio_writeprotect protection = { request.range,
						  UFFDIO_WRITEPROTECT_MODE_WP };
	int error = tnr_userfault_in_use() ?
			    control(UFFDIO_REGISTER, &request) :
			    -ENOSYS;

	if (error || trap != TNR_TRAP_WRITES)
		return error;
	error = control(UFFDIO_WRITEPROTECT, &protection);
	if (error)
		tnr_userfault_release(start, size);
	return error;
}

static void detach(const struct tnr_mapping *mapping)
{
	tnr_userfault_release(mapping->span.start, tnr_mapping_size(mapping));
}

static int freeze(const struct tnr_mapping *mapping)
{
	return tnr_userfault_trap(mapping->span.start,
				  tnr_mapping_size(mapping), TNR_TRAP_EMPTY);
}

static void wake(uint64_t address, struct tnr_request *request tnr_unused)
{
	tnr_userfault_wake(address, TNR_PAGE_SIZE);
}

static void faults_ready(struct tnr_op *op, int events tnr_unused)
{
	struct uffd_msg faults[16];
	ssize_t size = read(userfaultfd, faults, sizeof(faults));

	tnr_loop_poll(loop, op, userfaultfd, POLLIN);
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(faults[0]); i++) {
		bool write = faults[i].arg.pagefault.flags &
			     UFFD_PAGEFAULT_FLAG_WRITE;

		if (write && tnr_memory_serves_kernel())
			tnr_io_note_fault(faults[i].arg.pagefault.feat.ptid);
		tnr_memory_fault(faults[i].arg.pagefault.address, write, NULL);
	}
}

static int open_userfaultfd(bool serve_kernel)
{
	int flags = O_CLOEXEC | O_NONBLOCK, device, fd;

	if (!serve_kernel)
		return syscall(SYS_userfaultfd, flags | UFFD_USER_MODE_ONLY);

	fd = syscall(SYS_userfaultfd, flags);
	if (fd >= 0)
		return fd;
	device = open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);
	if (device < 0)
		return -1;
	fd = ioctl(device, USERFAULTFD_IOC_NEW, flags);
	close(device);
	return fd;
}

/* No feature bit tells of UFFDIO_CONTINUE_MODE_WP, so each step is tried. */
static bool works(void)
{
	struct uffdio_api api = {
		.api = UFFD_API,
		.features = UFFD_FEATURE_THREAD_ID |
			    UFFD_FEATURE_MISSING_SHMEM |
			    UFFD_FEATURE_MINOR_SHMEM |
			    UFFD_FEATURE_WP_HUGETLBFS_SHMEM,
	};
	void *page = mmap(NULL, TNR_PAGE_SIZE, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	struct uffdio_range range = { (uintptr_t)page, TNR_PAGE_SIZE };
	bool success;

	if (page == MAP_FAILED)
		return false;
	success = !control(UFFDIO_API, &api) && !register_range(range) &&
		  !zap(range) && map_present(range, TNR_ACCESS_READ) > 0;
	munmap(page, TNR_PAGE_SIZE);
	return success;
}

const struct tnr_guard *tnr_userfault_create(struct tnr_loop *session_loop,
					     bool serve_kernel)
{
	static struct tnr_guard guard = {
		.attach = attach,
		.detach = detach,
		.freeze = freeze,
		.change = change,
		.grant = grant,
		.reprotect = reprotect,
		.wake = wake,
	};

	userfaultfd = open_userfaultfd(serve_kernel);
	if (userfaultfd < 0)
		return NULL;
	if (!works()) {
		close(userfaultfd);
		userfaultfd = -1;
		return NULL;
	}

	loop = session_loop;
	faults_op = (struct tnr_op){ .done = faults_ready };
	tnr_loop_poll(loop, &faults_op, userfaultfd, POLLIN);
	guard.serves_kernel = serve_kernel;
	return &guard;
}
