/* Traces a process that is already running. docs/safety.md has the method. */
#ifndef REPORT_ATTACH_ATTACH_H
#define REPORT_ATTACH_ATTACH_H

#include <elf.h>
#include <glib.h>
#include <libelf.h>
#include <sys/types.h>

#include "collector/common/attach.h"
#include "report/load/load.h"

/* target.c: A running process, as /proc shows it. Nothing here stops or changes it, except
 * target_write(). Errors name the cause and the cure. */

struct target {
    pid_t pid;
    pid_t member;        /* a thread that is alive: the first may have ended */
    const char *program; /* its file's name */
    int folder;          /* its own in /proc; a lock on this keeps a second heapjam away */
    int memory;          /* which fails once the process has ended, or executed another program */
    GArray *mappings;    /* struct mapping, in order, with paths from g_intern_string() */
    GPtrArray *command;  /* its words */
};

/* Call target_close() whatever it returns. */
bool target_open(struct target *target, pid_t pid, GError **error);
void target_close(struct target *target);

/* Whether libheapjam.so was preloaded into it. If so, `capture` gets the path of its live
 * capture, for the caller to free, or NULL. */
bool target_is_preloaded(const struct target *target, char **capture);

void target_read_mappings(struct target *target);

/* Whether it is of glibc's libc. */
bool mapping_is_libc(const struct mapping *mapping);

/* The first whose file's name starts like this, or NULL. */
const struct mapping *target_mapping_named(const struct target *target, const char *start);
const struct mapping *target_mapping_at(const struct target *target, uint64_t address);

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size);
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size);

/* Each opens the file of a table that the library has made there: by its descriptor, or by its
 * mapping, which takes more privilege. For any other file they fail with ENOENT. */
int target_open_own_file(const struct target *target, int its_fd);
int target_open_mapping(const struct target *target, uint64_t start, size_t bytes);
bool target_may_open_mappings(const struct target *target);

/* Its threads, the first one first. The caller unrefs the array of pid_t. */
GArray *target_threads(const struct target *target);

/* The content of /proc/PID/task/THREAD/NAME, or "". The caller frees it. */
char *target_thread_file(const struct target *target, pid_t thread, const char *name);

#define USE_RUN "Start it with 'heapjam run' instead"

