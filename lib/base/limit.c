// SPDX-License-Identifier: MIT
#include "lib/base/limit.h"
#include "lib/base/log.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/resource.h>

static bool is_news(atomic_flag *told, int resource, struct rlimit *limit)
{
	return !getrlimit(resource, limit) &&
	       limit->rlim_cur != RLIM_INFINITY &&
	       !atomic_flag_test_and_set(told);
}

int tnr_limit_explain(int error)
{
	static atomic_flag told_files, told_size;
	struct rlimit limit;

	if (error == EMFILE && is_news(&told_files, RLIMIT_NOFILE, &limit))
		tnr_log("this process may have only %lu files open: raise 'ulimit -n'",
			limit.rlim_cur);
	if (error == EFBIG && is_news(&told_size, RLIMIT_FSIZE, &limit))
		tnr_log("no file of this process, and so no memory that it shares with the GPU, may exceed %lu bytes: raise 'ulimit -f'",
			limit.rlim_cur);
	return error;
}
