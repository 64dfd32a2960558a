/* Functions, files and lines for the addresses in a capture or a JSON report. */
#ifndef REPORT_SYMBOLS_SYMBOLS_H
#define REPORT_SYMBOLS_SYMBOLS_H

#include <libelf.h>

#include "collector/reader.h"
#include "report/model/model.h"

/* How symbols are looked up. */

/* The strings must outlive the symbolizer. */
struct symbolizer_options {
    /* The traced process's root folder, or a copy of it; NULL for this machine's. Paths and
     * symbolic links are resolved inside it. A file with a build id is looked for outside too. */
    const char *sysroot;
    /* Folders with unstripped programs and debug files, ended by NULL. May be NULL. */
    const char *const *debug_dirs;
    /* Fetch missing debug files from the servers in DEBUGINFOD_URLS, if that is set. */
    bool debuginfod;
    /* Name libc's functions but not its lines. Every stack ends in libc, whose installed debug file
     * takes longer to decompress than all the rest of a usual report. */
    bool skip_libc_lines;
    /* Called before a module's symbols are read, and often while that goes on. May be NULL. */
    void (*progress)(const char *module_path, void *context);
    void *context;
};

/* symbolizer.c: Turns addresses into names. It caches every module and frame, so use one for all
 * input files. */

struct image;
struct symbolizer;

/* `options` is copied, and may be NULL. Reports outlive their symbolizer. */
struct symbolizer *symbolizer_new(const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

const struct symbolizer_options *symbolizer_options(const struct symbolizer *symbolizer);

/* The symbolizer's image of a module that this process had loaded. `module` may be NULL, and so may
 * `process` if the module has a build id. */
struct image *symbolizer_image(struct symbolizer *symbolizer, const struct module *module,
                               const struct capture_process *process);

/* stack_builder.c: Turns the stacks of one capture into those of a report. */

struct stack_builder;

/* Both pointers must outlive the builder. The process ran for at least `duration_ns`. */
struct stack_builder *stack_builder_new(struct symbolizer *symbolizer,
                                        const struct capture *capture, uint64_t duration_ns);
void stack_builder_free(struct stack_builder *builder);

/* A new stack with its operation and frames, from the allocator's caller outwards. */
struct stack *stack_builder_build(struct stack_builder *builder, const struct capture_stack *from,
                                  enum operation operation);

/* Adds the modules to a report that has its stacks, and remarks on any names that are missing. */
void stack_builder_add_modules(struct stack_builder *builder, struct report *report);

/* late_names.c: Adds names and lines to a report that was read from JSON, from files that its
 * writer lacked. */

/* Does nothing, and returns false, unless the symbolizer has a root or debug folders. Stacks that
 * become equal are added up, and remarks and findings follow. Rank the report afterwards. */
bool report_add_late_names(struct report *report, struct symbolizer *symbolizer);

/* perf_map.c: Finds a process's perf map: /tmp/perf-PID.map, in which a runtime lists the code that
 * it has generated. Anyone may write to /tmp, and the files outlast their processes, so one is used
 * only if it is a regular file of the process's user, and was written while the process ran. */

/* Call this now and then on the capture of a running process. If that has a /tmp of its own, and
 * has or will have a map there, the folder is kept open, so that the map outlasts the container. */
void perf_map_file_watch(int capture_fd);

/* elf_file.c: Opens an ELF file, and tells what it holds. The caller releases it with elf_end(). */

/* NULL unless it is a regular ELF file. The arguments are those of root_open(). */
Elf *elf_file_open(const char *root, const char *path, char **real_path);

/* Whether the section is there with its content, as .text is not in a debug file. `elf` may be
 * NULL. */
bool elf_file_has(Elf *elf, const char *section);
bool elf_file_has_dwarf(Elf *elf);
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/* The CPU that it is for. It is EM_NONE if `elf` is NULL. */
unsigned elf_file_machine(Elf *elf);

/* Each is an interned string in hexadecimal, or NULL if there is none. */
const char *elf_file_build_id(Elf *elf);
const char *build_id_text(const uint8_t *bytes, size_t size);

#endif
