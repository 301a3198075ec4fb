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
	tnr_scoped char *text = strndup((const char *)data, size);
	tnr_scoped char *printed = NULL;
	struct tnr_pci_path first, second;

	if (!tnr_pci_parse(&first, text))
		return 0;
	printed = tnr_pci_print(&first);
	REQUIRE(!strpbrk(printed, "<>&\"'"));
	for (unsigned int i = 0; i < first.count; i++)
		REQUIRE(!strchr(first.devices[i].address, '/'));
	REQUIRE(tnr_pci_parse(&second, printed));
	REQUIRE(!memcmp(first.devices, second.devices, sizeof(first.devices)));
	return 0;
}
