/* SPDX-License-Identifier: MIT */
/* The line that "invite" prints and "login" reads: tnr-vgpu://HOST[:PORT]/KEY */
#ifndef TNR_CLI_INVITATION_H
#define TNR_CLI_INVITATION_H

#include "lib/io/net.h"
#include "lib/link/key.h"

struct tnr_invitation {
	struct tnr_endpoint server;
	struct tnr_key key;
};

/* HOST[:PORT], without the default port. The caller frees it. */
char *tnr_invitation_server(const struct tnr_invitation *invitation);
void tnr_invitation_print(const struct tnr_invitation *invitation);

/*
 * Finds it among the quotes and words that a paste brings along. Returns NULL, or
 * what is wrong, which never quotes @text.
 */
const char *tnr_invitation_parse(struct tnr_invitation *invitation,
				 const char *text);

#endif
