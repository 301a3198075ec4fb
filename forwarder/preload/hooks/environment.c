// SPDX-License-Identifier: MIT
/*
 * A setting that the caller gives is never replaced, and the loader's two lists
 * only gain our entry. An empty TNR_SERVER names no GPU host, and so asks for a
 * child that gets nothing of ours.
 */
#include "forwarder/preload/hooks/environment.h"
#include "forwarder/preload/hook.h"
#include "lib/base/text.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#define SETTING "TNR_"
#define PRELOADS "LD_PRELOAD="
#define FOLDERS "LD_LIBRARY_PATH="

/* How this process was started. A copy, for a title may overwrite the first. */
struct origin {
	const char *library;
	size_t count;
	char *settings[];
};

/* Only with a name that a shell can export. */
static bool is_setting(const char *entry)
{
	return tnr_starts(entry, SETTING) &&
	       entry[strspn(entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")] ==
		       '=';
}

static struct origin *copy_origin(char *const *list)
{
	size_t count = 0, size = sizeof(struct origin) + sizeof(char *);
	struct origin *origin;
	Dl_info self;
	char *text;

	for (size_t i = 0; list && list[i]; i++) {
		if (!is_setting(list[i]))
			continue;
		count++;
		size += sizeof(char *) + strlen(list[i]) + 1;
	}
	origin = (void *)tnr_syscall(SYS_mmap, NULL, size,
				     PROT_READ | PROT_WRITE,
				     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if ((long)origin < 0 || !dladdr(copy_origin, &self))
		abort();

	origin->library = self.dli_fname;
	text = (char *)&origin->settings[count + 1];
	for (size_t i = 0; origin->count < count && list[i]; i++) {
		if (!is_setting(list[i]))
			continue;
		origin->settings[origin->count++] = text;
		text = stpcpy(text, list[i]) + 1;
	}
	return origin;
}

static const struct origin *_Atomic known_origin;

/* Another library's constructor can get here before ours has run. */
static const struct origin *get_origin(void)
{
	if (!known_origin)
		known_origin = copy_origin(environ);
	return known_origin;
}

/* @first is the list that the process began with, also after a clearenv(). */
static __attribute__((constructor)) void
initialise(int argc tnr_unused, char **argv tnr_unused, char **first)
{
	if (!known_origin)
		known_origin = copy_origin(first);
}

/* Returns the value of @name, which may go on with a '=' and more. */
static char *value_of(char *const *list, const char *name)
{
	size_t length = strcspn(name, "=");

	for (; list && *list; list++)
		if (!strncmp(*list, name, length) && (*list)[length] == '=')
			return *list + length + 1;
	return NULL;
}

char *__real_getenv(const char *name);

/* This library's own getenv(): its settings outlast a clearenv(). */
char *__wrap_getenv(const char *name)
{
	char *value = __real_getenv(name);

	if (value || !tnr_starts(name, SETTING))
		return value;
	return value_of(get_origin()->settings, name);
}

/*
 * AddressSanitizer ends a program in which it is not the first library. Ours is
 * ahead of it unless it is preloaded too, and passes all calls on.
 */
__attribute__((visibility("default"))) const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}

/* Whether one of the paths in @list is @name, or else if @any_folder ends so. */
static bool lists(const char *list, const char *separators, const char *name,
		  bool any_folder)
{
	while (*(list += strspn(list, separators))) {
		const char *end = list + strcspn(list, separators);
		const char *slash = memrchr(list, '/', end - list);

		if (any_folder && slash)
			list = slash + 1;
		if (strlen(name) == (size_t)(end - list) &&
		    tnr_starts(list, name))
			return true;
		list = end;
	}
	return false;
}

size_t tnr_environment_examine(struct tnr_environment *environment,
			       char *const *given)
{
	const char *server = value_of(given, "TNR_SERVER");
	const char *preloads = "", *folders = "", *folder;
	const struct origin *origin = get_origin();
	size_t count = 0, added = 0, text = 0;

	*environment = (struct tnr_environment){ .given = given };
	if (server && !*server)
		return 0;

	/* Of two with one name, the loader takes the last. */
	for (; given && given[count]; count++) {
		if (tnr_starts(given[count], PRELOADS))
			preloads = given[count] + strlen(PRELOADS);
		if (tnr_starts(given[count], FOLDERS))
			folders = given[count] + strlen(FOLDERS);
	}
	environment->count = count;

	if (!lists(preloads, " :", basename(origin->library), true)) {
		environment->preloads = preloads;
		text += sizeof(PRELOADS "::") + strlen(origin->library) +
			strlen(preloads);
		added++;
	}
	folder = value_of(given, "TNR_LIBRARY_PATH") ?:
			 value_of(origin->settings, "TNR_LIBRARY_PATH");
	if (folder && *folder && !lists(folders, ":;", folder, false)) {
		environment->folders = folders;
		environment->our_folder = folder;
		text += sizeof(FOLDERS "::") + strlen(folder) + strlen(folders);
		added++;
	}
	for (size_t i = 0; i < origin->count; i++)
		added += !value_of(given, origin->settings[i]);

	/* The text comes first. There is room for every setting, and two lists. */
	if (added)
		environment->size =
			ROUND_UP(text, sizeof(char *)) +
			(count + origin->count + 3) * sizeof(char *);
	return environment->size;
}

/* As in cli/run.c: only AddressSanitizer stays ahead of us. */
static size_t length_ahead(const char *preloads)
{
	size_t length = strcspn(preloads, " :");

	return memmem(preloads, length, "asan", strlen("asan")) ? length : 0;
}

/* Writes @name and @list with @ours put in at @at. Returns where that ends. */
static char *insert(char *text, const char *name, const char *list, size_t at,
		    const char *ours)
{
	text = mempcpy(stpcpy(text, name), list, at);
	if (at)
		*text++ = ':';
	text = stpcpy(text, ours);
	if (*list && !at)
		*text++ = ':';
	return stpcpy(text, list + at) + 1;
}

char **tnr_environment_changes(const struct tnr_environment *environment,
			       void *room)
{
	const struct origin *origin = get_origin();
	char **list = (char **)((char *)room + environment->size) -
		      (environment->count + origin->count + 3);
	char **next = list, *text = room;

	if (environment->preloads) {
		*next++ = text;
		text = insert(text, PRELOADS, environment->preloads,
			      length_ahead(environment->preloads),
			      origin->library);
	}
	if (environment->folders) {
		*next++ = text;
		insert(text, FOLDERS, environment->folders, 0,
		       environment->our_folder);
	}
	for (size_t i = 0; i < origin->count; i++)
		if (!value_of(environment->given, origin->settings[i]))
			*next++ = origin->settings[i];
	*next = NULL;
	return list;
}

char **tnr_environment_complete(const struct tnr_environment *environment,
				void *room)
{
	char **list = tnr_environment_changes(environment, room), **next = list;

	while (*next)
		next++;
	for (size_t i = 0; i < environment->count && environment->given[i];
	     i++) {
		char *entry = environment->given[i];

		if (!(environment->preloads && tnr_starts(entry, PRELOADS)) &&
		    !(environment->folders && tnr_starts(entry, FOLDERS)))
			*next++ = entry;
	}
	*next = NULL;
	return list;
}
