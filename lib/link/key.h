/* SPDX-License-Identifier: MIT */
/* A client's key, its file, and what uapi/tnr_wire.h derives from it. */
#ifndef TNR_KEY_H
#define TNR_KEY_H

#include "lib/base/util.h"
#include "uapi/tnr_wire.h"

/* Wipe each copy after use. */
struct tnr_key {
	uint8_t bytes[TNR_KEY_SIZE];
};

/* What one connection's proof and pre-shared key depend on. */
struct tnr_transcript {
	struct tnr_hello hello;
	uint8_t challenge[TNR_NONCE_SIZE];
	uint8_t nonce[TNR_NONCE_SIZE];
};

/* At most 256 bytes, fit for secrets. Ends the process if there are none. */
void tnr_random(void *bytes, size_t size);

/* A file holds 64 hex digits. Returns NULL, or what is wrong with it. */
const char *tnr_key_read(struct tnr_key *key, const char *path);
/* The same, but logs the reason and returns -EACCES. */
int tnr_key_load(struct tnr_key *key, const char *path);

bool tnr_key_equal(const struct tnr_key *a, const struct tnr_key *b);
void tnr_key_wipe(struct tnr_key *key);

void tnr_key_prove(const struct tnr_key *key,
		   const struct tnr_transcript *transcript,
		   struct tnr_proof *proof);
bool tnr_key_verify(const struct tnr_key *key,
		    const struct tnr_transcript *transcript,
		    const struct tnr_proof *proof);
void tnr_key_derive_psk(const struct tnr_key *key,
			const struct tnr_transcript *transcript,
			struct tnr_key *psk);

#endif
