// SPDX-License-Identifier: MIT
/*
 * A library loaded with RTLD_DEEPBIND looks in itself and its dependencies
 * before it looks in us, and libc is among those. So before the first such
 * library is loaded, the hooked names in this process's copy of libc's symbol
 * table are pointed at the hooks.
 *
 * The loader does the rest as ever. That covers dependencies, constructors and
 * lazy binding, and a library's own definitions still come first. What is bound
 * already does not change, and all other libraries find us ahead of libc anyway.
 */
#include "forwarder/preload/hooks/deepbind.h"
#include "forwarder/preload/hook.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <sys/mman.h>

/* The table of DT_GNU_HASH. Buckets and then chains follow the filter. */
struct hash_table {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t filter_words;
	uint32_t filter_shift;
	uint64_t filter[];
};

/* Set before any hook's @displaced. glibc's handles are link maps. */
static struct link_map *_Atomic libc;
static int redirect_error;

static void *table_of(const struct link_map *object, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry->d_tag; entry++) {
		Elf64_Addr address = entry->d_un.d_ptr;

		/* The loader adds the base only where it can write. */
		if (address < object->l_addr)
			address += object->l_addr;
		if (entry->d_tag == tag)
			return (void *)address;
	}
	return NULL;
}

/* Finds the definition of @name that follows @last: each version has one. */
static Elf64_Sym *find_symbol(const struct link_map *object, const char *name,
			      const Elf64_Sym *last)
{
	const struct hash_table *table = table_of(object, DT_GNU_HASH);
	Elf64_Sym *symbols = table_of(object, DT_SYMTAB);
	const char *names = table_of(object, DT_STRTAB);
	const uint32_t *buckets, *chains;
	uint32_t hash = 5381, index;

	if (!table || !table->bucket_count)
		return NULL;
	for (const char *c = name; *c; c++)
		hash = hash * 33 + *c;
	buckets = (const uint32_t *)(table->filter + table->filter_words);
	chains = buckets + table->bucket_count;

	for (index = buckets[hash % table->bucket_count]; index; index++) {
		Elf64_Sym *symbol = &symbols[index];

		if ((!last || symbol > last) && symbol->st_shndx != SHN_UNDEF &&
		    !strcmp(names + symbol->st_name, name))
			return symbol;
		if (chains[index - table->first_symbol] & 1)
			break;
	}
	return NULL;
}

static const Elf64_Phdr *segment_of_symbols(void)
{
	const Elf64_Ehdr *header = (const void *)libc->l_addr;
	const Elf64_Phdr *segment = (const void *)header + header->e_phoff;
	Elf64_Addr at = (Elf64_Addr)table_of(libc, DT_SYMTAB) - libc->l_addr;

	for (int i = 0; i < header->e_phnum; i++, segment++)
		if (segment->p_type == PT_LOAD &&
		    at - segment->p_vaddr < segment->p_memsz)
			return segment;
	return NULL;
}

static int protect(const Elf64_Phdr *segment, int more)
{
	size_t lead = segment->p_vaddr % TNR_PAGE_SIZE;

	return tnr_syscall(SYS_mprotect, libc->l_addr + segment->p_vaddr - lead,
			   lead + segment->p_memsz,
			   PROT_READ | more |
				   (segment->p_flags & PF_W ? PROT_WRITE : 0) |
				   (segment->p_flags & PF_X ? PROT_EXEC : 0));
}

/* Must not wait for the loader's lock: its holder may be waiting for this. */
static void redirect(void)
{
	const Elf64_Phdr *segment = segment_of_symbols();
	struct tnr_hook *hook;

	if (segment && find_symbol(libc, "open", NULL))
		redirect_error = protect(segment, PROT_WRITE);
	else
		redirect_error = -ENOEXEC;
	if (redirect_error)
		return;

	tnr_for_each_hook(hook) {
		Elf64_Addr value = (Elf64_Addr)hook->ours - libc->l_addr;
		Elf64_Sym *symbol = NULL;

		while (hook->displaced &&
		       (symbol = find_symbol(libc, hook->name, symbol)))
			if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
				__atomic_store_n(&symbol->st_value, value,
						 __ATOMIC_RELEASE);
	}
	protect(segment, 0);
}

/* Such a library gets libc's malloc(), whose blocks no other allocator knows. */
static bool suits_libc(const struct tnr_hook *hook, const void *own)
{
	tnr_dlsym_function *find = tnr_hook_next_dlsym();

	if (strcmp(hook->name, "free") && strcmp(hook->name, "realloc"))
		return true;
	return hook->next == own && find(RTLD_DEFAULT, "malloc_usable_size") ==
					    find(libc, "malloc_usable_size");
}

int tnr_deepbind_prepare(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_bool done;
	struct tnr_hook *hook;

	if (done)
		return redirect_error;

	/* Afterwards a hook would find itself to be the next. */
	tnr_hook_resolve_all();
	libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	if (!libc)
		return -ENOENT;
	tnr_for_each_hook(hook) {
		void *own = tnr_hook_next_dlsym()(libc, hook->name);

		/* It is ours if another thread has been faster. */
		if (own != hook->ours && suits_libc(hook, own))
			hook->displaced = own;
	}
	pthread_once(&once, redirect);
	done = true;
	return redirect_error;
}

static struct link_map *object_at(const void *address)
{
	void *object = NULL;
	Dl_info info;

	dladdr1(address, &info, &object, RTLD_DL_LINKMAP);
	return object;
}

/* Whether @object comes after us and before libc, as another preloaded one does. */
static bool is_behind_us(const struct link_map *object)
{
	const struct link_map *other = object_at(is_behind_us)->l_next;

	for (; other && other != libc; other = other->l_next)
		if (other == object)
			return true;
	return false;
}

static bool is_followed_by_libc(const struct link_map *object, const char *name)
{
	do
		object = object->l_next;
	while (object && object != libc && !find_symbol(object, name, NULL));
	return object == libc;
}

void *tnr_deepbind_displaced(void *handle, const char *name, void *caller)
{
	const struct link_map *object;
	struct tnr_hook *hook;

	if (!libc || (handle != RTLD_NEXT && handle != libc))
		return NULL;
	tnr_for_each_hook(hook) {
		if (!hook->displaced || hook->next == hook->displaced ||
		    strcmp(hook->name, name))
			continue;
		object = object_at(caller);
		if (is_behind_us(object) &&
		    (handle == libc || is_followed_by_libc(object, name)))
			return hook->displaced;
	}
	return NULL;
}
