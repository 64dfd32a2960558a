/* The ways in which a host ends or enters a sandbox, and the files that it leaves. */
#ifndef PRELOAD_EXIT_EXIT_H
#define PRELOAD_EXIT_EXIT_H

#include <limits.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>

#include "collector/capture.h"
#include "preload/base/os.h"
#include "preload/elf/elf.h"

/* Where the report at the host's end goes. */
struct destination {
    bool summary;     /* on stderr */
    int log;          /* a descriptor, or negative */
    bool log_is_ours; /* a file that we made, and not stderr, a pipe or a device */
    const char *log_name;
    uint64_t deadline_ns; /* for writing to either, on the monotonic clock */
};

/* ending.c: The ways in which a host ends, and the report that each of them leaves. */

/* At startup, and when the first thread starts. */
void ending_attach(const struct object *heapjam);
void ending_prepare(void);

/* Whether the process has anything to write at its end. Under `heapjam run` it has not. */
bool ending_has_output(void);

/* The host is calling _exit(). */
void ending_exit(void);

/* Reports and waits for that. Other threads can't exit until the exec succeeds or has failed. */
void ending_exec(void);
void ending_exec_failed(void);

/* Reports, and dies of the signal. Signals must be blocked. */
void ending_signal(int number);

/* Dies of the signal with no report. It returns only if a debugger discards the signal. */
void ending_die(int number);

/* signals.c: Handlers for the signals that would end the host with no report. They stand in for the
 * default action only, and the host reads back the default: Python, for one, installs its own
 * handler for SIGINT only if it finds that. */

bool signals_is_watched(int number);

/* Installs a handler for each of those signals whose action is the default. */
void signals_watch(void);

/* Before a seccomp filter is installed: takes the handlers out for good, unless it allows all that
 * they need to let the host die of its signal. */
void signals_leave_if_forbidden(void);

/* The handler to install when the host asks for `handler`. */
sighandler_t signals_for_kernel(int number, sighandler_t handler);

/* What the host may see of an installed handler or action. */
sighandler_t signals_for_host(sighandler_t handler);
void signals_action_for_host(struct sigaction *action);

enum signal_target {
    TO_OTHERS,
    TO_THIS_PROCESS, /* and perhaps to others */
    TO_THIS_THREAD,
    TO_ANOTHER_THREAD,
};

struct sending {
    int number; /* 0 if there is nothing to do afterwards */
    bool is_fatal;
    struct sigaction stand_in;
};

/* These go around a call that sends a signal. One that kills the sender's process never returns
 * without heapjam, and so must not return while another thread is on its way to our handler. */
void signals_before_sending(struct sending *sending, int number, enum signal_target target);
void signals_after_sending(const struct sending *sending, bool was_sent);

/* sandbox.c: Sees the host install a seccomp filter through libc, and prepares for what that
 * forbids. */

/* Hooks prctl() and syscall(), once or for each attachment. Before the first system call of ours,
 * as it also takes over the filters that a traced program has left to this one. */
void sandbox_watch(void);

/* Called before a filter is installed, for what would be too late afterwards. */
extern HIDDEN void (*sandbox_before_filter)(void);

/* An environment that passes the filters on to a traced program: the same one, or a copy in `room`,
 * which has as many items as the first function returns. Both are safe in a child of vfork(). */
size_t sandbox_room_for(char *const environment[]);
char **sandbox_environment(char *const environment[], char *room[]);

/* exec_note.c: Tells `heapjam run` which programs this process starts: see
 * collector/run_folder.h. */

/* Maps a file of the run's folder, whose path goes to `path`. Returns its address, or -errno. */
long run_folder_map(const char *name, size_t bytes, char path[PATH_MAX]);

struct exec_note;

/* Call it once the settings are read. It does nothing outside `heapjam run`. */
void exec_note_prepare(void);