/* Sets an error that starts "cannot attach to PROGRAM (pid N): ", and returns false. */
bool target_refuse(const struct target *target, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* checks.c: Finds what would make attaching fail, or harm the process, without touching it. */

bool target_check(struct target *target, bool despite_seccomp, GError **error);

/* Whether any of its threads has a seccomp filter by now. */
bool target_has_filter(const struct target *target);

/* host_modules.c: A target's modules, as its loader has them in memory. Their files may be gone,
 * and aren't read. */

struct host_module {
    const struct target *target;
    const char *path; /* of its mappings */
    uint64_t bias, dynamic;
    bool is_program, is_libc, is_loader;
    bool is_permanent; /* it came with the program, and can't be unloaded */
    uint64_t symbols, strings, string_bytes, gnu_hash, sysv_hash, versions;
    struct range relocations[2]; /* those that name a symbol; the second are the PLT's */
};

/* In load order, as struct host_module; empty if the target has no such loader. The target's
 * mappings are read again. The caller unrefs it. */
GArray *host_modules_read(struct target *target);

struct host_symbol {
    const struct host_module *module; /* NULL if there is no such symbol */
    uint64_t address;
    unsigned type;
    bool has_version;
};

/* The first definition among the permanent ones. */
struct host_symbol host_modules_find(const GArray *modules, const char *name);

/* A word that the loader sets to the address of a symbol. */
struct host_import {
    uint64_t slot;
    char name[32]; /* cut short if it is longer */
    bool is_in_plt, is_function, is_defined;
};

/* The caller unrefs each array. The second is of Elf64_Phdr, and has the loaded segments. */
GArray *host_module_imports(const struct host_module *module);
GArray *host_module_segments(const struct host_module *module);

/* image.c: libheapjam-attach.so and libunwind, as they are to lie in a target's memory. The
 * target's loader takes no part, as it would allocate, open files and wait for its lock. */

/* libunwind comes first, then the library, and then the control block. */
struct image {
    struct image_file {
        Elf *elf;
        size_t start;                /* in the image */
    } libunwind, library;            /* the first has no `elf` if it is not installed */
    size_t writable, control, entry; /* likewise */
    size_t bytes;
    uint32_t checksum;
    GBytes *stub;
    GArray *imports; /* of uint64_t: the target's address for each of the library's symbols */
};

/* Call image_close() whatever it returns. */
bool image_open(struct image *image, const GArray *modules, GError **error);
void image_close(struct image *image);

/* Writes it at `address` in the target, where there are zeros. */
bool image_write(const struct image *image, const struct target *target, uint64_t address);

/* triggers.c: The stub in a target, and the import slots that lead to it: see
 * collector/common/attach.h. */

/* Sets of slots. */
enum {
    /* The allocator's functions in the permanent modules; and the calls that unload a module or
     * install a seccomp filter, which must not pass unseen. */
    TRIGGERS_FIRST = 1,
    /* The same in the other modules and in those without a PLT; and what a built-in allocator
     * calls.
     */
    TRIGGERS_SECOND = 2,
    TRIGGERS_WRAPPED = 4, /* the allocator's functions alone, once they lead to the library */
    TRIGGERS_OUTSIDE = 8, /* common calls, which are rarely made from inside an allocator */
};

struct triggers {
    struct target *target;
    uint64_t stub, data; /* their addresses */
    uint32_t stride;
    bool may_bind[ATTACH_TRIGGERS]; /* a lazy slot would certainly get the target */
    uintptr_t originals[ATTACH_TRIGGERS];
    GArray *slots;
    GHashTable *known_modules; /* the set of their dynamic sections' addresses */
};

/* Finds the stub of an earlier attachment, or writes one. Clear it whatever this returns. */
bool triggers_place(struct triggers *triggers, struct target *target, const GArray *modules,
                    const struct image *image, GError **error);
void triggers_clear(struct triggers *triggers);

/* Finds the slots of modules that are new. That may take long. */
void triggers_add_modules(struct triggers *triggers, const GArray *modules);

/* Points these sets of slots at the stub, and all others away from it. Not while the library is
 * putting its hooks in. */
void triggers_arm(const struct triggers *triggers, unsigned sets);

/* sleepers.c: Threads that sleep on a lock without having passed a hook, as /proc shows them. They
 * began before the hooks went in, and a process that is wholly stuck makes no call that could put
 * any in. */

/* One that was seen twice, and had not run in between. Times are on our monotonic clock. */
struct sleeper {
    uint64_t lock;
    uint64_t start_ns, end_ns; /* the second is 0 while it sleeps */
    unsigned arena;            /* the number of glibc's whose lock that is, plus one; or 0 */
    uint64_t caller;           /* the nearest return address outside libc, or 0 */
    const char *caller_path;
};

struct sleepers {
    const struct target *target;
    GPtrArray *found;   /* struct sleeper */
    GHashTable *asleep; /* by thread */
    GArray *to_look_at; /* the rest of this round's threads */
    uint64_t round_ns;
};

/* Looks at every thread twice. Those that it finds count from 0. */
void sleepers_begin(struct sleepers *sleepers, const struct target *target);
void sleepers_clear(struct sleepers *sleepers);

/* The first looks at a few threads, if that is due, and the second at all. */
void sleepers_step(struct sleepers *sleepers);
void sleepers_finish(struct sleepers *sleepers);

/* The index of the table's allocator whose lock that is, or -1. */
int sleeper_allocator(const struct sleeper *sleeper, const struct capture_table *table,
                      const GArray *modules);

/* attachment.c: heapjam's side of an attachment: getting the library into a target, and its hooks
 * out again. */

struct attachment_options {
    unsigned depth, unwind;
    bool exact, arguments, despite_seccomp;
    bool is_in_tree; /* its report will be merged with others */
};

struct attachment {
    struct target *target;
    GArray *modules;                         /* struct host_module, as they were at first */
    const struct host_module *malloc_module; /* one of those, or NULL */
    struct image image;
    struct triggers triggers;
    struct sleepers sleepers;

    struct attach_data data; /* copies of the target's, as of the last step */
    struct attach_request request;
    struct attach_reply reply;
    unsigned armed;                /* the sets of triggers */
    unsigned visits;               /* that were answered */
    uint64_t armed_ns, sampled_ns; /* when those were, and the usage */

    uint64_t rearmed_cpu_ns[2]; /* its CPU time at the last two rounds of arming */

    int table;                       /* its file, which outlives the target; or -1 */
    struct capture_process *process; /* mapped from that */
    int failure;                     /* an errno of ours or of the stub's */
    uint64_t start_ns, end_ns;       /* of the time that is covered */
    struct process_usage first_usage, usage;
    bool despite_seccomp, is_in_tree;
    bool began_late; /* the time before that is left out, as the target was busy in it */
    bool has_ended;  /* the target has, or has executed another program */
};

/* Returns true once the target's next allocator call will be recorded. Call attachment_close() in
 * any case. */
bool attachment_begin(struct attachment *attachment, struct target *target,
                      const struct attachment_options *options, GError **error);

/* Answers the target's threads. Returns the milliseconds until the next call is due, or -1 if the
 * target has ended or can't record. */
int attachment_step(struct attachment *attachment);

/* Takes the hooks out. Returns false if the target could not record. */
bool attachment_end(struct attachment *attachment, GError **error);

/* Whether the library has begun to record, and whether it has seen the end as well. */
bool attachment_has_begun(const struct attachment *attachment);
bool attachment_was_ended_by_library(const struct attachment *attachment);

/* Whether it has used next to no CPU time since the start. */
bool attachment_was_idle(const struct attachment *attachment);

void attachment_close(struct attachment *attachment);

/* attached_capture.c: The capture of an attachment: the library's table, if it ever began one, and
 * what heapjam has seen from outside. */

/* The table as it is now. Clear `compact` in any case. */
bool attached_capture_peek(const struct attachment *attachment, struct compact_capture *compact);

/* After attachment_end(). `pidfd` is the target's, or -1. Clear `compact` in any case. */
bool attached_capture_make(const struct attachment *attachment, int pidfd, bool has_busy_children,
                           struct compact_capture *compact, GError **error);

/* Saves it under a valid pattern for its path. Returns false after printing why it can't. */
bool attached_capture_keep(const struct compact_capture *compact, const struct target *target,
                           const char *pattern);

/* tree.c: Traces a process and its descendants, each from a child process of ours, so that none of
 * them waits for heapjam while it serves another. */

/* What such a worker has written, and its exit status. */
enum work_result {
    WORK_REPORT,          /* a capture or a JSON report */
    WORK_REFUSAL,         /* why it can't trace the process */
    WORK_REPORT_NOT_KEPT, /* as the first, but --capture failed */
};

/* Runs in the worker. It closes `ready_fd` once it sees the process's calls, and ends on SIGTERM.
 */
typedef enum work_result tree_work(pid_t pid, int signal_fd, int ready_fd, int out);

struct tree_trace {
    struct process_tree tree;
    tree_work *work;
    int signal_fd;
    GHashTable *tracees; /* by pid: those that have a worker, or were refused */
    GHashTable *roots;   /* their root folders, each once */
    GArray *refusals;    /* one for each program */
    GArray *results;
    unsigned workers, left_alone;
    bool is_incomplete; /* a capture could not be kept */
};

/* Returns once the processes that are there now are traced. */
void tree_trace_begin(struct tree_trace *trace, pid_t root, tree_work *work, int signal_fd);

/* Returns the milliseconds until the next call is due, or -1 if all have ended. */
int tree_trace_step(struct tree_trace *trace);

/* Takes all hooks out. */
void tree_trace_end(struct tree_trace *trace);

/* The merged report, not yet ranked, or NULL if no process was traced. It clears the trace. */
struct report *tree_trace_report(struct tree_trace *trace, const struct symbolizer_options *places,
                                 GError **error);

/* Whether a report of the root alone would miss much. */
bool tree_has_busy_descendants(const struct process_tree *tree);

/* A path to the process's root folder that lasts after it has ended, or NULL. */
const char *process_root_folder(pid_t pid);

#endif
