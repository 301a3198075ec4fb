/* SPDX-License-Identifier: MIT */
/* The folders of ours that the application is listing. */
#ifndef TNR_PRELOAD_FOLDER_H
#define TNR_PRELOAD_FOLDER_H

#include "forwarder/preload/tree.h"

/* Sets @folder, and returns whether @fd is the stand-in for one. */
bool tnr_folder_identify(int fd, struct tnr_entry *folder);

#endif
