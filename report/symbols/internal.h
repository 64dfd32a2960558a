/* What the files of this folder share. */
#ifndef REPORT_SYMBOLS_INTERNAL_H
#define REPORT_SYMBOLS_INTERNAL_H

#include <elfutils/libdw.h>
#include <gelf.h>
#include <glib.h>
#include <libelf.h>
#include <sys/types.h>

#include "report/symbols/symbols.h"

/* elf_file.c: Opens ELF files. The rest of it is in symbols.h. */

/* Returns the ELF file in .gnu_debugdata, a compressed symbol table that Fedora and its relatives
 * leave in stripped files; or NULL. The caller frees *bytes, after elf_end(). */
Elf *mini_debug_open(Elf *code, void **bytes);

/* debuginfod.c: Downloads debug files from the servers in DEBUGINFOD_URLS. */

/* Returns the path of a downloaded debug file, to be freed, or NULL. */
char *debuginfod_fetch(const char *build_id, const struct module *module,
                       const struct symbolizer_options *options);

/* files.c: Finds a module's ELF files. Its path is untrusted, as is every path inside a file, so
 * only regular files are opened and their CPU, and build id or checksum, must match. */

/* An index of the ELF files in the folders of --debug-dir, at any depth and under any name. */
struct debug_dirs;

/* `folders` is ended by NULL, or is NULL. They are not read before the first question. */
struct debug_dirs *debug_dirs_new(const char *const *folders);
void debug_dirs_free(struct debug_dirs *dirs);

/* The path of a file that is named as the module's own or its debug file would be, or NULL. */
const char *debug_dirs_named_like(struct debug_dirs *dirs, const struct module *module);

struct file_search {
    const struct module *module;
    unsigned machine; /* that its files must be for; EM_NONE if only the build id is known */
    const struct symbolizer_options *options;
    struct debug_dirs *debug_dirs;
    const char *process_root; /* "/proc/PID/root", or NULL */
    const char *process_exe;  /* likewise */
};

struct found_file {
    Elf *elf;         /* NULL if there is none; the caller releases it with elf_end() */
    const char *root; /* see root_open() */
    const char *path; /* within that, without links */
};

/* The module's own file. If that was replaced, the old one may still be reachable through
 * /proc/PID. */
struct found_file file_find_code(const struct file_search *search);

/* The separate debug file, by build id, debug link or debuginfod: the first that has DWARF, or else
 * one with a symbol table if `code`, which may be NULL, has none. */
struct found_file file_find_debug(const struct file_search *search, Elf *code);

/* The .gnu_debugaltlink file, to which dwz moves common entries. `dwarf` is that of `from`. */
struct found_file file_find_alt_debug(const struct file_search *search, Dwarf *dwarf,
                                      struct found_file from);

/* symtab.c: A module's ELF symbols, and the sorted address ranges that find those and DWARF's. */

struct span {
    uint64_t start, end;
    const void *item;
    unsigned rank; /* among spans with the same start, searches find the highest */
};

GArray *spans_new(void);

/* Leaves out what is empty, or starts at 0, where the linker puts the code that it discarded. */
void spans_add(GArray *spans, struct span span);

void spans_sort(GArray *spans);

/* The last span that starts at or before the address, though it may end before it, or NULL. */
const struct span *spans_before(const GArray *spans, uint64_t address);

/* The same, but only if it covers the address. */
const struct span *spans_find(const GArray *spans, uint64_t address);

/* Its names point into the ELF files, which must outlive it. */
struct symtab;

/* Either file may be NULL. */
struct symtab *symtab_new(Elf *code, Elf *debug);
void symtab_free(struct symtab *symtab);

/* The function whose size covers the address, with its name as the item, or NULL. */
const struct span *symtab_at(const struct symtab *symtab, uint64_t address);

/* The address of the one function that the linker would give this name, or 0. */
uint64_t symtab_lookup(struct symtab *symtab, const char *name);

