// SPDX-License-Identifier: MIT
#include "cli/invitation.h"
#include "cli/system.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdio.h>

#define SCHEME "tnr-vgpu://"
#define DIGITS (2UL * TNR_KEY_SIZE)

char *tnr_invitation_server(const struct tnr_invitation *invitation)
{
	const struct tnr_endpoint *server = &invitation->server;

	if (strtoul(server->port, NULL, 10) == TNR_DEFAULT_PORT)
		return tnr_format(strchr(server->host, ':') ? "[%s]" : "%s",
				  server->host);
	return tnr_format(strchr(server->host, ':') ? "[%s]:%s" : "%s:%s",
			  server->host, server->port);
}

void tnr_invitation_print(const struct tnr_invitation *invitation)
{
	tnr_scoped char *server = tnr_invitation_server(invitation);
	char key[DIGITS + 1];

	tnr_print_hex(key, &invitation->key, sizeof(invitation->key));
	printf(SCHEME "%s/%s\n", server, key);
	explicit_bzero(key, sizeof(key));
}

static const char *parse_one(struct tnr_invitation *invitation,
			     const char *text)
{
	size_t length = strcspn(text, "/\r\n");
	tnr_scoped char *server = tnr_format("%.*s", (int)length, text);
	const char *key = text + length + 1, *wrong;
	char digits[DIGITS + 1] = "";

	memset(invitation, 0, sizeof(*invitation));
	if (text[length] != '/' ||
	    strspn(key, "0123456789abcdefABCDEF") != DIGITS ||
	    isalnum((unsigned char)key[DIGITS]))
		return "it does not end in '/' and 64 hex digits; was the line cut or wrapped?";
	wrong = tnr_endpoint_parse(&invitation->server, server);
	if (wrong)
		return wrong;

	memcpy(digits, key, DIGITS);
	OPENSSL_hexstr2buf_ex(invitation->key.bytes, TNR_KEY_SIZE, NULL, digits,
			      0);
	explicit_bzero(digits, sizeof(digits));
	return NULL;
}

const char *tnr_invitation_parse(struct tnr_invitation *invitation,
				 const char *text)
{
	struct tnr_invitation other;
	const char *wrong;

	text = strcasestr(text, SCHEME);
	if (!text)
		return "it must be UTF-8 text that has " SCHEME
		       "HOST/KEY, as 'tnr-vgpu invite' prints it";
	wrong = parse_one(invitation, text += strlen(SCHEME));

	/* A mail program repeats what it takes for a link. */
	while (!wrong && (text = strcasestr(text, SCHEME)))
		if (parse_one(&other, text += strlen(SCHEME)) ||
		    memcmp(&other, invitation, sizeof(other)) != 0)
			wrong = "there are several; give one";
	explicit_bzero(&other, sizeof(other));
	return wrong;
}
