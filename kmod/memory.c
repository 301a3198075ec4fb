// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A memory's life, and its pages. */
#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/sched/mm.h>

#include "access.h"
#include "loan.h"
#include "loss_write.h"
#include "memory.h"
#include "pin.h"
#include "remap.h"

struct page *tnr_memory_page(struct tnr_memory *memory, unsigned long index,
			     gfp_t gfp)
{
	struct page *page = xa_load(&memory->pages, index), *other;
	struct mem_cgroup *own;

	if (page)
		return page;

	own = tnr_set_active_memcg(gfp & __GFP_NOFAIL ? NULL :
							memory->session->memcg);
	page = alloc_page(GFP_HIGHUSER | __GFP_ZERO | __GFP_ACCOUNT | gfp);
	if (!page)
		goto restore_memcg;

	tnr_page_make_mappable(page);
	/* A shared futex is known by these two. */
	page->mapping = memory->file->f_mapping;
	tnr_page_set_index(page, index);
	other = xa_cmpxchg(&memory->pages, index, NULL, page, GFP_KERNEL | gfp);
	if (other) {
		page->mapping = NULL;
		tnr_page_put_mappable(page);
		page = xa_is_err(other) ? NULL : other;
	}
restore_memcg:
	tnr_set_active_memcg(own);
	return page;
}

void tnr_memory_drop_pages(struct tnr_memory *memory)
{
	unsigned long index;
	struct page *page;

	xa_for_each(&memory->pages, index, page) {
		/* I/O may still hold the page, and dirties it under this lock. */
		lock_page(page);
		page->mapping = NULL;
		unlock_page(page);
		tnr_page_put_mappable(page);
		cond_resched();
	}
	xa_destroy(&memory->pages);
}

static void session_refund(struct tnr_session *session, unsigned long count)
{
	atomic_dec(&session->memory_count);
	atomic_long_sub(count, &session->page_count);
}

static void quota_return(struct tnr_session *session, unsigned long count,
			 bool pinned)
{
	session_refund(session, count);
	tnr_account_refund(session->account, count, pinned);
}

static bool quota_take(struct tnr_session *session, unsigned long count,
		       bool pinned)
{
	int memories = atomic_inc_return(&session->memory_count);
	long pages = atomic_long_add_return(count, &session->page_count);

	if (memories <= TNR_NL_MAX_MEMORIES && pages <= TNR_NL_MAX_PAGES &&
	    tnr_account_charge(session->account, count, pinned))
		return true;
	session_refund(session, count);
	return false;
}

static int memory_release(struct inode *shared, struct file *file)
{
	struct tnr_memory *memory = file->private_data;
	bool pinned;

	if (!memory)
		return 0;

	pinned = tnr_pin_is_whole(memory->pin);
	tnr_loan_free(memory->loan);
	tnr_loss_writes_free(memory);
	tnr_pin_free(memory->pin);
	tnr_memory_drop_pages(memory);
	tnr_access_exit(memory);
	iput(file->f_mapping->host);
	quota_return(memory->session, memory->count, pinned);
	tnr_session_put(memory->session);
	kfree(memory);
	return 0;
}

static const struct file_operations memory_operations = {
	.owner = THIS_MODULE,
	.release = memory_release,
	.mmap = tnr_remap_mmap,
};

/* With an address space of its own, so that a zap hits nobody else. */
static struct file *memory_file_new(struct tnr_memory *memory)
{
	struct inode *inode;
	struct file *file;

	file = anon_inode_getfile("[" KBUILD_MODNAME "]", &memory_operations,
				  NULL, O_RDWR);
	if (IS_ERR(file))
		return NULL;
	inode = alloc_anon_inode(file_inode(file)->i_sb);
	if (IS_ERR(inode)) {
		fput(file);
		return NULL;
	}
	file->f_mapping = inode->i_mapping;
	file->private_data = memory;
	return file;
}

static struct tnr_memory *memory_new(struct tnr_session *session, u64 count,
				     bool pinned)
{
	struct tnr_memory *memory;

	if (count > TNR_NL_MAX_PAGES || !quota_take(session, count, pinned))
		return NULL;
	memory = kzalloc(sizeof(*memory), GFP_KERNEL_ACCOUNT);
	if (!memory)
		goto return_quota;

	memory->session = session;
	memory->count = count;
	xa_init_flags(&memory->pages, XA_FLAGS_ACCOUNT);
	xa_init(&memory->loss_writes);
	mutex_init(&memory->lock);
	if (tnr_access_init(memory))
		goto free_memory;
	memory->file = memory_file_new(memory);
	if (!memory->file)
		goto exit_access;
	tnr_session_get(session);
	return memory;

exit_access:
	tnr_access_exit(memory);
free_memory:
	kfree(memory);
return_quota:
	quota_return(session, count, pinned);
	return NULL;
}

