/* SPDX-License-Identifier: MIT */
/*
 * The port: all that the forwarder's core needs from the machine that the
 * application runs on. module/ and preload/ implement it. A port knows nothing
 * of NVIDIA's structs and makes no decision about coherence.
 *
 * A session serves one application process, on one thread. Every function
 * here, in both directions, is called on that thread. An op never waits for
 * the application, which may itself be waiting for the session, and never
 * calls back into the core: a port does that from its poll() op or from an
 * operation that it started on the session's loop.
 *
 * A port delivers what happens in order. If close() or munmap() returned
 * before a call began, the core hears of it before it hears of the call.
 */
#ifndef TNR_PORT_H
#define TNR_PORT_H

#include "lib/base/buffer.h"
#include "lib/io/loop.h"
#include "lib/abi/machine.h"

struct tnr_session;

/* ---- Files ---- */

/* Lets another process's session reach an open file. Opaque, and secret. */
struct tnr_ticket {
	uint8_t bytes[24];
};

/* An open device file, as dup(), fork() and SCM_RIGHTS share it. */
struct tnr_file_name {
	/* The port's choice: not 0, and never used again in this session. */
	uint64_t id;
	uint32_t node;
	/* From the open call, which another session may have served. */
	struct tnr_ticket ticket;
};

/* ---- Memory ---- */

enum tnr_access {
	TNR_ACCESS_NONE, /* any access waits, after tnr_session_fault() */
	TNR_ACCESS_READ, /* a write does */
	TNR_ACCESS_WRITE,
	TNR_ACCESS_LOST, /* any access gets SIGBUS, or EFAULT in a system call */
};

/*
 * Pages that the application and the core both see. They start with access
 * NONE, hold zeros unless they were registered, and cost nothing until touched.
 * The port allocates this struct, and frees it in memory_destroy().
 */
struct tnr_memory {
	/* The core's own mapping: always writable, and it never waits. */
	uint8_t *view;
	uint64_t pages;
	/* BORROWED: as @view for the first and the last page, if pinned in place. */
	uint8_t *edges[2];
	/* Those two are not, and may hold other data. So they are never LOST. */
	bool shares_edges;
	/* The core's. */
	void *owner;
};

/* Where the core has a page. */
static inline uint8_t *tnr_memory_page(const struct tnr_memory *memory,
				       uint64_t page)
{
	if (!page && memory->edges[0])
		return memory->edges[0];
	if (page == memory->pages - 1 && memory->edges[1])
		return memory->edges[1];
	return memory->view + page * TNR_PAGE_SIZE;
}

#define TNR_LOSS_WRITE_SIZE 16

/* A page that is pinned in place, and a page of the core's. */
struct tnr_transfer {
	struct tnr_memory *memory;
	uint64_t page;
	uint8_t *copy;
	/*
	 * NULL to fill @copy from the page. Otherwise 64 masks, each with a bit
	 * for those of 64 bytes that are to be stored from @copy to the page.
	 */
	const uint64_t *masks;
};

/* ---- Calls ---- */

enum tnr_caller_op_kind {
	/* Copy @size bytes at @address to @data. Fails with -EFAULT. */
	TNR_CALLER_OP_READ,
	/* Set @file from @fd. Fails with -EBADF unless it is one of ours. */
	TNR_CALLER_OP_NAME_FD,
	/* Share whole pages at @address with the GPU. Sets @registration. */
	TNR_CALLER_OP_REGISTRATION,
};

enum tnr_registration_kind {
	/*
	 * It was a shared anonymous mapping that nobody else had. New memory
	 * with the same content and access NONE has replaced it.
	 */
	TNR_REGISTRATION_REMAPPED,
	/*
	 * It was private memory. Memory with the same content and access NONE
	 * has replaced it until give_back(), but for the @edges, between which
	 * there is at least one page. tnr_session_unmapped() does not apply.
	 */
	TNR_REGISTRATION_BORROWED,
	/*
	 * All of it is pinned in place: the view is the application's own pages.
	 * protect() and tnr_session_unmapped() do not apply to such pages.
	 */
	TNR_REGISTRATION_PINNED,
	/* It lies inside memory that this session has, REMAPPED or not. */
	TNR_REGISTRATION_KNOWN,
};

/*
 * Registering fails with -EFAULT for a range that is not mapped, -ENOMEM past a
 * limit, and -EBUSY where it would give the same memory a second copy on the
 * GPU host: pages that are pinned already, by any session of this machine, or
 * that only partly lie in this session's memory, or lie in another's.
 */
struct tnr_registration {
	/* In: the application may have mapped the range read-only. */
	bool read_only;
	/* In: a shared file whose name starts so may be pinned many times. */
	const char *shareable;

