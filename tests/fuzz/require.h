/* SPDX-License-Identifier: MIT */
/* An assertion that is heard although standard error, the log, is closed. */
#ifndef FUZZ_REQUIRE_H
#define FUZZ_REQUIRE_H

#include <sanitizer/common_interface_defs.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                 \
	((condition) ?                                                     \
		 (void)0 :                                                 \
		 (__sanitizer_report_error_summary("untrue: " #condition), \
		  abort()))

#endif
