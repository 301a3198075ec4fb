// SPDX-License-Identifier: MIT
/*
 * The identity is kept in the constants of a socket filter. A filter belongs to
 * the open file, so it follows dup(), exec() and SCM_RIGHTS, and unlike a
 * socket's name it is listed nowhere. A stream socket never runs it.
 */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/hook.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#define MAGIC 0x31726e74
#define WORDS (sizeof(struct tnr_identity) / sizeof(uint32_t))

static atomic_bool any_seen;

int tnr_descriptor_label(int fd, const struct tnr_identity *identity)
{
	struct tnr_identity marked = *identity;
	struct sock_filter code[WORDS];
	struct sock_fprog program = { WORDS, code };

	marked.magic = MAGIC;
	for (size_t i = 0; i < WORDS; i++)
		code[i] = (struct sock_filter)BPF_STMT(
			BPF_RET | BPF_K, tnr_get32(&marked, 4 * i));

	any_seen = true;
	return tnr_syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_ATTACH_FILTER,
			   &program, sizeof(program));
}

bool tnr_descriptor_identify(int fd, struct tnr_identity *identity)
{
	struct sock_filter code[WORDS] = { 0 };
	/* This option counts in instructions. */
	socklen_t count = WORDS;

	if (tnr_thread_is_ours ||
	    tnr_syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_GET_FILTER, code,
			&count) ||
	    count != WORDS)
		return false;

	for (size_t i = 0; i < WORDS; i++)
		tnr_put32(identity, 4 * i, code[i].k);
	if (identity->magic != MAGIC)
		return false;
	if (!any_seen)
		any_seen = true;
	return true;
}

bool tnr_descriptor_any_seen(void)
{
	return any_seen && !tnr_thread_is_ours;
}

static bool lists(const char *entries, long size,
		  const struct tnr_identity *identity)
{
	const struct dirent64 *entry;
	struct tnr_identity other;

	for (long at = 0; at < size; at += entry->d_reclen) {
		entry = (const void *)(entries + at);
		if (entry->d_name[0] != '.' &&
		    tnr_descriptor_identify(atoi(entry->d_name), &other) &&
		    tnr_identity_equal(&other, identity))
			return true;
	}
	return false;
}

bool tnr_descriptor_is_open(const struct tnr_identity *identity)
{
	char entries[1024] __attribute__((aligned(8))) = { 0 };
	int folder = tnr_syscall(SYS_open, "/proc/thread-self/fd",
				 O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	long size;

	if (folder < 0)
		return true;
	do
		size = tnr_syscall(SYS_getdents64, folder, entries,
				   sizeof(entries));
	while (size > 0 && !lists(entries, size, identity));
	tnr_syscall(SYS_close, folder);
	return size != 0;
}

short tnr_descriptor_take_event(int fd)
{
	char events[512];
	short taken = 0;
	long size;

	do {
		size = tnr_syscall(SYS_recvfrom, fd, events, sizeof(events),
				   MSG_DONTWAIT);
		if (size > 0)
			taken = POLLIN | POLLPRI;
	} while (size == sizeof(events));

	return !size || size == -ECONNRESET ? POLLHUP : taken;
}
