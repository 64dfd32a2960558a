/* The loaded objects, their symbols and import slots, and patching them. */
#ifndef PRELOAD_ELF_ELF_H
#define PRELOAD_ELF_ELF_H

#include <link.h>
#include <stddef.h>
#include <sys/mman.h>

#include "collector/common/attach.h"
#include "collector/common/text.h"

/* object.c: The ELF objects in memory, read without the loader's help: dlsym() allocates, takes a
 * lock and discards the host's dlerror() message. Nothing here does. */

/* Our own header. The linker defines it. */
extern HIDDEN const ElfW(Ehdr) __ehdr_start;

struct object {
    const struct link_map *map;
    uintptr_t bias;      /* from the file's addresses to ours */
    struct range extent; /* with the gaps between its segments: see object_contains() */
    const ElfW(Phdr) * segments;
    size_t segment_count;
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *strings;
    const uint32_t *gnu_hash, *sysv_hash;
    const uint16_t *versions;
    const ElfW(Verdef) * version_definitions;
    struct range relocations[2]; /* the ordinary ones, and those of the procedure linkage table */
};

/* What differs between dynamic loaders. libc_choose() sets it. */
extern HIDDEN struct loader {
    struct r_debug *debug;
    bool has_versions, relocates_dynamic; /* see struct libc */

    /* While this is NULL, an object's program headers are looked for at its start, which fails for
     * one that was linked at an address or doesn't map them. */
    const ElfW(Phdr) * (*segments_of)(const struct link_map *map, size_t *count);
} loader;

/* If its headers can't be found, an object has symbols, but no segments and an empty extent. */
void object_open(struct object *object, const struct link_map *map);

/* For one that the loader doesn't know, whose headers are mapped at `bias`. */
void object_open_private(struct object *object, uintptr_t bias);

/* Opens the object after this one in load order, or the program if `object` is all zero. Only for
 * times when no other thread can be in dlopen() or dlclose(). */
bool object_next(struct object *object);

/* Ours, or NULL in another namespace than the first. In an attached host it is in no list. */
const struct link_map *object_own_map(void);
void object_open_own(struct object *object);

bool object_is_program(const struct object *object);
bool object_is_heapjam(const struct object *object);

/* The first segment of a type; for PT_LOAD, the one that holds `address`. NULL if there is none. */
const ElfW(Phdr) * object_segment(const struct object *object, unsigned type, uintptr_t address);
struct range object_segment_range(const struct object *object, const ElfW(Phdr) * segment);

/* Whether the address is in one of its segments. The kernel leaves the gaps between the loader's
 * unmapped, and other libraries may lie there. Such a gap can have 2 MiB. */
static inline bool object_contains(const struct object *object, uintptr_t address)
{
    return object_segment(object, PT_LOAD, address) != NULL;
}

/* From the start of its first executable segment to the end of its last. */
struct range object_text(const struct object *object);