/* The shortest name of a function or variable that has this ending, or NULL. */
const char *symtab_ending_in(const struct symtab *symtab, const char *ending);

/* A new set of the names that the file offers to other modules. */
GHashTable *file_exports(Elf *code);

/* dwarf.c: An index of a module's DWARF. Each compilation unit is read once, when an address first
 * falls in it; libdw's own searches start afresh for every address, and need .debug_aranges. */

struct unit {
    Dwarf_Die die;
    GPtrArray *scopes;            /* struct scope; NULL until the unit is read */
    GArray *spans;                /* of the scopes */
    GArray *calls;                /* without the tail calls */
    GHashTable *return_addresses; /* to an index in `calls` */
};

/* A function's code, or one inlined copy of a function. */
struct scope {
    Dwarf_Die die;
    struct unit *unit;
    struct scope *outer; /* the scope that it was inlined into; NULL for a function */
    GArray *tail_calls;  /* a function's struct call, or NULL */
};

/* A call-site entry. */
struct call {
    Dwarf_Die die;
    uint64_t address; /* within the instruction */
};

struct units;

/* `dwarf` may be NULL. */
struct units *units_new(Dwarf *dwarf);
void units_free(struct units *units);

/* These return NULL where there is none. */
struct unit *units_find(struct units *units, uint64_t address);
struct scope *unit_scope_at(const struct unit *unit, uint64_t address); /* the innermost */
struct scope *units_function_at(struct units *units, uint64_t address);
struct call *unit_call_returning_to(const struct unit *unit, uint64_t address);

/* Attributes, followed through abstract origins and specifications. */
const char *die_string(Dwarf_Die *die, unsigned attribute);
bool die_flag(Dwarf_Die *die, unsigned attribute);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result);
const char *die_linkage_name(Dwarf_Die *die); /* or else its plain name */

/* Where a function's code starts, or 0. */
uint64_t die_start(Dwarf_Die *die);

/* The names of functions, as their source spells them. All results are interned strings. */

/* Demangled if it is C++ or Rust, and without the ending of a compiler's clone (".isra.0"). */
const char *name_of_symbol(const char *symbol);

/* `symbol` is the ELF symbol of the scope's code if it is a function, and may be NULL. */
const char *name_of_scope(struct scope *scope, const char *symbol);

/* symbolizer.c: One module's code and debug information, each read when it is first needed. */

struct image {
    const struct module *module; /* NULL for code outside any file */
    struct file_search search;
    struct found_file code_file;
    Elf *code;           /* NULL if the file is gone or has changed */
    unsigned flags;      /* MODULE_PROGRAM and so on */
    GHashTable *exports; /* NULL until image_exports() */

    /* Of the functions of an allocator in it, once allocator_frames.c has looked. */
    struct prefixes {
        const char *public, *private;
    } prefixes;
    bool has_prefixes;

    /* Set by image_read(). */
    Elf *debug, *alt_debug;
    void *debug_bytes; /* if `debug` was unpacked from the code */
    Dwarf *dwarf, *alt_dwarf;
    struct symtab *symtab;
    struct units *units;
    GHashTable *sites; /* by offset */
};

/* What is known of one address. */
struct site {
    struct image *image;
    uint64_t offset;
    const char *symbol;     /* an interned string, or NULL */
    struct scope *function; /* or NULL */
    GPtrArray *frames;      /* const struct frame, innermost first; at least one */
};

/* Finds and indexes the symbols, unless that is done. */
void image_read(struct image *image);

bool image_exports(struct image *image, const char *symbol);

const struct site *image_site(struct image *image, uint64_t offset);

/* The modules of one capture, by their index in it. */

struct modules {
    const struct capture *capture;
    struct symbolizer *symbolizer;
    struct image **images; /* each NULL until it is needed */
};

