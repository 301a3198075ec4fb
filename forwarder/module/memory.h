/* SPDX-License-Identifier: MIT */
/* The module's memories, with the view of each. */
#ifndef TNR_MODULE_MEMORY_H
#define TNR_MODULE_MEMORY_H

#include "forwarder/module/process.h"

/*
 * Maps a memory that the module has made, for @registration unless that is
 * NULL. Or lets go of it, and returns NULL.
 */
struct tnr_memory *
tnr_module_memory_add(struct tnr_process *process, uint64_t id, uint64_t pages,
		      const struct tnr_registration *registration);

/* The port's ops. */
struct tnr_memory *tnr_module_memory_create(struct tnr_port *port,
					    uint64_t pages);
void tnr_module_memory_destroy(struct tnr_port *port,
			       struct tnr_memory *memory);
int tnr_module_arm(struct tnr_port *port, uint64_t file,
		   struct tnr_memory *memory, uint64_t first, uint64_t count,
		   bool writable);
bool tnr_module_protect(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t first, uint64_t count, enum tnr_access access);
void tnr_module_transfer(struct tnr_port *port,
			 const struct tnr_transfer *transfers, size_t count);
void tnr_module_give_back(struct tnr_port *port, struct tnr_memory *memory);
void tnr_module_on_loss(struct tnr_port *port, struct tnr_memory *memory,
			uint64_t offset, const void *loss_write);

#endif