static inline int segment_protection(const ElfW(Phdr) * segment)
{
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
           (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

/* The pages that are made read-only once they are relocated. */
struct range object_read_only_data(const struct object *object);

/* The value of an entry of the dynamic section, or 0. */
uintptr_t object_dynamic(const struct object *object, int tag);

/* Returns the length of the build id, or 0. */
size_t object_build_id(const struct object *object, const uint8_t **build_id);

/* The sorted table in .eh_frame_hdr. Offsets count from `base`. */
struct unwind_index {
    uintptr_t base;
    const struct unwind_entry {
        int32_t function, description;
    } * entries;
    size_t count; /* 0 if there is no table that we can read */
};

struct unwind_index object_unwind_index(const struct object *object);

/* The position of the function at an address, or the count. */
size_t unwind_index_find(struct unwind_index index, uintptr_t address);

/* From the start of a function to the start of the next, or empty. */
struct range unwind_index_function(struct unwind_index index, size_t position);
struct range object_function_at(const struct object *object, uintptr_t address);

/* Looking up the dynamic symbols of loaded objects, as safely as object.c does. */

/* The indices of the hashed symbols that could have this name. */
struct range object_symbol_candidates(const struct object *object, const char *name);

/* A symbol that the object defines, in its default version, or NULL. */
ElfW(Sym) * object_symbol(const struct object *object, const char *name);
void *object_find(const struct object *object, const char *name);

/* The name of a symbol's version, or NULL if it has none or is NULL. */
const char *object_symbol_version(const struct object *object, const ElfW(Sym) * symbol);

/* What the loader would bind a call of name@version to, or NULL. With no version: object_find(). */
void *object_find_version(const struct object *object, const char *name, const char *version);

/* Searches the objects after `after`, or all of them if that is NULL, at times when object_next()
 * may be called. Returns the address, and fills `owner` unless that is NULL. */
void *objects_find(const char *name, const struct object *after, struct object *owner);

/* file.c: The file that an object was loaded from. */

/* Adds the absolute path of the file that an object was loaded from, with links resolved, whatever
 * the host's directory is by now. It may hold a descriptor for a moment, and needs 5 KiB
 * of stack. */
void object_real_path(const struct object *object, struct text *path);

/* The same, but the loader's path where that is absolute, which costs no system call. */
void object_path(const struct object *object, struct text *path);

/* Where .eh_frame is loaded, or empty. It holds a descriptor meanwhile, and needs 10 KiB of stack.
 */
struct range object_unwind_section(const struct object *object);

/* Reading the file that an object was loaded from: it has the symbol table, and reading data from
 * it adds no pages to the host's memory. One thread at a time, with 10 KiB of stack. */

struct object_file {
    const struct object *object;
    long fd; /* negative if the file is gone, or is no longer the one that was loaded */
    ElfW(Ehdr) header;
};

/* It may hold a descriptor until object_file_close(). */
void object_file_open(struct object_file *file, const struct object *object);
void object_file_close(const struct object_file *file);

/* Start from all zero. Pieces overlap, so anything up to that size lies whole in one of them. */
struct data_piece {
    const char *bytes; /* aligned as `address` is; valid until the next call of anything here */
    size_t size;
    uintptr_t address;
    struct range rest;
    unsigned next_part;
};

/* Gives the next piece of the object's constants. With no file, it is read in memory. */
bool object_file_next_constants(const struct object_file *file, struct data_piece *piece);

/* The loaded function within `within` whose name is the shortest that ends in `stem`, or empty. */
struct range object_file_function(const struct object_file *file, const char *stem,
                                  struct range within);

/* imports.c: The slots through which a loaded object calls functions by name. All of it is as safe
 * as object.c. */

/* All zero to go through every slot. */
struct import_cursor {
    const char *wanted;   /* or NULL */
    struct range symbols; /* the indices of those that may have that name */
    unsigned table;       /* in the object's `relocations` */
    size_t offset;
    const char *name; /* of the slot that was last returned */
};

struct import_cursor imports_named(const struct object *object, const char *name);

/* The next relocated word that holds just a symbol's address, or NULL. */
void **import_next(const struct object *object, struct import_cursor *cursor);

/* The first for that name, or NULL. */
void **import_slot(const struct object *object, const char *name);

/* Whether the object uses a function of that name and doesn't define it. */
bool object_imports(const struct object *object, const char *name);

/* The version of it that the object asks for, or NULL. */
const char *import_version(const struct object *object, const char *name);

/* What a call through this address reaches, as far as the object's own functions go; or 0. Any
 * address is safe. */
uintptr_t import_target(const struct object *object, uintptr_t slot);

/* calls.c: Which function of a loaded object calls which. It needs no symbols: the unwind table
 * says where functions start, and bytes that aren't a call are very unlikely to point at exactly a
 * start. */

/* Returns the next function of the object that `code` calls or jumps to, directly or through an
 * import slot, and moves the start of `code` past that call. Empty if there is no other. */
struct range object_next_callee(const struct object *object, struct range *code);

bool object_calls_import(const struct object *object, struct range function, const char *name);

enum {
    CALL_GRAPH_FUNCTIONS = 1 << 13
};

/* Finds the code of a static library within the object that it was linked into. */
struct call_graph {
    const struct object *object;
    struct unwind_index index;
    size_t anchor, first; /* in that index; the bits count from `first` */
    uint8_t reached[CALL_GRAPH_FUNCTIONS / 8], followed[CALL_GRAPH_FUNCTIONS / 8];
};

/* Each takes a function that is certainly the library's. Only those near the first are
 * looked at. */
void call_graph_start(struct call_graph *graph, const struct object *object, uintptr_t function);
void call_graph_add(struct call_graph *graph, uintptr_t function);

/* The stretch of code that holds those functions and what they call, or empty. The linker keeps a
 * library's code together, apart from the start-up code and cold paths, which this leaves out. */
struct range call_graph_extent(struct call_graph *graph);

/* redirect.c: Changing a word or a call in a loaded object. Each change is safe while other threads
 * run through it. One thread at a time, while the object can't be unloaded. */

/* Returns 0 or -errno. */
int patch_apply(struct patch patch);

/* For a host that is already running: from now on each patch is noted in the journal, which this
 * empties. It takes the last of the objects that the program is known to have started with. */
void patches_begin(struct patch_journal *journal, const struct link_map *last_permanent);

/* That object, or NULL if heapjam was preloaded. */
const struct link_map *patches_last_permanent(void);

static inline bool patches_are_live(void)
{
    return patches_last_permanent() != NULL;
}

/* The latest first. A place that has changed since, or is gone, is left alone. */
void patches_undo(void);

/* Making other objects call us where symbol interposition can't, or would reach too far.
 * They are for one thread at a time, and each returns 0 or -errno. */

/* Changes a pointer in the object's data, which may be read-only. */
int redirect_word(const struct object *object, void *word, const void *value);

/* Points that object's calls, and nobody else's, at `target`. -ENOENT if it makes none. */
int redirect_import(const struct object *object, const char *name, void *target);

/* Points all of an object's calls of functions that `owner` defines at the owner's own. */
void redirect_imports_to(const struct object *object, const struct object *owner);

struct redirection {
    const char *name;
    void *target;
    void **original; /* receives the owner's own function, if it has one */
};

/* Points the owner's dynamic symbols at the targets, for objects loaded so far and later ones.
 * The owner's own calls keep going straight to its functions. In a host that is already running, it
 * only finds the originals, and does the next. */
int redirect_exports(const struct object *owner, const struct redirection *list, size_t count);

/* The same, for functions whose address nobody compares. A running host may keep the targets'. */
int redirect_everywhere(const struct object *owner, const struct redirection *list, size_t count);

/* Points the slots that lead to the originals at the targets, in all loaded objects but `owner`. */
int redirect_callers(const struct object *owner, const struct redirection *list, size_t count);

struct call_redirection {
    const void *function;
    void *target;
};

struct call_site {
    uintptr_t at; /* of a direct call or jump */
    const struct call_redirection *call;
};

/* Takes one or more, in the order of their addresses. */
int redirect_calls(const struct object *object, const struct call_site *sites, size_t count);

/* Overwrites the start of a function with a jump. The function can never run again. Only for a
 * host with one thread. */
int redirect_code(const struct object *owner, void *function, void *target);

/* private_library.c: Loading a small library for our use alone, without the dynamic loader.
 *
 * dlopen() would decide which copy of that library, and of all that it needs, the host gets later.
 * dlmopen() would use up static TLS and a namespace that the host may need. Both allocate, take the
 * loader's lock, and are replaced by other tools. This does none of that, and is safe under the
 * allocator's locks. */

/* Returns the address to use for a symbol that the library does not define. */
typedef void *import_finder(const char *name, bool is_weak);

/* Maps and relocates the file for good. The libraries that it needs are not loaded, its
 * constructors are not run, and code of it that uses thread-local variables must never run. The
 * object has no `map`. Returns 0 or -errno. */
long private_library_load(struct object *library, int fd, import_finder *find_import);

/* The same for one whose segments are in executable memory already. */
long private_library_adopt(struct object *library, uintptr_t bias, import_finder *find_import);

#endif