/* NULL for module 0, and for an unused one. */
const struct module *modules_get(const struct modules *modules, size_t index);

struct image *modules_image(struct modules *modules, size_t index);

static inline unsigned modules_flags(const struct modules *modules, uint64_t frame)
{
    return modules->capture->modules[frame_module(frame)].flags;
}

static inline const struct site *modules_site(struct modules *modules, uint64_t frame)
{
    return image_site(modules_image(modules, frame_module(frame)), frame_offset(frame));
}

/* missing_names.c: Tells the user why a module's frames have no names, and how to get them. */

/* An interned remark on an image that has been read, or NULL if there is nothing to say. */
const char *missing_names_remark(const struct image *image);

/* Whether a remark is one of those, and is about this module. */
bool missing_names_remark_is_on(const char *remark, const struct module *module);

/* allocator_frames.c: Finds where the allocator's frames end and its caller's begin, in a stack
 * that was walked from inside the allocator. */

struct allocator_entry {
    unsigned caller;    /* the index of the first frame that is not the allocator's */
    unsigned inlined;   /* how many inlined functions in that frame are the allocator's */
    unsigned operation; /* never OP_NONE */
};

struct allocator_entry allocator_find_entry(struct modules *modules,
                                            const struct capture_stack *stack);

/* The prefix of the public functions of an allocator that is linked into the program, or NULL. */
const char *embedded_allocator_prefix(struct modules *modules);

/* Whether the image's symbols show that an allocator is linked into it. If so `prefix`, unless it
 * is NULL, is set as by embedded_allocator_prefix(). */
bool image_has_allocator(struct image *image, const char **prefix);

/* The operation that a symbol is an entry point for, or OP_NONE. */
unsigned entry_point_operation(const char *symbol, const char *prefix);

/* tail_calls.c: Restores the frames of functions that are missing from a stack because they made a
 * tail call. */

/* Where a call ended up: in the next frame, or in the allocator. With neither, it is unknown. */
struct callee {
    const struct site *site;
    unsigned operation;
    bool adjacent; /* false if the walk may have skipped a frame, as one by frame pointers can */
};

struct tail_calls;

/* `prefix` is from embedded_allocator_prefix(). */
struct tail_calls *tail_calls_new(struct modules *modules, const char *prefix);
void tail_calls_free(struct tail_calls *tail_calls);

/* Appends, innermost first, the frames that certainly lie between the callee and its caller. */
void tail_calls_restore(struct tail_calls *tail_calls, const struct site *caller,
                        struct callee callee, GPtrArray *frames);

/* runtimes.c: What is known of the runtimes that generate code: how they name it, and how to make
 * them. */

/* Sets the frame's function, file and line from its symbol, which is a name from a perf map. The
 * function is the same in every run, and whichever of a runtime's compilers made the code. */
void runtime_describe_frame(struct frame *frame);

/* For a report with no named generated code: says which flags would name it. NULL if the stacks
 * show no runtime. */
const char *runtime_advice(const struct report *report);

/* For a report that has named generated code: a warning if its stacks may skip callers, or NULL. */
const char *runtime_warning(const struct report *report);

/* Whether a running process was started with a flag that makes it write a map. */
bool runtime_was_asked_for_map(pid_t pid);

/* perf_map.c: The frames of one capture that are outside any file, with their names from its perf
 * map. */

struct generated_code;

/* Reads the map, if the capture has such frames. `duration_ns` is as for perf_map_file_open(). */
struct generated_code *generated_code_new(const struct capture *capture, uint64_t duration_ns,
                                          const struct symbolizer_options *options);
void generated_code_free(struct generated_code *code);

/* NULL if the address has no name. */
const struct frame *generated_code_frame(const struct generated_code *code, uint64_t address);

/* Says why names are missing, if they are, and how to get them. The report must have its stacks and
 * modules. */
void generated_code_add_remarks(const struct generated_code *code, struct report *report);

#endif
