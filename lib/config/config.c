// SPDX-License-Identifier: MIT
#include "lib/config/config.h"
#include "lib/base/log.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

#define SPACES " \t\r\n\v\f"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"
#define MAX_HEADING 48
#define MAX_FILE_SIZE (1 << 20)
#define MAX_SECTIONS 16

#define for_each_named(entry, table) \
	for (__auto_type entry = (table); entry->name; entry++)

struct parser {
	const struct tnr_config_section *sections;
	void *settings;
	const char *path, *folder;
	unsigned int line;
	/* "FILE:LINE" */
	char origin[PATH_MAX + 16];

	const struct tnr_config_section *section;
	unsigned int heading_line;
	void *base;
	/* For each section, a bit for each key that it has had. */
	uint64_t seen[MAX_SECTIONS];
};

#define complain(parser, format, ...) \
	(tnr_log("%s: " format, (parser)->origin, ##__VA_ARGS__), false)

static struct tnr_config_items *
items_of(const struct tnr_config_section *section, const void *settings)
{
	return (void *)((char *)settings + section->items_offset);
}

static size_t count_of(const struct tnr_config_section *section,
		       const void *settings)
{
	return section->item_size ? items_of(section, settings)->count : 1;
}

static void *base_of(const struct tnr_config_section *section,
		     const void *settings, size_t index)
{
	if (!section->item_size)
		return (void *)settings;
	return (char *)items_of(section, settings)->items +
	       index * section->item_size;
}

static char *trim(char *text)
{
	char *end;

	text += strspn(text, SPACES);
	for (end = text + strlen(text); end > text && strchr(SPACES, end[-1]);)
		*--end = '\0';
	return text;
}

static bool is_quote(char c)
{
	return c == '"' || c == '\'';
}

/* Returns NULL if a quote is left open. */
static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (!is_quote(*text))
		return text;
	if (length < 2 || text[length - 1] != *text)
		return NULL;
	text[length - 1] = '\0';
	return trim(text + 1);
}

/* Quotes protect a '#', but not a ';'. */
static char *cut_comment(char *line)
{
	char quote = 0, previous = ' ', *c;

	for (c = line; *c; previous = *c++) {
		if (strchr(quote ? ";" : "#;", *c) && strchr(SPACES, previous))
			break;
		if (quote)
			quote = *c == quote ? 0 : quote;
		else if (is_quote(*c) && strchr("=:" SPACES, previous))
			quote = *c;
	}
	*c = '\0';
	return trim(line);
}

static void set_defaults(const struct tnr_config_section *section, void *base)
{
	for_each_named(key, section->keys)
		if (key->fallback &&
		    tnr_config_set(key, base, key->fallback, NULL, "default"))
			abort();
}

/* Checks that the section which ends here has had its required keys. */
static bool end_section(struct parser *parser)
{
	const struct tnr_config_section *section = parser->section;

	if (!section)
		return true;
	for_each_named(key, section->keys) {
		if (!key->required || parser->seen[section - parser->sections] &
					      1ULL << (key - section->keys))
			continue;
		tnr_log("%s:%u: [%s %s] needs %s", parser->path,
			parser->heading_line, section->name,
			*(char **)parser->base, key->name);
		return false;
	}
	return true;
}

static bool begin_item(struct parser *parser, const char *name)
{
	const struct tnr_config_section *section = parser->section;
	struct tnr_config_items *list = items_of(section, parser->settings);

	if (!name || !*name || name[strspn(name, NAME_CHARACTERS)])
		return complain(
			parser,
			"write [%s NAME], with letters, digits, '.', '_' or '-' in NAME",
			section->name);
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(*(char **)base_of(section, parser->settings, i),
			    name))
			return complain(parser, "[%s %s] appears twice",
					section->name, name);

	list->items = tnr_realloc(list->items,
				  (list->count + 1) * section->item_size);
	parser->base = base_of(section, parser->settings, list->count++);
	memset(parser->base, 0, section->item_size);
	*(char **)parser->base = tnr_format("%s", name);
	set_defaults(section, parser->base);
	parser->seen[section - parser->sections] = 0;
	return true;
}

static bool reject_section(struct parser *parser, const char *problem,
			   const char *name)
{
	char valid[512] = "";

	for_each_named(section, parser->sections)
		snprintf(valid + strlen(valid), sizeof(valid) - strlen(valid),
			 "%s[%s%s]", *valid ? ", " : "", section->name,
			 section->item_size ? " NAME" : "");
	return complain(parser, "'%.200s' %s; the sections are %s", name,
			problem, valid);
}

static bool begin_section(struct parser *parser, char *line)
{
	size_t length = strlen(line);
	char *kind, *name;

	if (strchr(line, ']') != line + length - 1 || length > MAX_HEADING + 2)
		return complain(
			parser,
			"a heading is at most %d characters in [ ], alone on its line",
			MAX_HEADING);
	if (!end_section(parser))
		return false;
	line[length - 1] = '\0';
	for (char *c = line; *c; c++)
		*c = tolower((unsigned char)*c);
	kind = trim(line + 1);
	length = strcspn(kind, SPACES);
	name = trim(kind + length);

	for_each_named(section, parser->sections) {
		if (strlen(section->name) != length ||
		    strncmp(section->name, kind, length) ||
		    (*name && !section->item_size))
			continue;
		parser->section = section;
		parser->heading_line = parser->line;
		parser->base = parser->settings;
		return !section->item_size || begin_item(parser, unquote(name));
	}
	return reject_section(parser, "is not a section", kind);
}

