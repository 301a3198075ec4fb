// SPDX-License-Identifier: MIT
/*
 * A range is checked and then copied with plain loads and stores. The obvious
 * process_vm_writev() pins a page before it writes, and so could write to one
 * that has been made read-only in between.
 */
#include "forwarder/preload/user.h"
#include "forwarder/preload/memory/instant.h"
#include "forwarder/preload/memory/mapping.h"

#include <sys/mman.h>

static int check_ordinary(uint64_t start, uint64_t end, int prot)
{
	int advice = prot & PROT_WRITE ? MADV_POPULATE_WRITE :
					 MADV_POPULATE_READ;
	unsigned int sequence;
	long error;

	start -= start % TNR_PAGE_SIZE;
	do {
		sequence = tnr_instant_await();
		error = tnr_syscall(SYS_madvise, start, end - start, advice);
	} while (error && sequence != tnr_instant_sequence);
	/* Where the advice is unknown, all we can tell is what is mapped. */
	if (error == -EINVAL && tnr_syscall(SYS_madvise, 0, 0, advice))
		error = tnr_syscall(SYS_msync, start, end - start, MS_ASYNC);
	return error ? -EFAULT : 0;
}

int tnr_user_check(uint64_t address, size_t size, int prot)
{
	uint64_t end = address + size;
	struct tnr_span ours;

	if (end < address)
		return -EFAULT;

	while (address < end) {
		if (!tnr_mapping_peek(address, end, TNR_MAPPING_GUARDED, &ours))
			return check_ordinary(address, end, prot);
		if (ours.start > address &&
		    check_ordinary(address, ours.start, prot))
			return -EFAULT;
		if (!(ours.prot & prot))
			return -EFAULT;
		address = ours.end;
	}
	return 0;
}

int tnr_user_read(void *to, uint64_t address, size_t size)
{
	int error = tnr_user_check(address, size, PROT_READ);

	if (!error && size)
		memcpy(to, (const void *)address, size);
	return error;
}

int tnr_user_write(uint64_t address, const void *from, size_t size)
{
	int error = tnr_user_check(address, size, PROT_WRITE);

	if (!error && size)
		memcpy((void *)address, from, size);
	return error;
}
