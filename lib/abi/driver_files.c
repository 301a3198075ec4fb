// SPDX-License-Identifier: MIT
#include "lib/abi/driver_files.h"
#include "lib/base/buffer.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOADER_CACHE "/etc/ld.so.cache"
#define LOADER_FOLDERS "/usr/lib/x86_64-linux-gnu:/usr/lib64:/usr/lib"
#define USUAL_LIBRARY_FOLDERS                            \
	"/usr/local/nvidia/lib64:/usr/local/nvidia/lib:" \
	"/usr/lib/x86_64-linux-gnu/nvidia/current:"      \
	"/run/nvidia/driver/usr/lib/x86_64-linux-gnu:"   \
	"/run/opengl-driver/lib"
#define USUAL_PROGRAM_FOLDERS                                     \
	"/usr/bin:/usr/local/nvidia/bin:/usr/lib/nvidia/current:" \
	"/run/nvidia/driver/usr/bin:/opt/bin"
#define USUAL_DATA_FOLDERS          \
	TNR_DRIVER_DATA_FOLDER      \
	":/usr/local/nvidia/lib64:" \
	"/usr/local/nvidia/share/nvidia:/run/nvidia/driver/usr/share/nvidia"

/* From glibc's dl-cache.h. Before 2.32, a table in an older format came first. */
#define CACHE_MAGIC "glibc-ld.so.cache1.1"

struct cache_header {
	char magic[20];
	uint32_t count;
	uint32_t unused[6];
};

/* @name and @path are offsets from the header. */
struct cache_entry {
	uint32_t flags, name, path;
	uint32_t unused[3];
};

/* clang-format off */
#define LIBRARY(id, stem, groups_, ...) \
	[TNR_DRIVER_FILE_##id] = { .name = stem ".so", .versioned = true, \
				   .groups = groups_, .links = { __VA_ARGS__ } }
#define ALWAYS 0
#define GRAPHICS TNR_GROUP_GRAPHICS
#define OPENCL TNR_GROUP_OPENCL
#define OPTIX TNR_GROUP_OPTIX

