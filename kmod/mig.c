// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * /dev/nvidia-caps. NVIDIA's libraries use a MIG instance only if they can open
 * the node that its file in /proc names. They do nothing else with it but pass
 * the descriptor in a call, where gpud puts its own.
 */
#include <linux/device.h>
#include <linux/fs.h>
#include <linux/module.h>

#include "mig.h"

#define NAME "nvidia-caps"
#define FOLDER "capabilities/gpu"
#define MINORS 8192

static int major;
static DECLARE_BITMAP(published, MINORS);

static const struct file_operations no_operations = { .owner = THIS_MODULE };

static char *node_path(tnr_devnode_const struct device *device, umode_t *mode)
{
	if (mode)
		*mode = 0444;
	return kasprintf(GFP_KERNEL, NAME "/%s", dev_name(device));
}

static struct class node_class = {
	.name = KBUILD_MODNAME "_mig",
	.devnode = node_path,
};

int tnr_mig_publish(const char *path, const void *text, size_t size)
{
	struct device *device;
	char start[32] = "";
	unsigned int minor;

	if (!str_has_prefix(path, FOLDER))
		return 0;
	memcpy(start, text, min(size, sizeof(start) - 1));
	if (sscanf(start, "DeviceFileMinor: %u", &minor) != 1 ||
	    minor >= MINORS)
		return -EINVAL;
	if (test_bit(minor, published))
		return 0;

	device = device_create(&node_class, NULL, MKDEV(major, minor), NULL,
			       "nvidia-cap%u", minor);
	if (IS_ERR(device))
		return PTR_ERR(device);
	set_bit(minor, published);
	return 0;
}

void tnr_mig_withdraw(void)
{
	unsigned int minor;

	for_each_set_bit(minor, published, MINORS)
		device_destroy(&node_class, MKDEV(major, minor));
	bitmap_zero(published, MINORS);
}

int __init tnr_mig_init(void)
{
	int error;

	major = __register_chrdev(0, 0, MINORS, NAME, &no_operations);
	if (major < 0)
		return major;
	error = class_register(&node_class);
	if (error)
		__unregister_chrdev(major, 0, MINORS, NAME);
	return error;
}

void tnr_mig_exit(void)
{
	class_unregister(&node_class);
	__unregister_chrdev(major, 0, MINORS, NAME);
}
