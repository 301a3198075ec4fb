// SPDX-License-Identifier: MIT
#include "lib/link/tls.h"
#include "lib/link/crypto.h"
#include "lib/base/log.h"
#include "lib/base/thread.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

#define CIPHER_NAME "TLS_AES_128_GCM_SHA256"
#define CIPHER_ID ((const uint8_t[]){ 0x13, 0x01 })

/*
 * AES-GCM is good for 2^24.5 records under one key (RFC 8446, section 5.5),
 * which is minutes of bulk copies, and OpenSSL does not count them.
 */
#define RECORDS_PER_KEY (1U << 20)

struct tnr_tls {
	SSL *ssl;
	/* Wiped once the handshake is over. */
	struct tnr_key psk;
	bool established;
	size_t records_sealed;
	struct tnr_reader input;
	struct tnr_buffer output;
};

/* Made by the first connection, between tnr_crypto_enter() and its leave. */
static SSL_CTX *context;
static BIO_METHOD *bio_method;

/* OpenSSL's own memory BIO would cost one more copy in each direction. */
static int bio_read(BIO *bio, char *data, size_t room, size_t *size)
{
	struct tnr_tls *tls = BIO_get_data(bio);

	BIO_clear_retry_flags(bio);
	*size = tnr_min(room, tls->input.left);
	if (!*size) {
		BIO_set_retry_read(bio);
		return 0;
	}
	memcpy(data, tnr_reader_take(&tls->input, *size), *size);
	return 1;
}

static int bio_write(BIO *bio, const char *data, size_t size, size_t *written)
{
	struct tnr_tls *tls = BIO_get_data(bio);

	tnr_buffer_put(&tls->output, data, size);
	*written = size;
	return 1;
}

static long bio_control(BIO *bio tnr_unused, int command,
			long number tnr_unused, void *pointer tnr_unused)
{
	return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *create_bio_method(void)
{
	BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "tnr_link");

	if (method) {
		BIO_meth_set_read_ex(method, bio_read);
		BIO_meth_set_write_ex(method, bio_write);
		BIO_meth_set_ctrl(method, bio_control);
	}
	return method;
}

