// SPDX-License-Identifier: MIT
/*
 * Hooks that wait for descriptors. The kernel sees a readable socket; the hook
 * that is told so takes the event, and waits on if another was quicker.
 */
#include "forwarder/preload/descriptor.h"
#include "forwarder/preload/hook.h"
#include "lib/io/loop.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/time.h>

/* In events, where the kernel ignores it: we have added POLLIN. */
#define ADDED_POLLIN 0x4000
#define MAX_WATCHES 4096

static bool is_device(int fd)
{
	struct tnr_identity identity;

	return tnr_descriptor_identify(fd, &identity);
}

/* Only few programs ask for POLLPRI, so it hints at an inherited device. */
static bool may_be_device(int events)
{
	return tnr_descriptor_any_seen() || events & POLLPRI;
}

/* ---- Time limits ---- */

static uint64_t deadline_of(const struct timespec *limit)
{
	if (!limit || limit->tv_sec > INT32_MAX)
		return TNR_FOREVER;
	return tnr_now() + limit->tv_sec * TNR_SECOND + limit->tv_nsec;
}

static struct timespec *time_left(uint64_t deadline, struct timespec *left)
{
	uint64_t now = tnr_min(tnr_now(), deadline);

	if (deadline == TNR_FOREVER)
		return NULL;
	left->tv_sec = (deadline - now) / TNR_SECOND;
	left->tv_nsec = (deadline - now) % TNR_SECOND;
	return left;
}

static uint64_t deadline_of_ms(int limit)
{
	return limit < 0 ? TNR_FOREVER : tnr_now() + limit * TNR_MS;
}

static int ms_left(uint64_t deadline)
{
	uint64_t now = tnr_min(tnr_now(), deadline);

	if (deadline == TNR_FOREVER)
		return -1;
	return DIV_ROUND_UP(deadline - now, TNR_MS);
}

/* ---- poll ---- */

/* The socket is readable for an event, and also for a hang-up. */
static bool needs_pollin(short events)
{
	return !(events & POLLIN) && (events & POLLPRI || !(events & POLLOUT));
}

static void prepare_poll(struct pollfd *fds, nfds_t count)
{
	if (!tnr_descriptor_any_seen())
		return;
	for (nfds_t i = 0; i < count; i++)
		if (needs_pollin(fds[i].events) && is_device(fds[i].fd))
			fds[i].events |= POLLIN | ADDED_POLLIN;
}

/* Corrects @ready, the kernel's result. Returns whether to wait again. */
static bool conclude_poll(struct pollfd *fds, nfds_t count, int *ready)
{
	int before = *ready;

	if (before <= 0 && !tnr_descriptor_any_seen())
		return false;

	for (struct pollfd *fd = fds; fd < fds + count; fd++) {
		if (fd->events & ADDED_POLLIN)
			fd->events &= ~(POLLIN | ADDED_POLLIN);
		if (before <= 0 || !(fd->revents & POLLIN) ||
		    !may_be_device(fd->events) || !is_device(fd->fd))
			continue;
		fd->revents = tnr_descriptor_take_event(fd->fd) &
			      (fd->events | POLLHUP);
		if (!fd->revents)
			--*ready;
	}
	return before > 0 && !*ready;
}

TNR_HOOK(int, poll, struct pollfd *fds, nfds_t count, int limit)
{
	uint64_t deadline;
	int ready;

	if (tnr_thread_is_ours)
		return TNR_NEXT(poll)(fds, count, limit);

	for (deadline = deadline_of_ms(limit);; limit = ms_left(deadline)) {
		prepare_poll(fds, count);
		ready = TNR_NEXT(poll)(fds, count, limit);
		if (!conclude_poll(fds, count, &ready))
			return ready;
	}
}

TNR_HOOK(int, ppoll, struct pollfd *fds, nfds_t count,
	 const struct timespec *limit, const sigset_t *mask)
{
	struct timespec left;
	uint64_t deadline;
	int ready;

	if (tnr_thread_is_ours)
		return TNR_NEXT(ppoll)(fds, count, limit, mask);

	for (deadline = deadline_of(limit);;
	     limit = time_left(deadline, &left)) {
		prepare_poll(fds, count);
		ready = TNR_NEXT(ppoll)(fds, count, limit, mask);
		if (!conclude_poll(fds, count, &ready))
			return ready;
	}
}

