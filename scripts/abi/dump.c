// SPDX-License-Identifier: MIT
/*
 * Prints the profile for a driver version, for check-abi: a line of JSON for
 * each row in force, those that refuse included, and then one of the layout.
 */
#include <stdio.h>

#include "lib/abi/profile.h"

static const char *const table_names[] = {
	[TNR_ABI_ESCAPE] = "escape",
	[TNR_ABI_CLASS] = "class",
	[TNR_ABI_CONTROL] = "control",
	[TNR_ABI_UVM] = "uvm",
};

static const char *const kind_names[] = {
	[TNR_FIELD_POINTER] = "pointer",
	[TNR_FIELD_UNUSED_POINTER] = "unused",
	[TNR_FIELD_RESTORED] = "restored",
	[TNR_FIELD_FD] = "fd",
	[TNR_FIELD_CLIENT] = "client",
	[TNR_FIELD_CLIENTS] = "clients",
};

static const char *const layout_names[] = {
	[TNR_LAYOUT_USERD_MEMORY_AT] = "userd_memory_at",
	[TNR_LAYOUT_USERD_OFFSET_AT] = "userd_offset_at",
	[TNR_LAYOUT_SAMPLE_SIZE] = "sample_size",
	[TNR_LAYOUT_SAMPLE_ENGINES] = "sample_engines",
	[TNR_LAYOUT_SAMPLE_ENGINE_SIZE] = "sample_engine_size",
	[TNR_LAYOUT_UVM_NO_PAGEABLE] = "uvm_no_pageable",
};

_Static_assert(ARRAY_SIZE(layout_names) == TNR_LAYOUTS, "each has a name");

static const char *boolean(bool value)
{
	return value ? "true" : "false";
}

static void print_field(const struct tnr_field *field)
{
	printf("{\"kind\": \"%s\", \"at\": %u, \"element\": %u, ",
	       kind_names[field->kind], field->at, field->element);
	printf("\"count_at\": %u, \"count_size\": %u, ", field->count_at,
	       field->count_size);
	printf("\"holds_clients\": %s, ", boolean(field->holds_clients));
	printf("\"count_squared\": %s, \"input_only\": %s}",
	       boolean(field->count_squared), boolean(field->input_only));
}

static void print_row(enum tnr_abi_table table, const struct tnr_row *row)
{
	const struct tnr_field *field;

	printf("{\"table\": \"%s\", \"id\": %u, \"name\": \"%s\", ",
	       table_names[table], row->id, row->name);
	printf("\"size\": %u, \"status_at\": %u, ", row->size, row->status_at);
	printf("\"has_get\": %s, ",
	       boolean((row->flags & (TNR_ROW_CHANNEL | TNR_ROW_NO_GET)) ==
		       TNR_ROW_CHANNEL));
	printf("\"any_size\": %s, \"removed\": %s, \"fields\": [",
	       boolean(row->flags & TNR_ROW_ANY_SIZE),
	       boolean(row->flags & TNR_ROW_REMOVED));
	for (field = row->fields; field && field->kind; field++) {
		if (field != row->fields)
			printf(", ");
		print_field(field);
	}
	printf("]}\n");
}

static void print_table(const struct tnr_abi *abi, enum tnr_abi_table table)
{
	for (const struct tnr_abi *layer = abi; layer; layer = layer->base) {
		const struct tnr_rows *rows = layer->tables[table];

		for (size_t i = 0; rows && i < rows->count; i++) {
			const struct tnr_row *row = &rows->rows[i], *found;

			found = tnr_abi_row(abi, table, row->id);
			if (found ? found == row : row->flags & TNR_ROW_REMOVED)
				print_row(table, row);
		}
	}
}

static void print_layout(const struct tnr_abi *abi)
{
	for (int which = 0; which < TNR_LAYOUTS; which++)
		printf("%s\"%s\": %u", which ? ", " : "{", layout_names[which],
		       tnr_abi_layout(abi, which));
	printf("}\n");
}

int main(int argc, char **argv)
{
	const struct tnr_abi *abi;

	if (argc != 2) {
		fprintf(stderr, "usage: tnr-abi-dump VERSION\n");
		return 2;
	}

	abi = tnr_abi_find(argv[1]);
	if (!abi) {
		fprintf(stderr, "no profile for driver %s; there are %s\n",
			argv[1], tnr_abi_branches());
		return 1;
	}

	for (int table = 0; table < TNR_ABI_TABLES; table++)
		print_table(abi, table);
	print_layout(abi);
	return fflush(stdout) != 0;
}
