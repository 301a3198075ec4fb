// SPDX-License-Identifier: MIT
#include "lib/link/key.h"
#include "lib/link/crypto.h"
#include "lib/base/limit.h"
#include "lib/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS (2UL * TNR_KEY_SIZE)
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

void tnr_random(void *bytes, size_t size)
{
	if (getentropy(bytes, size)) {
		tnr_log("cannot get random bytes: %s", strerror(errno));
		abort();
	}
}

static bool parse(struct tnr_key *key, char *text, const char *end)
{
	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	text += strspn(text, BLANKS);
	if (strspn(text, "0123456789abcdefABCDEF") != DIGITS ||
	    text + DIGITS + strspn(text + DIGITS, BLANKS) != end)
		return false;

	text[DIGITS] = '\0';
	return OPENSSL_hexstr2buf_ex(key->bytes, TNR_KEY_SIZE, NULL, text, 0);
}

/*
 * Its group may read it, since Kubernetes gives a secret to a pod so. A claim's
 * key is mounted for a container whose users are not known in advance.
 */
static mode_t forbidden_access(void)
{
	mode_t forbidden = S_IWGRP | S_IXGRP | S_IRWXO;

	return tnr_env_is("TNR_KEY_READERS", "all") ? forbidden & ~S_IROTH :
						      forbidden;
}

static const char *read_open_file(struct tnr_key *key, int fd)
{
	char text[4 * DIGITS] = "";
	struct stat status;
	ssize_t size;
	bool valid;

	if (fstat(fd, &status))
		return strerror(errno);
	if (!S_ISREG(status.st_mode))
		return "it is not a regular file";
	if (status.st_mode & forbidden_access())
		return "other users have access to it; run chmod 600 on it, or 640 for its group to read it";

	size = read(fd, text, sizeof(text) - 1);
	if (size < 0)
		return strerror(errno);
	valid = size == status.st_size && parse(key, text, text + size);
	explicit_bzero(text, sizeof(text));
	return valid ? NULL :
		       "it must hold 64 hex digits, as tnr-vgpu keygen writes them";
}

const char *tnr_key_read(struct tnr_key *key, const char *path)
{
	/* A FIFO must not make us wait. */
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	const char *wrong;

	if (fd < 0)
		return strerror(tnr_limit_explain(errno));
	wrong = read_open_file(key, fd);
	close(fd);
	return wrong;
}

int tnr_key_load(struct tnr_key *key, const char *path)
{
	const char *wrong = tnr_key_read(key, path);

	if (wrong)
		tnr_log("cannot use key file %s: %s", path, wrong);
	return wrong ? -EACCES : 0;
}

bool tnr_key_equal(const struct tnr_key *a, const struct tnr_key *b)
{
	return !CRYPTO_memcmp(a, b, sizeof(*a));
}

void tnr_key_wipe(struct tnr_key *key)
{
	explicit_bzero(key, sizeof(*key));
}

static void derive(const struct tnr_key *key, const char *label,
		   const struct tnr_transcript *transcript,
		   uint8_t result[TNR_KEY_SIZE])
{
	uint8_t input[sizeof(TNR_PROOF_LABEL TNR_PSK_LABEL) +
		      sizeof(*transcript)];
	size_t label_size = strlen(label) + 1;
	bool locked = tnr_crypto_enter();

	memcpy(input, label, label_size);
	memcpy(input + label_size, transcript, sizeof(*transcript));
	/* A result that nobody can match makes the connection fail. */
	if (!HMAC(EVP_sha256(), key, sizeof(*key), input,
		  label_size + sizeof(*transcript), result, NULL)) {
		tnr_log("cannot compute an HMAC: %s", tnr_crypto_failure());
		tnr_random(result, TNR_KEY_SIZE);
	}
	tnr_crypto_leave(locked);
}

void tnr_key_prove(const struct tnr_key *key,
		   const struct tnr_transcript *transcript,
		   struct tnr_proof *proof)
{
	memcpy(proof->nonce, transcript->nonce, sizeof(proof->nonce));
	derive(key, TNR_PROOF_LABEL, transcript, proof->mac);
}

bool tnr_key_verify(const struct tnr_key *key,
		    const struct tnr_transcript *transcript,
		    const struct tnr_proof *proof)
{
	struct tnr_proof expected;

	tnr_key_prove(key, transcript, &expected);
	return !CRYPTO_memcmp(&expected, proof, sizeof(expected));
}

void tnr_key_derive_psk(const struct tnr_key *key,
			const struct tnr_transcript *transcript,
			struct tnr_key *psk)
{
	derive(key, TNR_PSK_LABEL, transcript, psk->bytes);
}
