// SPDX-License-Identifier: GPL-2.0 OR MIT
/* NVIDIA's device numbers, and the nodes in /dev that the forwarder publishes. */
#include <linux/device.h>

#include "file.h"
#include "node.h"

/* NVIDIA's libraries check this number. UVM's they look up. */
#define NVIDIA_MAJOR 195
#define NODE_COUNT (TNR_NL_NODE_UVM + 1)

static int uvm_major;

/* Changed under forwarder_lock. */
static DECLARE_BITMAP(published, NODE_COUNT);
static DECLARE_BITMAP(wanted, NODE_COUNT);

static char *node_mode(tnr_devnode_const struct device *device, umode_t *mode)
{
	if (mode)
		*mode = 0666;
	return NULL;
}

static struct class node_class = {
	.name = KBUILD_MODNAME,
	.devnode = node_mode,
};

static dev_t node_number(unsigned int node)
{
	if (node == TNR_NL_NODE_UVM)
		return MKDEV(uvm_major, 0);
	return MKDEV(NVIDIA_MAJOR, node);
}

int tnr_node_of(const struct inode *inode)
{
	int node = imajor(inode) == uvm_major ? TNR_NL_NODE_UVM : iminor(inode);

	return test_bit(node, published) ? node : -ENXIO;
}

static int node_publish(unsigned int node)
{
	char name[sizeof("nvidia-uvm")];
	struct device *device;

	if (test_and_set_bit(node, wanted))
		return -EEXIST;
	/* Set first, so that a node works as soon as it can be seen. */
	if (test_and_set_bit(node, published))
		return 0;

	if (node == TNR_NL_NODE_UVM)
		strscpy(name, "nvidia-uvm", sizeof(name));
	else if (node == TNR_NL_NODE_CTL)
		strscpy(name, "nvidiactl", sizeof(name));
	else
		snprintf(name, sizeof(name), "nvidia%u", (u8)node);

	device = device_create(&node_class, NULL, node_number(node), NULL, "%s",
			       name);
	if (IS_ERR(device))
		clear_bit(node, published);
	return PTR_ERR_OR_ZERO(device);
}

int tnr_nodes_publish(const u8 *minors, unsigned int count)
{
	unsigned int i;
	int error = 0;

	bitmap_zero(wanted, NODE_COUNT);
	for (i = 0; i < count && !error; i++) {
		if (minors[i] > TNR_NL_NODE_LAST_GPU)
			error = -EINVAL;
		else
			error = node_publish(minors[i]);
	}
	error = error ?: node_publish(TNR_NL_NODE_UVM);
	return error ?: node_publish(TNR_NL_NODE_CTL);
}

void tnr_nodes_trim(void)
{
	unsigned int node;

	for_each_set_bit(node, published, NODE_COUNT) {
		if (test_bit(node, wanted))
			continue;
		clear_bit(node, published);
		device_destroy(&node_class, node_number(node));
	}
}

void tnr_nodes_withdraw(void)
{
	bitmap_zero(wanted, NODE_COUNT);
	tnr_nodes_trim();
}

static int register_nvidia(unsigned int first, unsigned int count,
			   const char *name)
{
	int error = __register_chrdev(NVIDIA_MAJOR, first, count, name,
				      &tnr_file_operations);

	if (error == -EBUSY)
		pr_err("major %d is taken: unload NVIDIA's own driver first, since this module stands in for it\n",
		       NVIDIA_MAJOR);
	return error;
}

int __init tnr_nodes_init(void)
{
	int error;

	error = register_nvidia(0, TNR_NL_NODE_CTL, "nvidia");
	if (error)
		return error;
	error = register_nvidia(TNR_NL_NODE_CTL, 1, "nvidiactl");
	if (error)
		goto unregister_gpus;
	uvm_major =
		__register_chrdev(0, 0, 1, "nvidia-uvm", &tnr_file_operations);
	if (uvm_major < 0) {
		error = uvm_major;
		goto unregister_ctl;
	}
	error = class_register(&node_class);
	if (error)
		goto unregister_uvm;
	return 0;

unregister_uvm:
	__unregister_chrdev(uvm_major, 0, 1, "nvidia-uvm");
unregister_ctl:
	__unregister_chrdev(NVIDIA_MAJOR, TNR_NL_NODE_CTL, 1, "nvidiactl");
unregister_gpus:
	__unregister_chrdev(NVIDIA_MAJOR, 0, TNR_NL_NODE_CTL, "nvidia");
	return error;
}

void tnr_nodes_exit(void)
{
	class_unregister(&node_class);
	__unregister_chrdev(uvm_major, 0, 1, "nvidia-uvm");
	__unregister_chrdev(NVIDIA_MAJOR, TNR_NL_NODE_CTL, 1, "nvidiactl");
	__unregister_chrdev(NVIDIA_MAJOR, 0, TNR_NL_NODE_CTL, "nvidia");
}