/* What _FORTIFY_SOURCE makes of those two. libc reports an overflow. */
TNR_HOOK(int, __poll_chk, struct pollfd *fds, nfds_t count, int limit,
	 size_t room)
{
	if (room / sizeof(*fds) < count)
		return TNR_NEXT(__poll_chk)(fds, count, limit, room);
	return hook_poll(fds, count, limit);
}

TNR_HOOK(int, __ppoll_chk, struct pollfd *fds, nfds_t count,
	 const struct timespec *limit, const sigset_t *mask, size_t room)
{
	if (room / sizeof(*fds) < count)
		return TNR_NEXT(__ppoll_chk)(fds, count, limit, mask, room);
	return hook_ppoll(fds, count, limit, mask);
}

/* ---- select ---- */

enum {
	SET_READ,
	SET_WRITE,
	SET_EXCEPT,
	SET_COUNT
};

static const short asked_by_set[SET_COUNT] = { POLLIN, POLLOUT, POLLPRI };
static const short told_to_set[SET_COUNT] = { POLLIN | POLLHUP | POLLERR,
					      POLLOUT | POLLERR, POLLPRI };

static short asked_of(int fd, fd_set *const sets[SET_COUNT])
{
	short events = 0;

	for (int i = 0; i < SET_COUNT; i++)
		if (sets[i] && FD_ISSET(fd, sets[i]))
			events |= asked_by_set[i];
	return events;
}

static bool selects_device(int end, fd_set *const sets[SET_COUNT])
{
	if (!tnr_descriptor_any_seen())
		return false;
	for (int fd = 0; fd < end && fd < FD_SETSIZE; fd++)
		if (asked_of(fd, sets) & ~POLLOUT && is_device(fd))
			return end <= FD_SETSIZE;
	return false;
}

static __attribute__((noinline)) int
select_by_poll(int end, fd_set *const sets[SET_COUNT],
	       const struct timespec *limit, const sigset_t *mask)
{
	struct pollfd fds[FD_SETSIZE];
	int count = 0, ready = 0;

	for (int fd = 0; fd < end; fd++)
		if (asked_of(fd, sets))
			fds[count++] =
				(struct pollfd){ fd, asked_of(fd, sets), 0 };
	if (hook_ppoll(fds, count, limit, mask) < 0)
		return -1;
	for (int i = 0; i < count; i++)
		if (fds[i].revents & POLLNVAL)
			return tnr_hook_return(-EBADF);

	for (struct pollfd *fd = fds; fd < fds + count; fd++)
		for (int i = 0; i < SET_COUNT; i++) {
			if (!(fd->events & asked_by_set[i]))
				continue;
			if (fd->revents & told_to_set[i])
				ready++;
			else
				FD_CLR(fd->fd, sets[i]);
		}
	return ready;
}

TNR_HOOK(int, select, int end, fd_set *reads, fd_set *writes, fd_set *excepts,
	 struct timeval *limit)
{
	fd_set *const sets[SET_COUNT] = { reads, writes, excepts };
	struct timespec left;
	uint64_t deadline;
	int ready;

	if (!selects_device(end, sets))
		return TNR_NEXT(select)(end, reads, writes, excepts, limit);
	if (!limit)
		return select_by_poll(end, sets, NULL, NULL);

	TIMEVAL_TO_TIMESPEC(limit, &left);
	deadline = deadline_of(&left);
	ready = select_by_poll(end, sets, time_left(deadline, &left), NULL);
	if (time_left(deadline, &left))
		TIMESPEC_TO_TIMEVAL(limit, &left);
	return ready;
}

TNR_HOOK(int, pselect, int end, fd_set *reads, fd_set *writes, fd_set *excepts,
	 const struct timespec *limit, const sigset_t *mask)
{
	fd_set *const sets[SET_COUNT] = { reads, writes, excepts };

	if (selects_device(end, sets))
		return select_by_poll(end, sets, limit, mask);
	return TNR_NEXT(pselect)(end, reads, writes, excepts, limit, mask);
}

/* ---- epoll ---- */

