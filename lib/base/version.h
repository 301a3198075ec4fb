/* SPDX-License-Identifier: MIT */
/* The release. dkms/dkms.conf and debian/changelog name it too. */
#ifndef TNR_VERSION_H
#define TNR_VERSION_H

#define TNR_VERSION "0.1.0"

#endif
