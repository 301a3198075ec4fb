// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The control node. An open file of it is the forwarder's hold on the module or
 * on one session, and its ioctls manage that session's memory.
 */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "access.h"
#include "control.h"
#include "file.h"
#include "forwarder.h"
#include "give_back.h"
#include "loss_write.h"
#include "transfer.h"
#include "view.h"

struct control {
	/* Stored with release, so that it vouches for the session. */
	enum tnr_role role;
	struct tnr_session *session;
};

/* Every ioctl's argument. Those that act on a memory start with its number. */
union argument {
	u64 memory;
	struct tnr_nl_create create;
	struct tnr_nl_arm arm;
	struct tnr_nl_protect protect;
	struct tnr_nl_on_loss on_loss;
	struct tnr_nl_transfers transfers;
};

/* Guards changes of role. */
static DEFINE_MUTEX(binding_lock);

static int control_open(struct inode *inode, struct file *file)
{
	struct control *control;

	/* A forwarder can read and write the memory of whoever calls it. */
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	control = kzalloc(sizeof(*control), GFP_KERNEL);
	if (!control)
		return -ENOMEM;

	control->role = TNR_ROLE_FRESH;
	file->private_data = control;
	return 0;
}

static int control_release(struct inode *inode, struct file *file)
{
	struct control *control = file->private_data;

	if (control->role == TNR_ROLE_SESSION) {
		tnr_session_close(control->session);
		tnr_forwarder_count_served(-1);
	} else if (control->role == TNR_ROLE_FORWARDER) {
		tnr_forwarder_detach();
	}
	kfree(control);
	return 0;
}

static int create(struct tnr_session *session, u64 pages, u64 __user *id)
{
	struct tnr_memory *memory;
	int error;

	if (!pages)
		return -EINVAL;
	memory = tnr_memory_create(session, pages, NULL);
	if (IS_ERR(memory))
		return PTR_ERR(memory);

	error = put_user(memory->id, id);
	if (error)
		tnr_memory_destroy(memory);
	tnr_memory_put(memory);
	return error;
}

static int destroy(struct tnr_memory *memory, const union argument *argument)
{
	tnr_memory_destroy(memory);
	return 0;
}

static int give_back(struct tnr_memory *memory, const union argument *argument)
{
	return tnr_give_back(memory);
}

static int arm(struct tnr_memory *memory, const union argument *argument)
{
	const struct tnr_nl_arm *arm = &argument->arm;
	const struct tnr_window window = {
		.memory = memory,
		.first = arm->first,
		.count = arm->count,
		.writable = arm->flags & TNR_NL_ARM_WRITABLE,
	};

	if (arm->flags & ~TNR_NL_ARM_WRITABLE || arm->reserved || memory->pin ||
	    !tnr_memory_covers(memory, arm->first, arm->count))
		return -EINVAL;
	return tnr_file_arm(memory->session, arm->file, &window);
}

static int protect(struct tnr_memory *memory, const union argument *argument)
{
	const struct tnr_nl_protect *protect = &argument->protect;

	if (protect->access > TNR_NL_ACCESS_LOST || protect->reserved ||
	    !tnr_memory_covers(memory, protect->first, protect->count))
		return -EINVAL;
	return tnr_access_set(memory, protect->first, protect->count,
			      protect->access);
}

static int set_on_loss(struct tnr_memory *memory,
		       const union argument *argument)
{
	const struct tnr_nl_on_loss *on_loss = &argument->on_loss;

	if (on_loss->flags & ~TNR_NL_ON_LOSS_STORE || on_loss->reserved)
		return -EINVAL;
	return tnr_loss_write_add(memory, on_loss->offset,
				  on_loss->flags ? on_loss->bytes : NULL);
}

static int with_memory(struct tnr_session *session,
		       int (*handler)(struct tnr_memory *,
				      const union argument *),
		       const union argument *argument)
{
	struct tnr_memory *memory = tnr_memory_find(session, argument->memory);
	int result;

	if (!memory)
		return -ENOENT;
	result = handler(memory, argument);
	tnr_memory_put(memory);
	return result;
}

static long control_ioctl(struct file *file, unsigned int request,
			  unsigned long address)
{
	struct tnr_session *session = tnr_control_session(file);
	union argument __user *user = (void __user *)address;
	union argument argument;

	if (!session || _IOC_SIZE(request) > sizeof(argument))
		return -ENOTTY;
	if (copy_from_user(&argument, user, _IOC_SIZE(request)))
		return -EFAULT;

	switch (request) {
	case TNR_NL_IOC_CREATE:
		return create(session, argument.create.pages,
			      &user->create.memory);
	case TNR_NL_IOC_DESTROY:
		return with_memory(session, destroy, &argument);
	case TNR_NL_IOC_ARM:
		return with_memory(session, arm, &argument);
	case TNR_NL_IOC_PROTECT:
		return with_memory(session, protect, &argument);
	case TNR_NL_IOC_ON_LOSS:
		return with_memory(session, set_on_loss, &argument);
	case TNR_NL_IOC_FAIL:
		tnr_session_fail(session);
		return 0;
	case TNR_NL_IOC_GIVE_BACK:
		return with_memory(session, give_back, &argument);
	case TNR_NL_IOC_TRANSFER:
		return tnr_transfer(session, &argument.transfers);
	default:
		return -ENOTTY;
	}
}

static int control_mmap(struct file *file, struct vm_area_struct *vma)
{
	struct tnr_session *session = tnr_control_session(file);

	return session ? tnr_view_attach(session, vma) : -EINVAL;
}

static const struct file_operations control_operations = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.unlocked_ioctl = control_ioctl,
	.mmap = control_mmap,
};

enum tnr_role tnr_control_role(struct file *file)
{
	const struct control *control = file->private_data;

	if (file->f_op != &control_operations)
		return 0;
	/* Pairs with the stores in tnr_control_attach() and _accept(). */
	return smp_load_acquire(&control->role);
}

struct tnr_session *tnr_control_session(struct file *file)
{
	const struct control *control = file->private_data;

	return tnr_control_role(file) == TNR_ROLE_SESSION ? control->session :
							    NULL;
}

int tnr_control_attach(struct file *file, struct sk_buff *command)
{
	struct control *control = file->private_data;
	int error = -EBADFD;

	mutex_lock(&binding_lock);
	if (control->role == TNR_ROLE_FRESH)
		error = tnr_forwarder_attach(command);
	if (!error)
		smp_store_release(&control->role, TNR_ROLE_FORWARDER);
	mutex_unlock(&binding_lock);
	return error;
}

int tnr_control_accept(struct file *file, struct sk_buff *command, u64 id)
{
	struct control *control = file->private_data;
	int error = -EBADFD;

	mutex_lock(&binding_lock);
	if (control->role == TNR_ROLE_FRESH) {
		control->session = tnr_session_take(id);
		error = control->session ? 0 : -ENOENT;
	}
	if (!error) {
		tnr_forwarder_count_served(1);
		tnr_outbox_connect(&control->session->outbox, command);
		smp_store_release(&control->role, TNR_ROLE_SESSION);
	}
	mutex_unlock(&binding_lock);
	return error;
}

static struct miscdevice control_node = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = TNR_NL_CONTROL_NAME,
	.fops = &control_operations,
	.mode = 0600,
};

int __init tnr_control_init(void)
{
	return misc_register(&control_node);
}

void tnr_control_exit(void)
{
	misc_deregister(&control_node);
	tnr_forwarder_exit();
}
