// SPDX-License-Identifier: MIT
#include "lib/link/crypto.h"
#include "lib/base/fork.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

bool tnr_crypto_enter(void)
{
	bool locked = tnr_fork_defer();

	OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG,
			 NULL);
	return locked;
}

void tnr_crypto_leave(bool locked)
{
	tnr_fork_allow(locked);
}

const char *tnr_crypto_failure(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	ERR_clear_error();
	return reason ?: "unknown error";
}
