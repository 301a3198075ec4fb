// SPDX-License-Identifier: MIT
/*
 * A spec for the Container Device Interface. NVIDIA's have hooks that make links
 * and run ldconfig from outside the container. This one mounts each library under
 * all of its names, in folders that a loader searches anyway. Its one hook is for
 * programs that read the loader's cache themselves, and runs inside.
 */
#include "cli/forwarder.h"
#include "cli/icd.h"
#include "cli/nccl.h"
#include "cli/options.h"
#include "cli/store.h"
#include "cli/system.h"
#include "lib/abi/gpus.h"
#include "lib/abi/mig.h"
#include "lib/base/log.h"

#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <sys/stat.h>

/* The first that lets a device's name start with a digit. Podman 4.3 reads it. */
#define CDI_VERSION "0.5.0"
#define CDI_KIND "nvidia.com/gpu"
#define CUDA_FOLDER "/usr/local/nvidia/lib64"
#define HOOK "tnr-ldconfig"

/* Debian's; Red Hat's and SUSE's; and that in CUDA images' LD_LIBRARY_PATH. */
static const char *const library_folders[] = {
	"/usr/lib/x86_64-linux-gnu",
	"/usr/lib64",
	CUDA_FOLDER,
};

/* A path through the store's link outlasts the next 'libs install'. */
static char *find_file(enum tnr_driver_file_id id, const char *version)
{
	char *ours = tnr_store_path(TNR_SYSTEM_COPY, id, version);

	if (tnr_driver_file_matches(id, ours, version))
		return ours;
	free(ours);
	return tnr_driver_file_find(id, version);
}

static void add_mount(json_t *mounts, const char *path, const char *folder,
		      const char *name)
{
	json_array_append_new(
		mounts, json_pack("{s:s, s:s++, s:[ssss]}", "hostPath", path,
				  "containerPath", folder, "/", name, "options",
				  "ro", "nosuid", "nodev", "bind"));
}

static void add_library(json_t *mounts, enum tnr_driver_file_id id,
			const char *path)
{
	const char *const *links = tnr_driver_files[id].links;

	for (size_t i = 0; i < ARRAY_SIZE(library_folders); i++) {
		add_mount(mounts, path, library_folders[i],
			  strrchr(path, '/') + 1);
		for (const char *const *link = links; *link; link++)
			add_mount(mounts, path, library_folders[i], *link);
	}
}

/* Ours, or else that of a driver which was installed in the usual way. */
static void add_icd(json_t *mounts, enum tnr_driver_file_id id)
{
	for (const struct tnr_icd *icd = tnr_icds; icd->name; icd++) {
		tnr_scoped char *ours = tnr_icd_path(icd, TNR_SYSTEM_COPY);
		const char *path = tnr_exists(ours) ? ours :
						      tnr_icd_of_nvidia(icd);

		if (icd->library == id && path)
			add_mount(mounts, path, icd->system_folder, icd->name);
	}
}

/* Returns NULL if a container would get neither NVML nor CUDA. */
static json_t *describe_mounts(const char *version)
{
	json_t *mounts = json_array();
	bool usable = false;

	for (int id = 0; id < TNR_DRIVER_FILE_COUNT; id++) {
		const struct tnr_driver_file *file = &tnr_driver_files[id];
		tnr_scoped char *path = find_file(id, version);

		if (path && file->program)
			add_mount(mounts, path, "/usr/bin", file->name);
		else if (path && file->data)
			add_mount(mounts, path, TNR_DRIVER_DATA_FOLDER,
				  file->name);
		else if (path)
			add_library(mounts, id, path);
		else if (id <= TNR_DRIVER_FILE_CUDA)
			tnr_log("this machine has no %s of driver %s: run 'sudo tnr-vgpu libs install'",
				file->name, version);
		if (path)
			add_icd(mounts, id);
		usable |= path && (id == TNR_DRIVER_FILE_NVML ||
				   id == TNR_DRIVER_FILE_CUDA);
	}
	if (tnr_exists(TNR_STORED_TOPOLOGY))
		add_mount(mounts, TNR_STORED_TOPOLOGY, TNR_NCCL_FOLDER,
			  TNR_NCCL_FILE);
	if (usable)
		return mounts;
	json_decref(mounts);
	return NULL;
}

/* The runtime looks its numbers up, so UVM's may change from boot to boot. */
static json_t *describe_node(const char *path)
{
	return json_pack("{s:s}", "path", path);
}

static void add_instances(json_t *nodes, const struct tnr_machine *machine,
			  uint32_t gpu)
{
	for (unsigned int i = 0; i < machine->text_count; i++) {
		const struct tnr_text *text = &machine->texts[i];
		uint32_t minor = tnr_mig_parse_minor(text->data, text->size);
		tnr_scoped char *path = tnr_format(TNR_MIG_NODE, minor);
		struct tnr_mig_instance instance;

		if (tnr_mig_parse_path(text->path, &instance) &&
		    instance.gpu == gpu && minor != TNR_NO_MINOR)
			json_array_append_new(nodes, describe_node(path));
	}
}