	enum tnr_registration_kind kind;
	struct tnr_memory *memory;
	/* KNOWN: where the range starts in @memory. */
	uint64_t first_page;
	/* REMAPPED, BORROWED: false promises that all of it is zero. */
	bool has_content;
};

/* Something that only the calling thread can do. */
struct tnr_caller_op {
	enum tnr_caller_op_kind kind;
	uint64_t address;
	uint64_t size;
	void *data;
	int fd;
	struct tnr_file_name file;
	struct tnr_registration registration;
};

struct tnr_write {
	uint64_t address;
	const void *data;
	size_t size;
};

/*
 * An open or an ioctl, for which an application thread waits. The port
 * allocates it and keeps it until finish(), also if that thread is killed: it
 * then fails the caller ops with -EINTR, and releases a file that was opened.
 */
struct tnr_call {
	/* For an open, the core sets the ticket before it finishes. */
	struct tnr_file_name file;
	uint32_t request;
	/* Tells the calling thread from the others of its process. */
	uint32_t thread;
	uint64_t argument;
	/* Optional: the first bytes at @argument, valid until the core returns. */
	const void *head;
	size_t head_size;

	struct tnr_caller_op caller_op;
	/* The core's. */
	void *owner;
};

/*
 * Some bytes of a large copy, which go to gpud's copy of pinned memory, or come
 * from it, and pass ours by. The GPU must not be using them.
 */
struct tnr_slice {
	enum {
		/* Takes @buffer, which has @size bytes after the headroom. */
		TNR_SLICE_SEND,
		/* Asks for @size bytes, and remembers @target for them. */
		TNR_SLICE_ASK,
		/* Sets @target and @bytes, in @buffer, to the oldest answer. */
		TNR_SLICE_TAKE,
	} op;
	/* A multiple of 8. */
	uint64_t offset;
	size_t size;
	void *target;
	/* The core may swap it for another, which is then empty. */
	struct tnr_buffer buffer;
	struct tnr_reader bytes;
	/* -EAGAIN: use the memory itself, for now. -EIO: it has ended. */
	void (*done)(struct tnr_slice *slice, int error);
};

#define TNR_SLICE_HEADROOM 24

struct tnr_port;

struct tnr_port_ops {
	/* Has call->caller_op done, and later calls tnr_session_resume(). */
	void (*caller_op)(struct tnr_port *port, struct tnr_call *call);
	/*
	 * Has the calling thread make @writes, which the port must copy, and
	 * return @result (0 or a negative errno), or -EFAULT if a write failed.
	 */
	void (*finish)(struct tnr_port *port, struct tnr_call *call, int result,
		       const struct tnr_write *writes, unsigned int count);

	/* Returns NULL if there is no room. */
	struct tnr_memory *(*memory_create)(struct tnr_port *port,
					    uint64_t pages);
	/* Whatever the application still maps of it, unless pinned, is LOST. */
	void (*memory_destroy)(struct tnr_port *port,
			       struct tnr_memory *memory);
	/*
	 * Lets the application map these pages through @file, at offset 0, as
	 * often as it likes. Without this, mmap() of any node but UVM fails
	 * with EINVAL. Returns 0 or a negative errno.
	 */
	int (*arm)(struct tnr_port *port, uint64_t file,
		   struct tnr_memory *memory, uint64_t first, uint64_t count,
		   bool writable);
	/*
	 * Sets the access to pages, and wakes the threads that wait for them:
	 * one that still lacks its access faults again. On return no CPU has
	 * more than @access. Returns true if I/O that began earlier may still
	 * write to one of the pages, or with NONE, read one.
	 */
	bool (*protect)(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t first, uint64_t count, enum tnr_access access);
	/* Makes all of @transfers at one instant, as the application sees it. */
	void (*transfer)(struct tnr_port *port,
			 const struct tnr_transfer *transfers, size_t count);
	/*
	 * Makes BORROWED memory the application's own again, with the content
	 * that the view has, or that the application stores meanwhile. Threads
	 * that wait for it go on. The view stays readable until memory_destroy().
	 */
	void (*give_back)(struct tnr_port *port, struct tnr_memory *memory);
	/*
	 * Says what to do with @memory when the session fails, or the
	 * forwarder dies: store the TNR_LOSS_WRITE_SIZE bytes of @loss_write at
	 * @offset, unless that is NULL, and give access WRITE to all of it
	 * instead of LOST. A later loss write for the same offset replaces the
	 * earlier.
	 */
	void (*on_loss)(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t offset, const void *loss_write);