const struct tnr_driver_file tnr_driver_files[TNR_DRIVER_FILE_COUNT] = {
	[TNR_DRIVER_FILE_SMI] = { .name = "nvidia-smi", .program = true },
	[TNR_DRIVER_FILE_NVVM70] = { .name = "libnvidia-nvvm70.so.4" },
	LIBRARY(NVML, "libnvidia-ml", ALWAYS,
		"libnvidia-ml.so.1", "libnvidia-ml.so"),
	LIBRARY(CUDA, "libcuda", ALWAYS, "libcuda.so.1", "libcuda.so"),
	LIBRARY(PTXJITCOMPILER, "libnvidia-ptxjitcompiler", ALWAYS,
		"libnvidia-ptxjitcompiler.so.1"),
	LIBRARY(NVVM, "libnvidia-nvvm", ALWAYS, "libnvidia-nvvm.so.4"),
	LIBRARY(GPUCOMP, "libnvidia-gpucomp", ALWAYS, NULL),
	LIBRARY(TILEIRAS, "libnvidia-tileiras", ALWAYS, NULL),
	LIBRARY(CUDADEBUGGER, "libcudadebugger", ALWAYS, "libcudadebugger.so.1"),
	LIBRARY(ALLOCATOR, "libnvidia-allocator", ALWAYS,
		"libnvidia-allocator.so.1"),
	LIBRARY(CFG, "libnvidia-cfg", ALWAYS, "libnvidia-cfg.so.1"),
	LIBRARY(PKCS11, "libnvidia-pkcs11", ALWAYS, NULL),
	LIBRARY(PKCS11_OPENSSL3, "libnvidia-pkcs11-openssl3", ALWAYS, NULL),
	LIBRARY(NVCUVID, "libnvcuvid", ALWAYS,
		"libnvcuvid.so.1", "libnvcuvid.so"),
	LIBRARY(ENCODE, "libnvidia-encode", ALWAYS,
		"libnvidia-encode.so.1", "libnvidia-encode.so"),
	LIBRARY(OPTICALFLOW, "libnvidia-opticalflow", ALWAYS,
		"libnvidia-opticalflow.so.1", "libnvidia-opticalflow.so"),
	LIBRARY(VDPAU, "libvdpau_nvidia", ALWAYS,
		"libvdpau_nvidia.so.1", "libvdpau_nvidia.so"),
	LIBRARY(OPENCL, "libnvidia-opencl", OPENCL, "libnvidia-opencl.so.1"),
	LIBRARY(EGL, "libEGL_nvidia", GRAPHICS, "libEGL_nvidia.so.0"),
	LIBRARY(GLX, "libGLX_nvidia", GRAPHICS, "libGLX_nvidia.so.0"),
	LIBRARY(GLES1, "libGLESv1_CM_nvidia", GRAPHICS,
		"libGLESv1_CM_nvidia.so.1"),
	LIBRARY(GLES2, "libGLESv2_nvidia", GRAPHICS, "libGLESv2_nvidia.so.2"),
	LIBRARY(EGLCORE, "libnvidia-eglcore", GRAPHICS, NULL),
	LIBRARY(GLCORE, "libnvidia-glcore", GRAPHICS, NULL),
	LIBRARY(GLSI, "libnvidia-glsi", GRAPHICS, NULL),
	LIBRARY(GLVKSPIRV, "libnvidia-glvkspirv", GRAPHICS, NULL),
	LIBRARY(TLS, "libnvidia-tls", GRAPHICS, NULL),
	LIBRARY(FBC, "libnvidia-fbc", GRAPHICS, "libnvidia-fbc.so.1"),
	LIBRARY(NGX, "libnvidia-ngx", GRAPHICS, "libnvidia-ngx.so.1"),
	LIBRARY(RTCORE, "libnvidia-rtcore", GRAPHICS | OPTIX, NULL),
	LIBRARY(OPTIX, "libnvoptix", OPTIX, "libnvoptix.so.1"),
	[TNR_DRIVER_FILE_OPTIX_WEIGHTS] = { .name = "nvoptix.bin", .data = true,
					    .groups = OPTIX },
};
/* clang-format on */

char *tnr_driver_file_name(enum tnr_driver_file_id id, const char *version)
{
	const struct tnr_driver_file *file = &tnr_driver_files[id];

	return file->versioned ? tnr_format("%s.%s", file->name, version) :
				 tnr_format("%s", file->name);
}

/* Returns NULL unless @path is a regular file that has content. */
static char *map_file(const char *path, size_t *size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	char *data = MAP_FAILED;
	struct stat status;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &status) && S_ISREG(status.st_mode)) {
		*size = status.st_size;
		data = mmap(NULL, *size, PROT_READ, MAP_PRIVATE, fd, 0);
	}
	close(fd);
	return data == MAP_FAILED ? NULL : data;
}

/* The 32-bit libraries have the same names. */
static bool is_native(const char *path, const char *content)
{
	size_t size;
	char *data = map_file(path, &size);
	bool native;

	if (!data)
		return false;
	native = size >= sizeof(Elf64_Ehdr) && !memcmp(data, ELFMAG, SELFMAG) &&
		 data[EI_CLASS] == ELFCLASS64 &&
		 (!content || memmem(data, size, content, strlen(content)));
	munmap(data, size);
	return native;
}

bool tnr_driver_file_matches(enum tnr_driver_file_id id, const char *path,
			     const char *version)
{
	const struct tnr_driver_file *file = &tnr_driver_files[id];
	tnr_scoped char *name = NULL;
	tnr_scoped char *witness = NULL;

	if (file->program)
		return is_native(path, version);
	/* Nothing tells its version. */
	if (file->data)
		return !access(path, R_OK);

	/* A library with no version in its name has that of libcuda beside it. */
	name = tnr_driver_file_name(file->versioned ? id : TNR_DRIVER_FILE_CUDA,
				    version);
	witness = tnr_format("%.*s/%s", (int)(strrchr(path, '/') - path), path,
			     name);
	return is_native(path, NULL) &&
	       (file->versioned ? !strcmp(witness, path) :
				  !access(witness, F_OK));
}

