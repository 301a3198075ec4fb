// SPDX-License-Identifier: MIT
/*
 * Fuzzes the text of a GPU's PCI path. Its strings go into paths and XML, and what
 * is accepted must print as a text that gives the same again.
 */
#include "lib/abi/pci.h"
#include "tests/fuzz/require.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size), *again;
	struct tnr_pci_path path;
	const bool accepted = tnr_pci_parse(&path, text);

	free(text);
	if (!accepted)
		return 0;
	for (unsigned int i = 0; i < path.count; i++)
		REQUIRE(!strchr(path.devices[i].address, '/'));
	text = tnr_pci_print(&path);
	REQUIRE(!strpbrk(text, "<>&\"'") && tnr_pci_parse(&path, text));
	again = tnr_pci_print(&path);
	REQUIRE(!strcmp(text, again));
	free(again);
	free(text);
	return 0;
}
