/* SPDX-License-Identifier: MIT */
/* What loader.c and its libraries export. */
#ifndef TNR_TESTS_ISOLATION_LIBRARY_H
#define TNR_TESTS_ISOLATION_LIBRARY_H

#include <stdbool.h>

#pragma GCC visibility push(default)

/* driver.c, which stands for libcuda. */
bool driver_is_remote(void);
bool driver_was_remote(void);
bool driver_looks_up_remote(void);
bool driver_uses_own_name(void);
bool driver_uses_heap(void);

/* plugin.c, which needs the driver or else loads it. */
bool plugin_loads_remote(void);

/* The program has this name too, and says false. */
bool is_driver(void);

#pragma GCC visibility pop

#endif