static void add_device(json_t *devices, json_t *name,
		       const struct tnr_machine *machine,
		       const struct tnr_gpu *gpus, unsigned int count)
{
	json_t *nodes = json_array();

	for (unsigned int i = 0; i < count; i++) {
		json_array_append_new(nodes, describe_node(gpus[i].node));
		add_instances(nodes, machine, gpus[i].minor);
	}
	json_array_append_new(devices, json_pack("{s:o, s:{s:o}}", "name", name,
						 "containerEdits",
						 "deviceNodes", nodes));
}

static json_t *describe_devices(const struct tnr_machine *machine)
{
	struct tnr_gpu gpus[TNR_MAX_GPUS];
	json_t *devices = json_array();

	tnr_gpus_describe(machine, gpus);
	for (unsigned int i = 0; i < machine->gpu_count; i++) {
		add_device(devices, json_sprintf("%u", i), machine, &gpus[i],
			   1);
		/* The driver shows question marks until a GPU is first used. */
		if (*gpus[i].uuid && !strchr(gpus[i].uuid, '?'))
			add_device(devices, json_string(gpus[i].uuid), machine,
				   &gpus[i], 1);
	}
	add_device(devices, json_string("all"), machine, gpus,
		   machine->gpu_count);
	return devices;
}

static json_t *describe_hooks(json_t *mounts)
{
	tnr_scoped char *path = tnr_find_part(HOOK, TNR_PARTS_FOLDER);
	tnr_scoped char *folder = NULL;

	if (!path) {
		tnr_log(HOOK
			" is not installed, so 'ldconfig -p' in a container will not list the libraries");
		return json_array();
	}
	folder = tnr_format("%s", path);
	add_mount(mounts, path, dirname(folder), HOOK);
	return json_pack("[{s:s, s:s, s:[s]}]", "hookName", "startContainer",
			 "path", path, "args", HOOK);
}

static char *print_spec(const struct tnr_machine *machine)
{
	json_t *spec, *mounts = describe_mounts(machine->driver_version);
	tnr_scoped char *text = NULL;

	if (!mounts)
		return NULL;
	/*
	 * The first variable keeps NVIDIA's own hook, if there is one, out of it.
	 * The second serves Triton where the container cannot write its cache.
	 */
	spec = json_pack("{s:s, s:s, s:o, s:{s:[ss], s:[oo], s:o, s:o}}",
			 "cdiVersion", CDI_VERSION, "kind", CDI_KIND, "devices",
			 describe_devices(machine), "containerEdits", "env",
			 "NVIDIA_VISIBLE_DEVICES=void",
			 "TRITON_LIBCUDA_PATH=" CUDA_FOLDER, "deviceNodes",
			 describe_node("/dev/nvidiactl"),
			 describe_node("/dev/nvidia-uvm"), "mounts", mounts,
			 "hooks", describe_hooks(mounts));
	text = json_dumps(spec, JSON_INDENT(2));
	json_decref(spec);
	return text ? tnr_format("%s\n", text) : NULL;
}

static int cdi(int argc, char **argv)
{
	static struct tnr_forwarder forwarder;
	tnr_scoped char *spec = NULL;
	struct tnr_options options;
	const char *output;
	int error;

	tnr_options_parse(&options, &tnr_cdi_command, argc, argv, 0);
	error = tnr_forwarder_ask(&forwarder);
	if (error == -ENOENT)
		tnr_log("this machine has no GPUs to describe: run 'sudo tnr-vgpu attach HOST' first");
	else if (!error && forwarder.report->error)
		tnr_log("the forwarder shows no GPU: %s",
			tnr_forwarder_problem(&forwarder));
	else if (!error)
		spec = print_spec(&forwarder.machine);
	if (!spec)
		return EXIT_FAILURE;

	umask(022);
	output = options.given[TNR_OPTION_OUTPUT];
	if (output)
		return !tnr_replace_file(output, spec, strlen(spec), 0644);
	fputs(spec, stdout);
	return EXIT_SUCCESS;
}

const struct tnr_command tnr_cdi_command = {
	.name = "cdi",
	.arguments = "[--output FILE]",
	.summary = "Describe the attached GPUs to container runtimes",
	.options = TNR_TAKES(OUTPUT),
	.details = "The spec is JSON, and names the devices " CDI_KIND
		   "=all, =INDEX and =UUID.\n"
		   "'tnr-vgpu follow' keeps it up to date in this place:\n"
		   "\n"
		   "  sudo tnr-vgpu cdi --output /etc/cdi/tnr-vgpu.json\n"
		   "  podman run --device " CDI_KIND "=all IMAGE nvidia-smi\n",
	.run = cdi,
};
