// SPDX-License-Identifier: MIT
#include "gpud/driver/instances.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>

bool tnr_instances_find(struct tnr_instances *found, const char *folder)
{
	char pattern[PATH_MAX], text[128];
	glob_t paths = { 0 };
	size_t i;
	bool complete;

	snprintf(pattern, sizeof(pattern),
		 "%s/capabilities/gpu*/mig/gi*/{,ci*/}access", folder);
	glob(pattern, GLOB_BRACE, NULL, &paths);

	found->count = 0;
	for (i = 0; i < paths.gl_pathc && found->count < ARRAY_SIZE(found->all);
	     i++) {
		struct tnr_found_instance *one = &found->all[found->count];
		const char *path = paths.gl_pathv[i];

		if (!tnr_mig_parse_path(path + strlen(folder) + 1,
					&one->instance) ||
		    tnr_read_file(path, text, sizeof(text)) < 0)
			continue;
		one->minor = tnr_mig_parse_minor(text, strlen(text));
		found->count += one->minor != TNR_NO_MINOR;
	}
	complete = i == paths.gl_pathc;
	globfree(&paths);
	return complete;
}
