// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * An open NVIDIA device file. It belongs to the session that opened it, and to
 * that of each other process that has used it, until it is released.
 */
#include <linux/file.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "call.h"
#include "file.h"
#include "mapping.h"
#include "node.h"

struct tnr_file {
	/* The open file's, and that of an arming in progress. */
	struct kref references;
	struct tnr_file_name name;
	wait_queue_head_t pollers;
	atomic_t has_event;

	/* Guards the rest. */
	struct mutex lock;
	/* The opener's comes first. Empty once the file is released. */
	struct list_head members;
	/* Unless its memory is NULL, the file refers to that and uses it. */
	struct tnr_window armed;
};

/* One session of a file. It is a user of the session, and in its table. */
struct member {
	struct list_head link;
	struct tnr_session *session;
};

static atomic64_t last_id;

void tnr_file_name_put(struct sk_buff *message,
		       const struct tnr_file_name *name)
{
	tnr_message_put_u64(message, TNR_NL_A_FILE, name->id);
	nla_put_u32(message, TNR_NL_A_NODE, name->node);
	nla_put(message, TNR_NL_A_TICKET, sizeof(name->ticket), name->ticket);
}

void tnr_file_report_release(struct tnr_session *session, u64 id)
{
	struct sk_buff *message = tnr_message_new(TNR_NL_MSG_RELEASE);

	tnr_message_put_u64(message, TNR_NL_A_FILE, id);
	tnr_outbox_post(&session->outbox, message);
}

static void file_free(struct kref *references)
{
	kfree(container_of(references, struct tnr_file, references));
}

static struct tnr_session *opener(struct tnr_file *file)
{
	return list_first_entry(&file->members, struct member, link)->session;
}

/* Returns the file's session for the current process, or NULL. */
static struct tnr_session *own_session(struct tnr_file *file)
{
	struct member *member;

	lockdep_assert_held(&file->lock);

	list_for_each_entry(member, &file->members, link) {
		if (member->session->mm == current->mm)
			return member->session;
	}
	return NULL;
}

static int table_add(struct tnr_session *session, struct tnr_file *file)
{
	int error;

	mutex_lock(&session->lock);
	if (session->failed)
		error = -EIO;
	else if (session->file_count == TNR_NL_MAX_FILES)
		error = -EMFILE;
	else
		error = xa_insert(&session->files, file->name.id, file,
				  GFP_KERNEL);
	if (!error)
		session->file_count++;
	mutex_unlock(&session->lock);
	return error;
}

static void table_remove(struct tnr_session *session, struct tnr_file *file)
{
	mutex_lock(&session->lock);
	xa_erase(&session->files, file->name.id);
	session->file_count--;
	mutex_unlock(&session->lock);
}

static struct tnr_session *member_add(struct tnr_file *file)
{
	struct tnr_session *session;
	struct member *member;
	int error;

	member = kmalloc(sizeof(*member), GFP_KERNEL_ACCOUNT);
	if (!member)
		return ERR_PTR(-ENOMEM);
	session = tnr_session_enter();
	error = PTR_ERR_OR_ZERO(session);
	if (error)
		goto free_member;
	error = table_add(session, file);
	if (error)
		goto leave_session;

	member->session = session;
	list_add_tail(&member->link, &file->members);
	return session;

leave_session:
	tnr_session_leave(session);
free_member:
	kfree(member);
	return ERR_PTR(error);
}

/* Returns the current process's session, which lasts as long as the file. */
static struct tnr_session *file_join(struct tnr_file *file)
{
	struct tnr_session *session;

	mutex_lock(&file->lock);
	session = own_session(file);
	if (!session && !list_empty(&file->members) &&
	    tnr_session_has_failed(opener(file)))
		session = ERR_PTR(-EIO);
	if (!session)
		session = member_add(file);
	mutex_unlock(&file->lock);
	return session;
}

static void file_close(struct tnr_file *file, bool was_opened)
{
	struct member *member, *next;

	mutex_lock(&file->lock);
	list_for_each_entry_safe(member, next, &file->members, link) {
		table_remove(member->session, file);
		if (was_opened)
			tnr_file_report_release(member->session, file->name.id);
		tnr_session_leave(member->session);
		list_del(&member->link);
		kfree(member);
	}
	if (file->armed.memory) {
		tnr_memory_unuse(file->armed.memory);
		tnr_memory_put(file->armed.memory);
	}
	mutex_unlock(&file->lock);
	kref_put(&file->references, file_free);
}

static int file_open(struct inode *inode, struct file *filp)
{
	int error, node = tnr_node_of(inode);
	struct tnr_session *session;
	struct tnr_file *file;

	if (node < 0)
		return node;
	file = kzalloc(sizeof(*file), GFP_KERNEL_ACCOUNT);
	if (!file)
		return -ENOMEM;

	kref_init(&file->references);
	file->name.id = atomic64_inc_return(&last_id);
	file->name.node = node;
	init_waitqueue_head(&file->pollers);
	mutex_init(&file->lock);
	INIT_LIST_HEAD(&file->members);

	session = file_join(file);
	error = PTR_ERR_OR_ZERO(session);
	if (!error)
		error = tnr_mapping_limit_addresses(current->mm);
	if (!error)
		error = tnr_call_open(session, &file->name);
	if (error) {
		file_close(file, false);
		return error;
	}
	filp->private_data = file;
	return 0;
}

static int file_release(struct inode *inode, struct file *filp)
{
	file_close(filp->private_data, true);
	return 0;
}