	/* Makes one poll() of @file report POLLIN | POLLPRI. */
	void (*raise_event)(struct tnr_port *port, uint64_t file);
	/*
	 * The GPU is lost. Stores the loss writes, and makes all other memory
	 * LOST. From now on ioctls fail with EIO and poll() reports POLLHUP.
	 */
	void (*fail)(struct tnr_port *port);

	/*
	 * Optional. Starts a process that calls tnr_companion_main() on one end
	 * of a socket pair, and returns the other end, or -1.
	 */
	int (*start_companion)(struct tnr_port *port);
	/* Optional. After parking, tnr_session_machine() may be another. */
	void (*arrived)(struct tnr_port *port);
	/*
	 * Optional. From now on another process may read this one's last stores,
	 * which only tnr_session_destroy() is sure to send.
	 */
	void (*joined)(struct tnr_port *port);

	/*
	 * Optional, for requests that arrive through memory. poll() runs in
	 * each turn of the loop, and returns whether it delivered any. Between
	 * set_asleep(true) and set_asleep(false) a request must also complete
	 * an operation on the loop; poll() runs once more before the sleep.
	 */
	bool (*poll)(struct tnr_port *port);
	void (*set_asleep)(struct tnr_port *port, bool asleep);

	/*
	 * Optional. While tracing() is true, trace() gets one line of text for
	 * each ioctl that ends: what it was, its result, and how long it took.
	 */
	bool (*tracing)(struct tnr_port *port);
	void (*trace)(struct tnr_port *port, const char *line);
};

struct tnr_port {
	const struct tnr_port_ops *ops;
};

/* ---- What a port calls ---- */

struct tnr_session_options {
	/* HOST, HOST:PORT or [ADDRESS]:PORT. */
	const char *server;
	/* NULL for plain TCP. */
	const char *key_file;
	/* The application's pid in its own pid namespace, and that one's inode. */
	uint32_t pid;
	uint64_t pid_namespace;
};

/*
 * Connects to gpud, which takes at most 10 seconds. Returns 0, or logs the
 * reason and returns a negative errno. A session with pid 0 takes no calls,
 * uses only the op fail(), and serves to watch over a server.
 */
int tnr_session_create(struct tnr_session **session, struct tnr_loop *loop,
		       struct tnr_port *port,
		       const struct tnr_session_options *options);
const struct tnr_machine *tnr_session_machine(struct tnr_session *session);

struct tnr_stats {
	uint64_t bytes_sent, bytes_received;
	/* The application waited a round trip for each of these. */
	uint64_t calls, fetch_waits;
	uint64_t faults, wakeups, batches_out, batches_in, submits, hides;
	/* Pauses that were long enough for the doorbells to be trapped. */
	uint64_t rests;
	/* Calls that were made ahead: rightly, and in vain. */
	uint64_t foreseen, retracted;
};

struct tnr_stats tnr_session_stats(const struct tnr_session *session);

/*
 * Serves until tnr_session_stop(), and returns 0; or until the GPU is lost,
 * calls fail(), and returns a negative errno. It rides out outages of the link.
 */
int tnr_session_run(struct tnr_session *session);
void tnr_session_stop(struct tnr_session *session);

/*
 * Finishes each call with -EIO, also one whose caller op is under way, and
 * calls memory_destroy() for each memory. Unless the session has failed, it
 * waits a few seconds at most for gpud to free what the process had.
 */
void tnr_session_destroy(struct tnr_session *session);

void tnr_session_open(struct tnr_session *session, struct tnr_call *call);
void tnr_session_ioctl(struct tnr_session *session, struct tnr_call *call);
/* The caller op of @call has ended with @error: 0 or a negative errno. */
void tnr_session_resume(struct tnr_session *session, struct tnr_call *call,
			int error);
/* The last descriptor of a file that this session has heard of is closed. */
void tnr_session_release(struct tnr_session *session, uint64_t file);

/*
 * The application has mapped the UVM file @file at @address, and the port has
 * put new @memory there. mmap() does not wait for the GPU host.
 */
void tnr_session_mapped(struct tnr_session *session,
			const struct tnr_file_name *file,
			struct tnr_memory *memory, uint64_t address);
/* No mapping and no armed file is left of @memory. It cannot be armed again. */
void tnr_session_unmapped(struct tnr_session *session,
			  struct tnr_memory *memory);
/* One at a time for each @memory. It may be done before this returns. */
void tnr_session_slice(struct tnr_session *session, struct tnr_memory *memory,
		       struct tnr_slice *slice);
/* A thread waits for access. The report may be out of date, or repeated. */
void tnr_session_fault(struct tnr_session *session, struct tnr_memory *memory,
		       uint64_t page, bool write);

#endif
