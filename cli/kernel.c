// SPDX-License-Identifier: MIT
/* A kernel spec for Jupyter, which starts ipykernel under "tnr-vgpu run". */
#include "cli/launch.h"
#include "cli/supply.h"
#include "cli/system.h"
#include "lib/base/log.h"

#include <jansson.h>

#define KERNEL_NAME "tnr-vgpu"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"

/* Not its real path, since a virtual environment's Python is a link out of it. */
static char *find_python(const char *name)
{
	return tnr_output_of((char *[]){
		(char *)name, "-c",
		"import importlib.util, os, sys\n"
		"if not importlib.util.find_spec('ipykernel'):\n"
		"    sys.exit('tnr-vgpu: %s has no ipykernel: install that, or name another Python' % sys.executable)\n"
		"os.write(1, os.fsencode(sys.executable))",
		NULL });
}

static char *spec_path(const char *name)
{
	tnr_scoped char *usual =
		tnr_user_path("XDG_DATA_HOME", ".local/share", "jupyter");
	const char *folder = getenv("JUPYTER_DATA_DIR");

	if (!folder || !*folder)
		folder = usual;
	if (folder)
		return tnr_format("%s/kernels/%s/kernel.json", folder, name);
	tnr_log("there is nowhere to put it: set HOME or JUPYTER_DATA_DIR");
	return NULL;
}

/* Jupyter has an environment of its own. A login is read at each start. */
static json_t *describe_settings(const struct tnr_options *options,
				 const struct tnr_client_config *config)
{
	if (options->given[TNR_OPTION_SERVER] ||
	    options->given[TNR_OPTION_CONFIG] ||
	    options->given[TNR_OPTION_KEY_FILE] || getenv("TNR_SERVER") ||
	    getenv("TNR_KEY_FILE") || getenv("TNR_CONFIG"))
		return json_pack("[ssss]", "--server", config->server,
				 "--key-file", config->key_file ?: "");
	return json_array();
}

static void add_lease(json_t *settings, const struct tnr_options *options)
{
	for (int i = TNR_OPTION_GPUS; i <= TNR_OPTION_IDLE_RELEASE; i++)
		if (options->given[i])
			json_array_append_new(settings,
					      json_sprintf("--%s=%s",
							   tnr_option_name(i),
							   options->given[i]));
}

static char *print_spec(const struct tnr_options *options,
			const struct tnr_client_config *config,
			const char *python, const char *name)
{
	tnr_scoped char *self = tnr_own_path();
	json_t *words = json_pack("[ss]", self, "run");
	json_t *settings = describe_settings(options, config);
	json_t *program = json_pack("[ssssss]", "--", python, "-m",
				    "ipykernel_launcher", "-f",
				    "{connection_file}");
	json_t *spec = json_pack("{s:o, s:s++, s:s}", "argv", words,
				 "display_name", "Python on a remote GPU (",
				 name, ")", "language", "python");
	char *text = NULL;

	if (options->given[TNR_OPTION_INSECURE])
		json_array_append_new(settings, json_string("--insecure"));
	add_lease(settings, options);
	if (spec && !json_array_extend(words, settings) &&
	    !json_array_extend(words, program))
		text = json_dumps(spec, JSON_INDENT(2));
	else
		tnr_log("Jupyter takes only paths that are UTF-8");
	json_decref(program);
	json_decref(settings);
	json_decref(spec);
	return text;
}

static int kernel(int argc, char **argv)
{
	static struct tnr_client_config config;
	tnr_scoped char *python = NULL;
	tnr_scoped char *spec = NULL;
	tnr_scoped char *path = NULL;
	struct tnr_options options;
	const char *name;

	tnr_options_parse(&options, &tnr_kernel_command, argc, argv, 1);
	name = options.given[TNR_OPTION_NAME] ?: KERNEL_NAME;
	if (!*name || *name == '.' || name[strspn(name, NAME_CHARACTERS)]) {
		tnr_log("a kernel's name has lower-case ASCII letters, digits, '.', '_' and '-'");
		return tnr_command_misused(&tnr_kernel_command);
	}
	if (tnr_options_resolve(&options, &config))
		return EXIT_FAILURE;
	if (!config.server) {
		tnr_log(TNR_NAME_A_SERVER);
		return tnr_command_misused(&tnr_kernel_command);
	}

	python = find_python(options.arguments[0] ?: "python3");
	spec = python ? print_spec(&options, &config, python, name) : NULL;
	path = spec ? spec_path(name) : NULL;
	/* Jupyter would not wait for a kernel that has libraries to fetch. */
	if (!path ||
	    !tnr_supply_for_run(&config, options.given[TNR_OPTION_INSECURE]) ||
	    !tnr_replace_file(path, spec, strlen(spec), 0644))
		return EXIT_FAILURE;
	printf("Installed the kernel %s, which runs %s on the GPUs of %s.\n",
	       name, python, config.server);
	return EXIT_SUCCESS;
}

const struct tnr_command tnr_kernel_command = {
	.name = "kernel",
	.arguments = "[PYTHON] [OPTION...]",
	.summary = "Install a Jupyter kernel that runs on a remote GPU",
	.options = TNR_TAKES_LAUNCH | TNR_TAKES(NAME),
	.details =
		"PYTHON is by default python3, and needs ipykernel. The kernel is this user's,\n"
		"and 'jupyter kernelspec remove " KERNEL_NAME
		"' takes it away.\n",
	.run = kernel,
};