static SSL_SESSION *create_psk_session(SSL *ssl)
{
	const struct tnr_tls *tls = BIO_get_data(SSL_get_rbio(ssl));
	SSL_SESSION *session = SSL_SESSION_new();

	if (session &&
	    SSL_SESSION_set1_master_key(session, tls->psk.bytes,
					sizeof(tls->psk.bytes)) &&
	    SSL_SESSION_set_cipher(session, SSL_CIPHER_find(ssl, CIPHER_ID)) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_psk(SSL *ssl, const EVP_MD *digest tnr_unused,
		     const uint8_t **identity, size_t *size,
		     SSL_SESSION **session)
{
	*identity = (const uint8_t *)TNR_PSK_IDENTITY;
	*size = strlen(TNR_PSK_IDENTITY);
	*session = create_psk_session(ssl);
	return *session != NULL;
}

/* A connection has only one key, so the identity has nothing to choose. */
static int find_psk(SSL *ssl, const uint8_t *identity tnr_unused,
		    size_t size tnr_unused, SSL_SESSION **session)
{
	*session = create_psk_session(ssl);
	return *session != NULL;
}

static SSL_CTX *create_context(void)
{
	SSL_CTX *new = SSL_CTX_new(TLS_method());

	if (!new || !SSL_CTX_set_min_proto_version(new, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(new, CIPHER_NAME) ||
	    !SSL_CTX_set1_groups_list(new, "X25519") ||
	    !SSL_CTX_set_num_tickets(new, 0)) {
		SSL_CTX_free(new);
		return NULL;
	}
	SSL_CTX_clear_options(new, SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_session_cache_mode(new, SSL_SESS_CACHE_OFF);
	/* No authority is trusted, so every certificate fails. */
	SSL_CTX_set_verify(new, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_psk_use_session_callback(new, offer_psk);
	SSL_CTX_set_psk_find_session_callback(new, find_psk);
	return new;
}

static SSL *create_ssl(struct tnr_tls *tls, enum tnr_tls_role role)
{
	SSL *ssl;
	BIO *bio;

	context = context ?: create_context();
	bio_method = bio_method ?: create_bio_method();
	if (!context || !bio_method)
		return NULL;

	ssl = SSL_new(context);
	bio = ssl ? BIO_new(bio_method) : NULL;
	if (!bio) {
		SSL_free(ssl);
		return NULL;
	}
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(ssl, bio, bio);
	if (role == TNR_TLS_CLIENT) {
		SSL_set_connect_state(ssl);
	} else {
		SSL_set_verify(ssl, SSL_VERIFY_NONE, NULL);
		SSL_set_accept_state(ssl);
	}
	return ssl;
}

struct tnr_tls *tnr_tls_create(enum tnr_tls_role role,
			       const struct tnr_key *psk)
{
	struct tnr_tls *tls = tnr_zalloc(sizeof(*tls));
	bool locked = tnr_crypto_enter();

	tls->ssl = create_ssl(tls, role);
	if (tls->ssl) {
		tls->psk = *psk;
	} else {
		tnr_log("cannot set up TLS: %s", tnr_crypto_failure());
		free(tls);
		tls = NULL;
	}
	tnr_crypto_leave(locked);
	return tls;
}

void tnr_tls_destroy(struct tnr_tls *tls)
{
	bool locked = tnr_crypto_enter();

	SSL_free(tls->ssl);
	tnr_crypto_leave(locked);
	tnr_key_wipe(&tls->psk);
	tnr_buffer_free(&tls->output);
	free(tls);
}

/* OpenSSL takes a global lock when a thread first needs its queue of errors. */
void tnr_tls_prepare_thread(void)
{
	static tnr_thread_local bool prepared;
	bool locked;

	if (prepared)
		return;
	locked = tnr_crypto_enter();
	ERR_clear_error();
	tnr_crypto_leave(locked);
	prepared = true;
}

bool tnr_tls_established(const struct tnr_tls *tls)
{
	return tls->established;
}

struct tnr_buffer *tnr_tls_output(struct tnr_tls *tls)
{
	return &tls->output;
}

static int fail(int error)
{
	const char *reason = tnr_crypto_failure();

	tnr_debug("TLS: %s", reason);
	return error;
}

int tnr_tls_seal(struct tnr_tls *tls, const void *data, size_t size)
{
	size_t written;

	tls->records_sealed += DIV_ROUND_UP(size, SSL3_RT_MAX_PLAIN_LENGTH);
	if (tls->records_sealed >= RECORDS_PER_KEY &&
	    SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
		tls->records_sealed = 0;
	return SSL_write_ex(tls->ssl, data, size, &written) ? 0 : fail(-EIO);
}

static int shake_hands(struct tnr_tls *tls)
{
	bool locked = tnr_crypto_enter();
	int result = SSL_do_handshake(tls->ssl), error = 0;

	/* A session that is not reused is one that did not use the key. */
	if (result == 1 && SSL_session_reused(tls->ssl)) {
		tls->established = true;
		tnr_key_wipe(&tls->psk);
	} else if (SSL_get_error(tls->ssl, result) != SSL_ERROR_WANT_READ) {
		error = fail(-EKEYREJECTED);
	}
	tnr_crypto_leave(locked);
	return error;
}

void tnr_tls_feed(struct tnr_tls *tls, struct tnr_reader ciphertext)
{
	tls->input = ciphertext;
}

ssize_t tnr_tls_read(struct tnr_tls *tls, uint8_t *plaintext, size_t room)
{
	size_t filled = 0, size;

	if (!tls->established) {
		int error = shake_hands(tls);

		if (!tls->established)
			return error;
	}

	/* OpenSSL does not read ahead, so it keeps back only a record's rest. */
	while (filled < room && (tls->input.left || SSL_pending(tls->ssl))) {
		if (SSL_read_ex(tls->ssl, plaintext + filled, room - filled,
				&size))
			filled += size;
		else if (SSL_get_error(tls->ssl, 0) != SSL_ERROR_WANT_READ)
			return fail(-EBADMSG);
	}
	return (ssize_t)filled;
}