static long file_ioctl(struct file *filp, unsigned int request,
		       unsigned long argument)
{
	struct tnr_file *file = filp->private_data;
	struct tnr_session *session = file_join(file);

	if (IS_ERR(session))
		return PTR_ERR(session);
	return tnr_call_ioctl(session, &file->name, request, argument);
}

static int map_managed(struct tnr_file *file, struct vm_area_struct *vma)
{
	const vm_flags_t needed = VM_SHARED | VM_READ | VM_WRITE;
	struct tnr_session *session = own_session(file);
	struct tnr_window window = { .count = vma_pages(vma),
				     .writable = true };
	struct sk_buff *message;
	int error;

	/* As NVIDIA's: a process can map only a file that it has set up. */
	if (!session)
		return -EOPNOTSUPP;
	if ((vma->vm_flags & needed) != needed ||
	    vma->vm_pgoff != vma->vm_start >> PAGE_SHIFT)
		return -EINVAL;

	window.memory = tnr_memory_create(session, window.count, NULL);
	if (IS_ERR(window.memory))
		return PTR_ERR(window.memory);
	window.memory->is_managed = true;
	error = tnr_memory_use(window.memory);
	if (error)
		goto put_memory;

	tnr_mapping_attach(vma, &window);
	vm_flags_set(vma, VM_DONTCOPY);

	message = tnr_message_new(TNR_NL_MSG_MAPPED);
	tnr_file_name_put(message, &file->name);
	tnr_message_put_u64(message, TNR_NL_A_MEMORY, window.memory->id);
	tnr_message_put_u64(message, TNR_NL_A_ADDRESS, vma->vm_start);
	tnr_message_put_u64(message, TNR_NL_A_SIZE, window.count << PAGE_SHIFT);
	tnr_outbox_post(&session->outbox, message);

	tnr_memory_unuse(window.memory);
put_memory:
	tnr_memory_put(window.memory);
	return error;
}

static int map_armed(struct tnr_file *file, struct vm_area_struct *vma)
{
	if (!file->armed.memory || !(vma->vm_flags & VM_MAYSHARE) ||
	    vma->vm_pgoff || vma_pages(vma) > file->armed.count)
		return -EINVAL;

	tnr_mapping_attach(vma, &file->armed);
	return 0;
}

static int file_mmap(struct file *filp, struct vm_area_struct *vma)
{
	struct tnr_file *file = filp->private_data;
	int error;

	mutex_lock(&file->lock);
	if (file->name.node == TNR_NL_NODE_UVM)
		error = map_managed(file, vma);
	else
		error = map_armed(file, vma);
	mutex_unlock(&file->lock);
	return error;
}

/* As in NVIDIA's driver, the poll that reports an event consumes it. */
static __poll_t file_poll(struct file *filp, poll_table *table)
{
	struct tnr_file *file = filp->private_data;
	bool failed;

	/* The wait queue's lock orders what follows against either waker. */
	poll_wait(filp, &file->pollers, table);

	mutex_lock(&file->lock);
	failed = tnr_session_has_failed(own_session(file) ?: opener(file));
	mutex_unlock(&file->lock);
	if (failed)
		return EPOLLHUP;
	return atomic_xchg(&file->has_event, 0) ? EPOLLIN | EPOLLPRI : 0;
}

const struct file_operations tnr_file_operations = {
	.owner = THIS_MODULE,
	.open = file_open,
	.release = file_release,
	.unlocked_ioctl = file_ioctl,
	.mmap = file_mmap,
	.poll = file_poll,
};

int tnr_file_introduce(struct tnr_session *session, struct file *filp,
		       struct sk_buff *message)
{
	struct tnr_file *file = filp->private_data;
	struct tnr_session *joined;

	if (filp->f_op != &tnr_file_operations)
		return -EBADF;
	joined = file_join(file);
	if (IS_ERR(joined))
		return PTR_ERR(joined);
	/* The process has had an earlier session, which failed. */
	if (joined != session)
		return -EIO;

	tnr_file_name_put(message, &file->name);
	return 0;
}

static struct tnr_file *file_find(struct tnr_session *session, u64 id)
{
	struct tnr_file *file;

	mutex_lock(&session->lock);
	file = xa_load(&session->files, id);
	if (file)
		kref_get(&file->references);
	mutex_unlock(&session->lock);
	return file;
}

int tnr_file_arm(struct tnr_session *session, u64 id,
		 const struct tnr_window *window)
{
	struct tnr_file *file = file_find(session, id);
	int error;

	if (!file)
		return -ENOENT;

	mutex_lock(&file->lock);
	if (list_empty(&file->members))
		error = -ENOENT;
	else if (file->armed.memory)
		error = -EBUSY;
	else
		error = tnr_memory_use(window->memory);
	if (!error) {
		tnr_memory_get(window->memory);
		file->armed = *window;
	}
	mutex_unlock(&file->lock);
	kref_put(&file->references, file_free);
	return error;
}

void tnr_file_raise_event(struct tnr_session *session, u64 id)
{
	struct tnr_file *file = file_find(session, id);

	if (!file)
		return;
	atomic_set(&file->has_event, 1);
	wake_up_all(&file->pollers);
	kref_put(&file->references, file_free);
}

void tnr_files_hang_up(struct tnr_session *session)
{
	struct tnr_file *file;
	unsigned long id;

	lockdep_assert_held(&session->lock);

	xa_for_each(&session->files, id, file)
		wake_up_all(&file->pollers);
}
