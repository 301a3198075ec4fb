/* SPDX-License-Identifier: MIT */
/* For the commands that make their text from their JSON. */
#ifndef TNR_CLI_JSON_H
#define TNR_CLI_JSON_H

#include <jansson.h>

static inline const char *tnr_json_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline long long tnr_json_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

static inline void tnr_json_print(const json_t *all)
{
	json_dumpf(all, stdout, JSON_INDENT(2));
	putchar('\n');
}

#endif