static bool reject_key(struct parser *parser, const char *name)
{
	char valid[768] = "";

	for_each_named(key, parser->section->keys)
		snprintf(valid + strlen(valid), sizeof(valid) - strlen(valid),
			 "%s%s", *valid ? ", " : "", key->name);
	return complain(parser, "'%.200s' is not a key of [%s], which has %s",
			name, parser->section->name, valid);
}

static bool set_key(struct parser *parser, const char *name, char *value)
{
	const struct tnr_config_section *section = parser->section;

	if (!section)
		return reject_section(parser, "comes before any section", name);
	for_each_named(key, section->keys) {
		uint64_t *seen = &parser->seen[section - parser->sections];
		uint64_t bit = 1ULL << (key - section->keys);

		if (strcasecmp(key->name, name))
			continue;
		if (*seen & bit && key->type != TNR_CONFIG_PATHS)
			return complain(parser, "%s is set twice", key->name);
		*seen |= bit;
		value = unquote(value);
		if (!value)
			return complain(
				parser,
				"the value of %s must end with its closing quote, and cannot hold ' ;'",
				key->name);
		return !tnr_config_set(key, parser->base, value, parser->folder,
				       parser->origin);
	}
	return reject_key(parser, name);
}

static bool parse_line(struct parser *parser, char *line)
{
	char *name;

	if (!*line)
		return true;
	if (*line == '[')
		return begin_section(parser, line);
	name = strsep(&line, "=:");
	if (!line)
		return complain(parser, "expected [SECTION] or KEY = VALUE");
	return set_key(parser, trim(name), trim(line));
}

static int load(const char *path, char *text)
{
	ssize_t size = tnr_read_file(path, text, MAX_FILE_SIZE + 2);

	if (size < 0) {
		tnr_log("cannot read %s: %s", path, strerror(-size));
		return size;
	}
	if (size > MAX_FILE_SIZE || strlen(text) != (size_t)size) {
		tnr_log("%s is not UTF-8 text of at most 1 MiB", path);
		return -EINVAL;
	}
	return 0;
}

/* Undoes what editors, and copying from a web page, do to plain text. */
static void normalize(char *text)
{
	const char *in = text;

	if (!strncmp(in, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		in += strlen(BYTE_ORDER_MARK);
	while (*in) {
		if (!strncmp(in, NO_BREAK_SPACE, strlen(NO_BREAK_SPACE))) {
			*text++ = ' ';
			in += strlen(NO_BREAK_SPACE);
		} else if (*in == '\r') {
			*text++ = '\n';
			in += in[1] == '\n' ? 2 : 1;
		} else {
			*text++ = *in++;
		}
	}
	*text = '\0';
}

static int parse(struct parser *parser, char *text)
{
	normalize(text);
	while (text) {
		snprintf(parser->origin, sizeof(parser->origin), "%s:%u",
			 parser->path, ++parser->line);
		if (!parse_line(parser, cut_comment(strsep(&text, "\n"))))
			return -EINVAL;
	}
	return end_section(parser) ? 0 : -EINVAL;
}

int tnr_config_read(const struct tnr_config_section *sections, void *settings,
		    const char *path)
{
	struct parser parser = { .sections = sections,
				 .settings = settings,
				 .path = path };
	tnr_scoped char *copy = NULL;
	tnr_scoped char *folder = NULL;
	tnr_scoped char *text = NULL;

	for_each_named(section, sections)
		if (!section->item_size)
			set_defaults(section, settings);
	if (!path)
		return 0;

	copy = tnr_format("%s", path);
	folder = realpath(dirname(copy), NULL);
	parser.folder = folder;
	text = tnr_zalloc(MAX_FILE_SIZE + 2);
	return load(path, text) ?: parse(&parser, text);
}

bool tnr_config_spells(const char *spelling, const char *text)
{
	tnr_scoped char *line = tnr_format("=%s", spelling);
	const char *value;

	normalize(line);
	value = unquote(trim(cut_comment(line) + 1));
	return value && !strchr(value, '\n') && !strcmp(value, text);
}

bool tnr_config_print(const struct tnr_config_section *sections,
		      const void *settings, FILE *out)
{
	const char *gap = "";
	bool exact = true;

	for_each_named(section, sections) {
		for (size_t i = 0; i < count_of(section, settings); i++) {
			void *base = base_of(section, settings, i);

			fprintf(out, "%s[%s", gap, section->name);
			if (section->item_size)
				fprintf(out, " %s", *(char **)base);
			fputs("]\n", out);
			for_each_named(key, section->keys)
				exact &= tnr_config_print_key(key, base, out);
			gap = "\n";
		}
	}
	return exact;
}

static void free_paths(struct tnr_config_paths *paths)
{
	while (paths->count)
		free(paths->values[--paths->count]);
	free(paths->values);
}

static void free_values(const struct tnr_config_section *section, char *base)
{
	for_each_named(key, section->keys) {
		void *value = base + key->offset;

		if (key->type == TNR_CONFIG_GPUS)
			free(((struct tnr_config_gpus *)value)->items);
		else if (key->type == TNR_CONFIG_PATHS)
			free_paths(value);
		else if (key->type <= TNR_CONFIG_LAST_TEXT)
			free(*(char **)value);
	}
	if (section->item_size)
		free(*(char **)base);
}

void tnr_config_free(const struct tnr_config_section *sections, void *settings)
{
	for_each_named(section, sections) {
		for (size_t i = 0; i < count_of(section, settings); i++)
			free_values(section, base_of(section, settings, i));
		if (section->item_size)
			free(items_of(section, settings)->items);
	}
}