enum exec_path {
    EXEC_PATH_PLAIN,
    EXEC_PATH_SEARCHED,
    EXEC_PATH_NAME_ONLY, /* it does not lead to the file */
};

/* These two never wait, and write nothing of the process's own, so they are safe in a child of
 * vfork() and in a signal handler. The note may be NULL. */
struct exec_note *exec_note_add(const char *path, enum exec_path kind, char *const environment[]);
void exec_note_take_back(struct exec_note *note);

/* As a process exits: unless it is recording, it begins to, or adds to the short processes. */
void exec_note_unrecorded_exit(void);

bool exec_note_reaches_folder(void);

/* For a process that could not create its capture. */
void exec_note_lost_capture(void);

/* output_file.c: Opening a log or a capture: see collector/claim.h. */

struct output_file {
    char path[PATH_MAX];
    const char *shown; /* the path as the user would write it */
    ino_t inode;       /* of a regular file, once it is ours; otherwise 0 */
};

/* Notes which file stdout is. Also tells the host's descendants when the run began, if the settings
 * could make two of them choose one name. It replaces `environ`, so it is for the constructor only.
 * `original` is the array that the kernel made. */
void output_file_export_run_start(char **original);

/* Opens an empty, locked file under the pattern's name or a free one like it, or the same file as
 * last time. Returns its descriptor; or warns, and returns -errno. */
int output_file_open(struct output_file *output, const char *pattern, bool is_capture);

/* Dates the file by the precise clock, for the next process to compare. */
void output_file_set_time(int fd);

/* mapped_capture.c: The table as a file. The file is sparse, and takes room only for the parts that
 * are in use.
 *
 * No descriptor stays open. The mapping holds a lock on the file for as long as the host lives,
 * which tells readers that it does, and other hosts not to replace it. Children don't
 * inherit it. */

/* False if `heapjam run` is out of reach, or has little room left for captures. */
bool mapped_capture_has_room(void);

/* Creates HEAPJAM_CAPTURE, and begins the session in it. Warns and returns false if it can't. */
bool mapped_capture_begin(void);

/* For a SIGBUS handler: if the file was truncated, continues in memory and returns true. */
bool mapped_capture_leave_if_truncated(void);

/* Replaces the file by its used part, if it is still ours. Nothing may be recorded afterwards. */
void mapped_capture_compact(void);

/* Writes the used part of the table as a capture. Returns 0 or -errno; see os_write(). */
int capture_write(int fd, uint64_t deadline_ns);

/* plain_report.c: What the library can tell from its own table as the host ends, without the
 * heapjam program. */

/* Whether the report will find that the allocator's CPU time matters. Unless there is a cost in the
 * kernel, the samples must also reach `least_ns`. */
bool table_cpu_matters(uint64_t least_ns);

/* The report of last resort: the totals, and the top stacks as modules and offsets. Where a log
 * file was to have another format, the capture is saved beside it instead. */
void plain_report_write(struct destination to, const char *reason);

/* helper.c: Running `heapjam`, which puts names to the table where libdw and its heap can't harm
 * the host. */

/* Notes where the library is, which is how `heapjam` is found. */
void reporter_locate(const struct object *heapjam);

/* The helper is a short-lived process that shares the host's memory but not its descriptors or
 * signal actions. It stops the host's other threads, opens the log, and runs `heapjam`.
 *
 * The host can't run `heapjam` itself, because a child that execs sends SIGCHLD and can be reaped
 * by wait(). The helper never execs, so the host sees nothing. */

/* The longest that an ending is delayed. */
#define ENDING_LIMIT_NS (12 * SECOND)

struct report_job {
    uint64_t start_ns; /* when the ending began, on the monotonic clock */
    bool is_last_act;  /* the process dies next, so its other threads must not run any more */
    bool compacts;     /* the capture's file as well */
};

/* Writes the summary and the log. One thread at a time, with signals blocked. */
void helper_run(struct report_job job);

#endif
