// SPDX-License-Identifier: MIT
#include "lib/config/servers.h"

#define BLANKS " \t"

const char *tnr_servers_split(struct tnr_servers *servers, const char *text)
{
	servers->count = 0;
	while (*text) {
		const char *start = text + strspn(text, BLANKS);
		const char *end = strchrnul(start, ',');

		text = *end ? end + 1 + strspn(end + 1, BLANKS) : end;
		while (end > start && strchr(BLANKS, end[-1]))
			end--;
		if (end == start || start + strcspn(start, BLANKS) < end)
			return "give HOST, HOST:PORT or [ADDRESS]:PORT, with commas between several";
		if (servers->count == TNR_MAX_SERVERS)
			return "give at most 128";
		servers->names[servers->count++] =
			tnr_format("%.*s", (int)(end - start), start);
	}
	return NULL;
}

char *tnr_servers_join(const struct tnr_servers *servers)
{
	char *all = NULL;

	for (size_t i = 0; i < servers->count; i++) {
		char *before = all;
		size_t first = 0;

		while (strcmp(servers->names[first], servers->names[i]))
			first++;
		if (first < i)
			continue;
		all = tnr_format("%s%s%s", before ?: "", before ? "," : "",
				 servers->names[i]);
		free(before);
	}
	return all;
}

void tnr_servers_free(struct tnr_servers *servers)
{
	while (servers->count)
		free(servers->names[--servers->count]);
}