/* The first match ends a search: the steps after it do nothing. */
struct search {
	enum tnr_driver_file_id id;
	/* Any version will do if @version is NULL. */
	const char *name, *version;
	char *found;
};

static char *resolve(const char *path)
{
	tnr_scoped char *wrapped = NULL;
	char *real = realpath(path, NULL);

	if (!real)
		return NULL;
	wrapped = tnr_format("%s" TNR_WRAPPED_SUFFIX, real);
	if (access(wrapped, F_OK))
		return real;
	free(real);
	return realpath(wrapped, NULL);
}

static void try_folder(struct search *search, const char *folder, int length)
{
	tnr_scoped char *path =
		tnr_format("%.*s/%s", length, folder, search->name);
	char *real = length && !search->found ? resolve(path) : NULL;

	if (real &&
	    (search->version ? tnr_driver_file_matches(search->id, real,
						       search->version) :
			       is_native(real, NULL)))
		search->found = real;
	else
		free(real);
}

/* @folders is NULL, or a list with colons, like PATH. */
static void try_folders(struct search *search, const char *folders)
{
	while (folders && *folders) {
		size_t length = strcspn(folders, ":");

		try_folder(search, folders, length);
		folders += length + !!folders[length];
	}
}

static const char *cache_string(const struct tnr_reader *cache, uint32_t at)
{
	if (at >= cache->left || !memchr(cache->next + at, 0, cache->left - at))
		return "";
	return (const char *)cache->next + at;
}

static void try_entries(struct search *search, const struct tnr_reader *cache,
			const char *soname)
{
	struct tnr_reader table = *cache;
	const struct cache_header *header =
		tnr_reader_get(&table, struct cache_header);
	const struct cache_entry *entry;

	for (uint32_t i = 0; header && i < header->count; i++) {
		const char *path;

		entry = tnr_reader_get(&table, struct cache_entry);
		if (!entry)
			break;
		path = cache_string(cache, entry->path);
		if (*path == '/' &&
		    !strcmp(cache_string(cache, entry->name), soname))
			try_folder(search, path, strrchr(path, '/') - path);
	}
}

static void try_cached_folders(struct search *search, const char *soname)
{
	struct tnr_reader cache;
	size_t size;
	char *data = map_file(LOADER_CACHE, &size);

	if (!data)
		return;
	cache.next = memmem(data, size, CACHE_MAGIC, strlen(CACHE_MAGIC));
	if (cache.next) {
		cache.left = size - ((const char *)cache.next - data);
		try_entries(search, &cache, soname);
	}
	munmap(data, size);
}

/* First where the shell or the loader would look, in their order. */
static char *search(enum tnr_driver_file_id id, const char *name,
		    const char *version)
{
	struct search search = { .id = id, .name = name, .version = version };

	if (tnr_driver_files[id].program) {
		try_folders(&search, getenv("PATH"));
		if (version)
			try_folders(&search, USUAL_PROGRAM_FOLDERS);
		return search.found;
	}
	try_folders(&search, getenv("LD_LIBRARY_PATH"));
	if (tnr_driver_files[id].data) {
		try_folders(&search, USUAL_DATA_FOLDERS);
		return search.found;
	}
	try_cached_folders(&search, name);
	try_folders(&search, LOADER_FOLDERS);
	if (version) {
		try_cached_folders(&search, "libcuda.so.1");
		try_folders(&search, USUAL_LIBRARY_FOLDERS);
	}
	return search.found;
}

char *tnr_driver_file_find(enum tnr_driver_file_id id, const char *version)
{
	const char *soname = tnr_driver_files[id].links[0];
	char *found = soname ? search(id, soname, version) : NULL;
	tnr_scoped char *name = tnr_driver_file_name(id, version);

	return found ?: search(id, name, version);
}

char *tnr_driver_file_in_use(enum tnr_driver_file_id id)
{
	const struct tnr_driver_file *file = &tnr_driver_files[id];

	return search(id, file->links[0] ?: file->name, NULL);
}
