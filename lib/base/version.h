/* SPDX-License-Identifier: MIT */
/* The release. dkms.conf, debian/changelog and Chart.yaml name it too. */
#ifndef TNR_VERSION_H
#define TNR_VERSION_H

#define TNR_VERSION "0.2.0"

#endif
