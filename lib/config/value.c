// SPDX-License-Identifier: MIT
/* The values of a configuration file, from text and back. */
#include "lib/config/config.h"
#include "lib/base/log.h"
#include "lib/config/servers.h"
#include "lib/io/net.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

struct unit {
	const char *suffix;
	uint64_t factor;
};

/* The first unit that divides a value is the one that it is printed in. */
/* clang-format off */
static const struct unit size_units[] = {
	{ "T", 1ULL << 40 }, { "G", 1 << 30 }, { "M", 1 << 20 }, { "K", 1 << 10 },
	{ "", 1 }, { "B", 1 },
	{ "Ti", 1ULL << 40 }, { "Gi", 1 << 30 }, { "Mi", 1 << 20 }, { "Ki", 1 << 10 },
	{ "TiB", 1ULL << 40 }, { "GiB", 1 << 30 }, { "MiB", 1 << 20 }, { "KiB", 1 << 10 },
	{ "TB", 1000000000000 }, { "GB", 1000000000 }, { "MB", 1000000 }, { "kB", 1000 },
	{ 0 },
};
/* clang-format on */
static const struct unit time_units[] = {
	{ "", 1 }, { "s", 1 }, { "m", 60 }, { "h", 3600 }, { 0 },
};
static const struct unit no_units[] = { { "", 1 }, { 0 } };

static const struct {
	const struct unit *units;
	const char *description;
} numeric[] = {
	[TNR_CONFIG_NUMBER] = { no_units, "a whole number" },
	[TNR_CONFIG_SIZE] = { size_units,
			      "a size such as 4096, 512M, 16GiB or 16GB" },
	[TNR_CONFIG_SECONDS] = { time_units,
				 "seconds, or a time such as 90s, 5m or 1h" },
	[TNR_CONFIG_SWITCH] = { no_units, "yes or no" },
	[TNR_CONFIG_GPUS] = { no_units,
			      "'all', or a list of UUIDs, numbers and ranges such as 0-3" },
};

static bool parse_switch(const char *text, uint64_t *value)
{
	static const char *const words[] = { "no",    "yes",  "off", "on",
					     "false", "true", "0",   "1" };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if (strcasecmp(text, words[i]))
			continue;
		*value = i % 2;
		return true;
	}
	return false;
}

static bool parse_number(const struct tnr_config_key *key, const char *text,
			 uint64_t *value)
{
	const struct unit *unit = numeric[key->type].units;
	uint64_t number;
	char *suffix;

	if (key->type == TNR_CONFIG_SWITCH)
		return parse_switch(text, value);
	if (!isdigit((unsigned char)*text))
		return false;
	errno = 0;
	number = strtoull(text, &suffix, strncasecmp(text, "0x", 2) ? 10 : 16);
	suffix += strspn(suffix, " \t");
	while (unit->suffix && strcasecmp(suffix, unit->suffix))
		unit++;
	if (errno || !unit->suffix ||
	    __builtin_mul_overflow(number, unit->factor, &number) ||
	    number < key->min || (key->max && number > key->max))
		return false;
	*value = number;
	return true;
}

/* Returns NULL, or what is wrong. */
static const char *check_endpoint(const char *text)
{
	struct tnr_endpoint endpoint;

	for (const char *c = text; *c; c++)
		if (*c <= ' ' || *c > '~' || strchr("/,\"'", *c))
			return "give one HOST, HOST:PORT or [ADDRESS]:PORT";
	return tnr_endpoint_parse(&endpoint, text);
}

/* Of the user @name, which has @length bytes; of this user if that is 0. */
static const char *find_home(const char *name, int length)
{
	tnr_scoped char *whole = tnr_format("%.*s", length, name);
	const char *home = getenv("HOME");
	const struct passwd *user;

	if (!length && home && *home == '/')
		return home;
	user = length ? getpwnam(whole) : getpwuid(geteuid());
	return user && *user->pw_dir == '/' ? user->pw_dir : NULL;
}

/* Returns NULL for a home that is not known. "~old.key" is just a file's name. */
static char *resolve_path(const char *text, const char *folder)
{
	const char *slash = strchr(text, '/'), *home;

	if (*text == '~' && slash) {
		home = find_home(text + 1, slash - text - 1);
		return home ? tnr_format("%s%s", home, slash) : NULL;
	}
	if (folder && *text != '/')
		return tnr_format("%s/%s", folder, text);
	return tnr_format("%s", text);
}

/* Returns NULL, or what is wrong. */
static const char *set_text(const struct tnr_config_key *key, const char *text,
			    const char *folder, char **value)
{
	bool endpoint = key->type == TNR_CONFIG_ENDPOINT;
	bool is_path = key->type == TNR_CONFIG_PATH ||
		       key->type == TNR_CONFIG_PATHS;
	const char *problem = *text && endpoint ? check_endpoint(text) : NULL;
	char *new = NULL;

	if (!*text && key->required)
		return "it needs a value";
	if (key->max && strlen(text) > key->max)
		return "it is too long";
	if (problem)
		return problem;

	if (*text)
		new = is_path ? resolve_path(text, folder) :
				tnr_format("%s", text);
	if (*text && !new)
		return "no home folder is known for that '~'";
	free(*value);
	*value = new;

	/* An interface's name may follow '%', and its case does matter. */
	for (char *c = *value; endpoint && c && *c && *c != '%'; c++)
		*c = tolower((unsigned char)*c);
	return NULL;
}

