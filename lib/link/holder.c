// SPDX-License-Identifier: MIT
#include "lib/link/holder.h"
#include "lib/base/text.h"
#include "lib/io/local.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* The pauses between so many tries make 10 s, for a holder or a gpud to restart. */
#define MAX_FAILURES 16

bool tnr_holder_has(const char *key_file)
{
	return key_file && !strncmp(basename(key_file), TNR_HOLDER_PREFIX,
				    strlen(TNR_HOLDER_PREFIX));
}

char *tnr_holder_socket(const char *key_file)
{
	const char *name = basename(key_file);

	return tnr_format("tnr-vgpu/%.*s", (int)strcspn(name, "."), name);
}

static int take_answer(struct tnr_pass *pass, struct tnr_holder_answer *answer,
		       char why[TNR_REASON_SIZE])
{
	answer->server[sizeof(answer->server) - 1] = '\0';
	answer->key_file[sizeof(answer->key_file) - 1] = '\0';
	if (!*answer->server) {
		tnr_copy_within(why, TNR_REASON_SIZE, answer->key_file);
		return -ECONNREFUSED;
	}
	tnr_copy_text(pass->server, answer->server);
	tnr_copy_text(pass->key_file, answer->key_file);
	return 0;
}

int tnr_holder_ask(struct tnr_pass *pass, enum tnr_holder_patience patience,
		   int *socket, char why[TNR_REASON_SIZE])
{
	struct tnr_holder_request request = { TNR_HOLDER_VERSION, patience,
					      pass->pid,
					      .pid_namespace =
						      pass->pid_namespace };
	tnr_scoped char *name = tnr_holder_socket(pass->key_file);
	struct tnr_holder_answer answer;
	unsigned int failures = 0;

	*socket = -1;
	tnr_copy_text(request.server, pass->server);
	while (tnr_holder_has(pass->key_file)) {
		const int fd = tnr_local_connect(name, geteuid(), NULL);

		tnr_local_send(fd, &request, sizeof(request), NULL, 0);
		if (tnr_local_receive(fd, &answer, sizeof(answer), NULL, 0,
				      0) == sizeof(answer)) {
			*socket = fd;
			return take_answer(pass, &answer, why);
		}
		tnr_local_close(&fd, 1);
		/* Its lease lasts a while without it. */
		if (!access(pass->key_file, F_OK))
			break;
		if (failures == MAX_FAILURES) {
			strcpy(why,
			       strstr(name, basename(TNR_MACHINE_HOLDER)) ?
				       "nothing holds this machine's lease: start tnr-lease.service, or 'tnr-vgpu hold'" :
				       "the job's lease has ended, and so has its holder");
			return -ECONNREFUSED;
		}
		usleep(tnr_dial_pause(failures++) / TNR_US);
	}
	return 0;
}

int tnr_holder_dial(struct tnr_link *link, struct tnr_loop *loop,
		    struct tnr_pass *pass, struct tnr_machine *machine,
		    char why[TNR_REASON_SIZE])
{
	int error, socket;

	/* The holder waits out an outage, but may not have noticed it yet. */
	for (unsigned int failures = 0;; failures++) {
		error = tnr_holder_ask(pass, TNR_WAIT_FOR_EVER, &socket, why);
		if (error)
			break;
		error = tnr_dial(link, loop, pass, machine, why);
		if (!error || socket < 0 || failures == MAX_FAILURES)
			break;
		close(socket);
		usleep(tnr_dial_pause(failures) / TNR_US);
	}
	tnr_local_close(&socket, 1);
	return error;
}