/*
 * An event does not name its descriptor, so a device's carries the address of
 * a watch instead of the application's data. The watch of a descriptor that was
 * closed is used again when the same two numbers return.
 */
static struct watch {
	/* Both descriptors, or 0 while the watch is free. */
	_Atomic uint64_t key;
	struct epoll_event event;
} watches[MAX_WATCHES];

static uint64_t key_of(int epoll, int fd)
{
	return (uint64_t)(epoll + 1) << 32 | (uint32_t)fd;
}

static struct watch *get_watch(uint64_t key)
{
	for (size_t i = 0; i < MAX_WATCHES; i++)
		if (watches[i].key == key)
			return &watches[i];
	for (size_t i = 0; i < MAX_WATCHES; i++) {
		uint64_t none = 0;

		if (atomic_compare_exchange_strong(&watches[i].key, &none, key))
			return &watches[i];
	}
	return NULL;
}

TNR_HOOK(int, epoll_ctl, int epoll, int operation, int fd,
	 struct epoll_event *event)
{
	bool removes = operation == EPOLL_CTL_DEL;
	struct epoll_event ours, before;
	struct watch *watch;
	int result;

	if ((!removes && !event) ||
	    !may_be_device(removes ? 0 : event->events) || !is_device(fd))
		return TNR_NEXT(epoll_ctl)(epoll, operation, fd, event);

	watch = get_watch(key_of(epoll, fd));
	if (!watch)
		return tnr_hook_return(-ENOSPC);
	if (removes) {
		result = TNR_NEXT(epoll_ctl)(epoll, operation, fd, event);
		watch->key = 0;
		return result;
	}

	before = watch->event;
	watch->event = *event;
	ours.events = event->events & ~EPOLLOUT;
	if (ours.events & EPOLLPRI)
		ours.events |= EPOLLIN;
	ours.data.ptr = watch;
	result = TNR_NEXT(epoll_ctl)(epoll, operation, fd, &ours);
	if (result)
		watch->event = before;
	return result;
}

/* Returns false if there is nothing to report after all. */
static bool translate(struct epoll_event *event)
{
	struct watch *watch = event->data.ptr;
	int fd;

	if (event->data.u64 - (uintptr_t)watches >= sizeof(watches))
		return true;

	fd = (uint32_t)watch->key;
	event->data = watch->event.data;
	if (event->events & EPOLLIN && is_device(fd))
		event->events = tnr_descriptor_take_event(fd) &
				(watch->event.events | EPOLLHUP);
	/* The kernel has disarmed it, so the application has to be told. */
	return event->events || watch->event.events & EPOLLONESHOT;
}

/* Corrects @ready, the kernel's result. Returns whether to wait again. */
static bool conclude_epoll(struct epoll_event *events, int *ready)
{
	int count = *ready;

	if (count <= 0 || !tnr_descriptor_any_seen())
		return false;

	*ready = 0;
	for (int i = 0; i < count; i++)
		if (translate(&events[i]))
			events[(*ready)++] = events[i];
	return !*ready;
}

TNR_HOOK(int, epoll_wait, int epoll, struct epoll_event *events, int room,
	 int limit)
{
	uint64_t deadline = deadline_of_ms(limit);

	for (;; limit = ms_left(deadline)) {
		int ready = TNR_NEXT(epoll_wait)(epoll, events, room, limit);

		if (!conclude_epoll(events, &ready))
			return ready;
	}
}

TNR_HOOK(int, epoll_pwait, int epoll, struct epoll_event *events, int room,
	 int limit, const sigset_t *mask)
{
	uint64_t deadline = deadline_of_ms(limit);

	for (;; limit = ms_left(deadline)) {
		int ready =
			TNR_NEXT(epoll_pwait)(epoll, events, room, limit, mask);

		if (!conclude_epoll(events, &ready))
			return ready;
	}
}

TNR_HOOK(int, epoll_pwait2, int epoll, struct epoll_event *events, int room,
	 const struct timespec *limit, const sigset_t *mask)
{
	uint64_t deadline = deadline_of(limit);
	struct timespec left;

	for (;; limit = time_left(deadline, &left)) {
		int ready = TNR_NEXT(epoll_pwait2)(epoll, events, room, limit,
						   mask);

		if (!conclude_epoll(events, &ready))
			return ready;
	}
}