/* Each is as if it stood alone, and counts once. */
static const char *set_endpoints(const char *text, char **value)
{
	static const struct tnr_config_key one = { .type = TNR_CONFIG_ENDPOINT };
	struct tnr_servers servers;
	const char *problem = tnr_servers_split(&servers, text);

	for (size_t i = 0; !problem && i < servers.count; i++)
		problem = set_text(&one, servers.names[i], NULL,
				   &servers.names[i]);
	if (!problem) {
		free(*value);
		*value = tnr_servers_join(&servers);
	}
	tnr_servers_free(&servers);
	return problem;
}

static const char *add_path(const struct tnr_config_key *key, const char *text,
			    const char *folder, struct tnr_config_paths *paths)
{
	char *path = NULL;
	const char *problem = set_text(key, text, folder, &path);

	if (path) {
		paths->values = tnr_realloc(paths->values,
					    (paths->count + 1) * sizeof(path));
		paths->values[paths->count++] = path;
	}
	return problem;
}

static char *describe_number(const struct tnr_config_key *key)
{
	const char *kind = numeric[key->type].description;

	if (key->max)
		return tnr_format("give %s, from %" PRIu64 " to %" PRIu64, kind,
				  key->min, key->max);
	if (key->min)
		return tnr_format("give %s, at least %" PRIu64, kind, key->min);
	return tnr_format("give %s", kind);
}

int tnr_config_set(const struct tnr_config_key *key, void *base,
		   const char *text, const char *folder, const char *origin)
{
	void *value = (char *)base + key->offset;
	tnr_scoped char *advice = NULL;
	const char *problem = NULL;

	if (key->type == TNR_CONFIG_ENDPOINTS)
		problem = set_endpoints(text, value);
	else if (key->type <= TNR_CONFIG_LAST_TEXT)
		problem = set_text(key, text, folder, value);
	else if (key->type == TNR_CONFIG_PATHS)
		problem = add_path(key, text, folder, value);
	else if (key->type == TNR_CONFIG_GPUS ?
			 !tnr_config_gpus_parse(value, text, key->max) :
			 !parse_number(key, text, value))
		advice = describe_number(key);
	if (!problem && !advice)
		return 0;
	tnr_log("%s: %s cannot be '%.200s': %s", origin, key->name, text,
		problem ?: advice);
	return -EINVAL;
}

bool tnr_config_flag_clashes(const char *name, const char *old, const char *new)
{
	if (!old || !strcmp(old, new))
		return false;
	tnr_log("--%s is given twice, as '%s' and as '%s': keep one", name, old,
		new);
	return true;
}

static void print_number(const struct tnr_config_key *key, uint64_t value,
			 FILE *out)
{
	const struct unit *unit = value ? numeric[key->type].units : no_units;

	while (value % unit->factor)
		unit++;
	fprintf(out, " %" PRIu64 "%s", value / unit->factor, unit->suffix);
}

/* Prints nothing unless the reader would get @text back. */
static bool print_spelled(const char *gap, const char *quote, const char *text,
			  FILE *out)
{
	tnr_scoped char *value =
		tnr_format("%s%s%s%s", gap, quote, text, quote);

	if (!tnr_config_spells(value, text))
		return false;
	fputs(value, out);
	return true;
}

/* Quotes have no escape, so each spelling is tried, the clearest first. */
static bool print_text(const char *name, const char *text, FILE *out)
{
	if (strchr(text, '"') && print_spelled(" ", "'", text, out))
		return true;
	if (strpbrk(text, " \t#;\"'") && print_spelled(" ", "\"", text, out))
		return true;
	if (print_spelled(" ", "", text, out) ||
	    print_spelled("", "", text, out))
		return true;
	tnr_log("a configuration file cannot hold this value of %s, for its characters",
		name);
	fprintf(out, " \"%s\"", text);
	return false;
}

static bool print_paths(const char *name, const struct tnr_config_paths *paths,
			FILE *out)
{
	bool exact = true;

	for (size_t i = 0; i < paths->count; i++) {
		fprintf(out, "%s =", name);
		exact &= print_text(name, paths->values[i], out);
		fputc('\n', out);
	}
	return exact;
}

bool tnr_config_print_key(const struct tnr_config_key *key, const void *base,
			  FILE *out)
{
	const void *value = (const char *)base + key->offset;
	bool exact = true;

	if (key->type == TNR_CONFIG_PATHS)
		return print_paths(key->name, value, out);
	fprintf(out, "%s =", key->name);
	if (key->type == TNR_CONFIG_GPUS) {
		tnr_config_gpus_print(value, out);
	} else if (key->type == TNR_CONFIG_SWITCH) {
		fputs(*(const uint64_t *)value ? " yes" : " no", out);
	} else if (key->type > TNR_CONFIG_LAST_TEXT) {
		print_number(key, *(const uint64_t *)value, out);
	} else if (*(char *const *)value) {
		exact = print_text(key->name, *(char *const *)value, out);
	}
	fputc('\n', out);
	return exact;
}
