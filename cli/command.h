/* SPDX-License-Identifier: MIT */
/* The subcommands of tnr-vgpu. Each file defines one; main.c lists them. */
#ifndef TNR_CLI_COMMAND_H
#define TNR_CLI_COMMAND_H

#include <stdio.h>

#define TNR_EXIT_USAGE 2

struct tnr_command {
	const char *name;
	const char *arguments;
	const char *summary;
	/* TNR_TAKES() of each option from cli/options.h that it has. */
	unsigned int options;
	/* Whole lines, for the command's own help. */
	const char *details;
	/* @argv starts with the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

extern const struct tnr_command tnr_attach_command;
extern const struct tnr_command tnr_cdi_command;
extern const struct tnr_command tnr_check_config_command;
extern const struct tnr_command tnr_detach_command;
extern const struct tnr_command tnr_doctor_command;
extern const struct tnr_command tnr_follow_command;
extern const struct tnr_command tnr_hold_command;
extern const struct tnr_command tnr_host_command;
extern const struct tnr_command tnr_invite_command;
extern const struct tnr_command tnr_kernel_command;
extern const struct tnr_command tnr_keygen_command;
extern const struct tnr_command tnr_lease_command;
extern const struct tnr_command tnr_libs_command;
extern const struct tnr_command tnr_login_command;
extern const struct tnr_command tnr_move_command;
extern const struct tnr_command tnr_park_command;
extern const struct tnr_command tnr_pool_command;
extern const struct tnr_command tnr_run_command;
extern const struct tnr_command tnr_shell_command;
extern const struct tnr_command tnr_status_command;
extern const struct tnr_command tnr_trace_command;
extern const struct tnr_command tnr_unpark_command;

void tnr_command_help(const struct tnr_command *command);
/* Follows a message that says what is wrong. Returns the exit status. */
int tnr_command_misused(const struct tnr_command *command);

#endif
