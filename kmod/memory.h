/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_MEMORY_H
#define TNR_MEMORY_H

#include <linux/file.h>

#include "session.h"

struct tnr_loan;
struct tnr_pin;

/* One bit for each page in each. */
struct tnr_page_bits {
	/* The access that the forwarder has set. */
	unsigned long *readable, *writable, *lost;
	/* The application may have a page table entry for it. */
	unsigned long *mapped;
	/* It has had one, or a writable one, from which I/O may have taken it. */
	unsigned long *shown, *exposed;
	/* A fault has been reported, and not answered. */
	unsigned long *asked;
	/* It has been answered, and the thread has not come back for it yet. */
	unsigned long *owed;
};

struct tnr_memory {
	/*
	 * What the application's mappings map. References to the memory are
	 * references to this, so it is freed with no lock held.
	 */
	struct file *file;
	struct tnr_session *session;
	u64 id;
	unsigned long count;
	/* Its own pages, by index. None is removed unless it is given back. */
	struct xarray pages;
	/* The application's pages, if some or all are pinned in place. */
	struct tnr_pin *pin;
	/* Set if it is borrowed, before anybody maps it. */
	struct tnr_loan *loan;
	bool is_managed;
	wait_queue_head_t faulters;

	/* Guards the rest, and every page table entry of the application. */
	struct mutex lock;
	struct tnr_page_bits bits;
	ktime_t owed_until;
	/* The forwarder can no longer change the access. */
	bool access_is_final;
	/* The thread that is remapping it, until the forwarder knows of it. */
	struct task_struct *remapper;
	vm_flags_t remapped_flags;
	/* The thread that is removing entries. It also reads this unlocked. */
	struct task_struct *zapper;
	/* The forwarder's mappings. There is none once it is given back. */
	unsigned int views;
	bool given_back;
	/*
	 * Mappings, armed files and registrations. The first makes it a
	 * session's user.
	 */
	unsigned int users;
	bool holds_session;
	/* It has lost its last user or was destroyed, and gets no new one. */
	bool retired;

	/* Guarded by session->lock. */
	bool survives_loss;
	struct xarray loss_writes;
};

/* Pages that one mapping may cover. */
struct tnr_window {
	struct tnr_memory *memory;
	unsigned long first, count;
	bool writable;
};

/*
 * Each returns a reference. The session's table has another until the memory is
 * destroyed. Creating takes over @pin, which may be NULL, also if it fails.
 */
struct tnr_memory *tnr_memory_create(struct tnr_session *session, u64 count,
				     struct tnr_pin *pin);
struct tnr_memory *tnr_memory_find(struct tnr_session *session, u64 id);

static inline void tnr_memory_get(struct tnr_memory *memory)
{
	get_file(memory->file);
}

static inline void tnr_memory_put(struct tnr_memory *memory)
{
	fput(memory->file);
}

static inline bool tnr_memory_covers(const struct tnr_memory *memory, u64 first,
				     u64 count)
{
	return first <= memory->count && count <= memory->count - first;
}

void tnr_memory_destroy(struct tnr_memory *memory);
void tnr_memories_destroy(struct tnr_session *session);
void tnr_memories_disown_pins(struct tnr_session *session);

/* A user needs a reference too. Fails with -ENOENT if the memory is retired. */
int tnr_memory_use(struct tnr_memory *memory);
/* For a caller who knows of another user. */
void tnr_memory_use_again(struct tnr_memory *memory);
void tnr_memory_unuse(struct tnr_memory *memory);

/*
 * Returns the memory's own page, allocated with the extra flags @gfp if it is
 * new, or NULL. It stays valid until the memory is freed or given back. The
 * application pays for it, but with __GFP_NOFAIL the caller does: at its limit,
 * the application's cgroup would lose one process after another to the OOM killer.
 */
struct page *tnr_memory_page(struct tnr_memory *memory, unsigned long index,
			     gfp_t gfp);

/* Takes all its own pages from it. Page tables and I/O may still hold them. */
void tnr_memory_drop_pages(struct tnr_memory *memory);

/* For what the forwarder charges to an application. */
#define TNR_GFP_NO_OOM (__GFP_RETRY_MAYFAIL | __GFP_NOWARN)
/* For pages that nobody has asked for yet. */
#define TNR_GFP_AHEAD (__GFP_NORETRY | __GFP_NOWARN)
/* The most pages that one fault maps. */
#define TNR_FAULT_AROUND 256UL

#endif