static int table_add(struct tnr_session *session, struct tnr_memory *memory)
{
	int error = -EIO;

	mutex_lock(&session->lock);
	memory->id = ++session->last_memory;
	if (!session->failed)
		error = xa_insert(&session->memories, memory->id, memory,
				  GFP_KERNEL);
	if (!error)
		tnr_memory_get(memory);
	mutex_unlock(&session->lock);
	return error;
}

struct tnr_memory *tnr_memory_create(struct tnr_session *session, u64 count,
				     struct tnr_pin *pin)
{
	struct mem_cgroup *own = tnr_set_active_memcg(session->memcg);
	struct tnr_memory *memory =
		memory_new(session, count, tnr_pin_is_whole(pin));
	int error;

	tnr_set_active_memcg(own);
	if (!memory) {
		tnr_pin_free(pin);
		return ERR_PTR(-ENOMEM);
	}

	memory->pin = pin;
	error = table_add(session, memory);
	if (error) {
		tnr_memory_put(memory);
		return ERR_PTR(error);
	}
	return memory;
}

struct tnr_memory *tnr_memory_find(struct tnr_session *session, u64 id)
{
	struct tnr_memory *memory;

	mutex_lock(&session->lock);
	memory = xa_load(&session->memories, id);
	if (memory)
		tnr_memory_get(memory);
	mutex_unlock(&session->lock);
	return memory;
}

/* Returns whether the caller has to leave the session, once it has unlocked. */
static bool retire(struct tnr_memory *memory)
{
	bool held_session = memory->holds_session;

	lockdep_assert_held(&memory->lock);

	memory->retired = true;
	memory->holds_session = false;
	return held_session;
}

void tnr_memory_destroy(struct tnr_memory *memory)
{
	struct tnr_session *session = memory->session;
	bool found, leave;

	mutex_lock(&session->lock);
	found = xa_erase(&session->memories, memory->id);
	mutex_unlock(&session->lock);
	if (!found)
		return;

	tnr_pin_disown(memory->pin);
	tnr_access_set_final(memory, TNR_NL_ACCESS_LOST);
	mutex_lock(&memory->lock);
	leave = retire(memory);
	mutex_unlock(&memory->lock);
	if (leave)
		tnr_session_leave(session);
	tnr_memory_put(memory);
}

void tnr_memories_destroy(struct tnr_session *session)
{
	struct tnr_memory *memory;
	unsigned long id;
	void *entry;

	/* A remapping that fails may destroy an entry meanwhile. */
	xa_for_each(&session->memories, id, entry) {
		memory = tnr_memory_find(session, id);
		if (memory) {
			tnr_memory_destroy(memory);
			tnr_memory_put(memory);
		}
	}
}

void tnr_memories_disown_pins(struct tnr_session *session)
{
	struct tnr_memory *memory;
	unsigned long id;

	mutex_lock(&session->lock);
	xa_for_each(&session->memories, id, memory)
		tnr_pin_disown(memory->pin);
	mutex_unlock(&session->lock);
}

int tnr_memory_use(struct tnr_memory *memory)
{
	int error = -ENOENT;

	mutex_lock(&memory->lock);
	if (!memory->retired && !memory->holds_session)
		memory->holds_session = tnr_session_hold(memory->session);
	if (memory->holds_session) {
		memory->users++;
		error = 0;
	}
	mutex_unlock(&memory->lock);
	return error;
}

void tnr_memory_use_again(struct tnr_memory *memory)
{
	mutex_lock(&memory->lock);
	memory->users++;
	mutex_unlock(&memory->lock);
}

void tnr_memory_unuse(struct tnr_memory *memory)
{
	struct sk_buff *message;
	bool leave;

	mutex_lock(&memory->lock);
	leave = !--memory->users && retire(memory);
	mutex_unlock(&memory->lock);
	if (!leave)
		return;

	if (!memory->loan) {
		message = tnr_message_new(TNR_NL_MSG_UNMAPPED);
		tnr_message_put_u64(message, TNR_NL_A_MEMORY, memory->id);
		tnr_outbox_post(&memory->session->outbox, message);
	}
	tnr_session_leave(memory->session);
}
