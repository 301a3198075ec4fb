// SPDX-License-Identifier: MIT
#include "lib/crypto.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>

/* Held across fork(), so that a child inherits none of OpenSSL's locks. */
static pthread_mutex_t fork_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread bool held_for_fork;

/*
 * Another library's fork handler may be waiting for a GPU call, and so for the
 * thread that wants this lock. Going on without it beats that deadlock.
 */
static bool lock_patiently(void)
{
	struct timespec limit;

	clock_gettime(CLOCK_REALTIME, &limit);
	limit.tv_sec++;
	return !pthread_mutex_timedlock(&fork_lock, &limit);
}

static void before_fork(void)
{
	held_for_fork = lock_patiently();
}

static void after_fork(void)
{
	tnr_crypto_leave(held_for_fork);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

bool tnr_crypto_enter(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	bool locked;

	pthread_once(&once, watch_forks);
	locked = lock_patiently();
	OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG,
			 NULL);
	return locked;
}

void tnr_crypto_leave(bool locked)
{
	if (locked)
		pthread_mutex_unlock(&fork_lock);
}

const char *tnr_crypto_failure(void)
{
	const char *reason = ERR_reason_error_string(ERR_peek_last_error());

	ERR_clear_error();
	return reason ?: "unknown error";
}
