/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef TNR_NODE_H
#define TNR_NODE_H

#include <linux/fs.h>

int tnr_nodes_init(void);
void tnr_nodes_exit(void);

int tnr_nodes_publish(const u8 *minors, unsigned int count);
/* Removes the nodes that the last of those did not name. */
void tnr_nodes_trim(void);
void tnr_nodes_withdraw(void);

/* Returns the node that @inode names, or -ENXIO unless it is published. */
int tnr_node_of(const struct inode *inode);

#endif
