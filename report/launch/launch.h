/* Runs a traced command, and gathers the captures of its processes. */
#ifndef REPORT_LAUNCH_LAUNCH_H
#define REPORT_LAUNCH_LAUNCH_H

#include <glib.h>
#include <limits.h>
#include <sys/signalfd.h>
#include <sys/types.h>

#include "collector/run_folder.h"
#include "report/allocators/allocators.h"
#include "report/load/load.h"

/* child.c: Starts the user's command, and waits for it and for signals. */

/* The same exit statuses as env(1) uses. */
enum {
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};

/* Keeps our own files from getting descriptors 0 to `last`. A child still finds those closed. */
void fill_closed_descriptors(int last, int access);

/* Blocks SIGCHLD and these signals (a list ended by 0), which signals_read() then delivers, and
 * ignores SIGPIPE and SIGXFSZ. Children get the original mask and handlers back. Returns a
 * descriptor to poll, or -1 after printing why. */
int signals_block(const int *signals);

/* Returns false if none is pending. */
bool signals_read(int fd, struct signalfd_siginfo *info);

/* Ends this process as the signal does by default, but with no core dump. */
G_GNUC_NORETURN void signals_exit_by(int signal_number);

/* Returns the child's pid. On failure it prints why, and returns the negated exit status. If
 * `streams` is not NULL, the child gets them as stdin, stdout and stderr, and a session of its own.
 * The child is killed if this process dies. */
pid_t child_start(char *const *command, char *const *environment, const int streams[3]);

/* Whether a child has ended, and if so its wait status, unless that pointer is NULL. It leaves the
 * child a zombie, so that its process group's id can't be reused. `flags` is WNOHANG, or 0 to wait.
 */
bool child_has_ended(pid_t pid, int flags, int *wait_status);

/* The pids of our children, without those in `except`, which may be NULL. Returns NULL if the
 * kernel does not list them. */
GArray *children_list(const GArray *except);

/* "exited with status 3" or "was killed by SIGSEGV", as an interned string. */
const char *child_describe_ending(int wait_status);

/* claimed_file.c: The path of a log or a kept capture of `run` and `attach`:
 * see collector/claim.h. */

struct path_request {
    const char *pattern; /* a valid one */
    pid_t pid;
    const char *program;
    bool is_capture;
};

struct claimed_file {
    char *path;
    int error;          /* 0, or why it can't be written */
    const char *notice; /* an interned line, if another file was spared; or NULL */
    int fd;             /* keeps other runs away; -1 for a pipe or a device */
};

/* What is written from now on is not this run's to replace. */
void claimed_files_begin_run(void);

/* The name that the pattern has if nothing is in the way. The caller frees it. */
char *path_of_pattern(const char *pattern, const struct pattern_values *values);
char *path_requested(const struct path_request *request);

/* The caller then puts its file in that place, and releases the claim in any case. */
struct claimed_file claimed_file_take(const struct path_request *request);
void claimed_file_release(struct claimed_file *file);

/* obstacle.c: Tells beforehand whether LD_PRELOAD can get into a program. */

#define LINK_DYNAMICALLY                                                                           \
    "Link it dynamically: in C, leave out -static; in Rust, build with RUSTFLAGS='-C "             \
    "target-feature=-crt-static'"

struct obstacle {
    const char *text;  /* the program, the cause and the cure; NULL if nothing is in the way */
    const char *cause; /* that alone, as in "is statically linked" */
    const char *interpreter; /* if the obstacle is in a script's interpreter */
    bool uses_musl;
};

/* Looks the name up as exec does, and follows a script to its interpreter. A file that can't be
 * found or parsed gives no obstacle: exec will report the error. */
struct obstacle obstacle_find(const char *name);

/* scratch.c: The private temporary folder of one traced run. */

/* No path has a character that LD_PRELOAD can't hold. */
struct scratch {
    char *folder;
    /* Two folders inside it. Under root, processes of other users may use them too. */
    char *run_folder; /* has the budget; see VARIABLE_RUN_FOLDER */
    char *captures;   /* has nothing that `heapjam report` can't read; starts as run_folder does */
    bool is_shared;

    struct budget *budget; /* NULL if it could not be made, and then no process gets room */
    uint64_t budget_bytes; /* what all the run's files may take together */
    uint64_t owed_bytes;   /* taken by scratch_take_room() beyond what the budget had left */
};

bool scratch_create(struct scratch *scratch, GError **error);

/* Creates a file of zeros in the run's folder for the traced processes to map too. NULL if it
 * can't. */
void *scratch_map_shared(const struct scratch *scratch, const char *name, size_t bytes);

/* The library's path, or else that of a link to it which LD_PRELOAD can hold. */
char *scratch_preloadable_path(const struct scratch *scratch, const char *library, GError **error);

/* For the files that this process writes and removes. */
void scratch_take_room(struct scratch *scratch, uint64_t bytes);
void scratch_return_room(struct scratch *scratch, uint64_t bytes);

/* Frees the paths, and unless `keep` is set, removes the folder. */
void scratch_close(struct scratch *scratch, bool keep);

/* The files in a trace's folder of captures. Another user may have made them, so no link is
 * followed. */

/* For the captures that processes record in. The last comma separates the program's name from the
 * number that the library adds if the file exists. */
#define SCRATCH_CAPTURE_PATTERN "%p,%e,.capture"

struct capture_owner {
    pid_t pid; /* 0 if the name is not of that pattern */
    char program[NAME_MAX + 1];
};

struct capture_owner scratch_capture_owner(const char *name);

/* The names of that pattern in the folder, by pid. */
GPtrArray *scratch_capture_list(const char *folder);

/* Opens a regular file that has only one hard link for reading, or returns -1 with errno set. */
int scratch_capture_open(const char *folder, const char *name);

/* For a capture that this version of the library made. */
bool scratch_capture_has_ending(int fd);

void scratch_capture_remove(const char *folder, const char *name);

/* process_end.c: Finds out how a traced process ended, which it can't always record itself. */

struct process_end {
    uint64_t monotonic_ns;
    uint64_t cpu_ns; /* 0 if unknown */
    bool has_status;
    int wait_status;
};

/* A pidfd, or -1 if the process is gone, the kernel has none, or descriptors are running out. */
int process_open(pid_t pid);

/* For a pidfd, or -1, which gives false. */
bool process_has_exited(int pidfd);

/* Whether anything has this pid, be it a process that has ended and has not been reaped. */
bool process_exists(pid_t pid);

/* Fills in the status, which is known once the process is reaped, since Linux 6.15. */
void process_end_read_status(struct process_end *end, int pidfd);

/* The same as the library records where it has its signal handlers. */
enum ending process_ending_of(int wait_status);

/* Completes the capture of a process that recorded no ending. Others are left alone. */
void process_end_record(const struct process_end *end, struct capture_process *process);

/* kept_captures.c: The captures that `heapjam run --capture` keeps. */

struct kept_captures {
    const char *pattern; /* NULL if none are kept; the functions then do nothing */
    const char *folder;  /* of the live captures */
    GHashTable *links;   /* a live capture's name to the path of the link to it */
    bool has_given_notice;
    unsigned failures;
    const char *first_failure;
};

void kept_captures_init(struct kept_captures *kept, const char *pattern, const char *folder);

/* Makes the path that a live capture will be kept at a link to it, so that `heapjam top` finds it
 * while its process runs. */
void kept_captures_link(struct kept_captures *kept, const char *name);

/* Replaces that link by the capture. */
void kept_captures_save(struct kept_captures *kept, const char *name,
                        const struct compact_capture *compact);

/* Removes that link, for a capture that can't be read. */
void kept_captures_unlink(struct kept_captures *kept, const char *name);

/* Returns false, after printing an error, if any could not be kept. */
bool kept_captures_check(const struct kept_captures *kept);

/* Removes the links that are left, unless the folder stays. */
void kept_captures_clear(struct kept_captures *kept, bool folder_stays);

/* ended_captures.c: What a trace has of its processes that have ended: a compact capture of each,
 * in the scratch folder. When those take too much room, a child process merges them into one JSON
 * report there, since putting names to stacks can take seconds and much memory. So the folder has
 * the whole run, for `heapjam report` to read, even if this process is killed. */

struct ended_captures {
    struct scratch *scratch;
    bool use_debuginfod;
    unsigned count;        /* ever added */
    unsigned unseen;       /* those of them whose allocator's waits can't be seen */
    unsigned merged_count; /* the first so many are in the JSON report */
    uint64_t merged_bytes, unmerged_bytes;

    pid_t merger; /* the child, or 0 */
    unsigned merging_count;
    uint64_t merging_bytes; /* that it is to replace, or that the last one failed to */
};

/* Returns false if it could not be written. */
bool ended_captures_add(struct ended_captures *ended, const struct compact_capture *compact);

/* Reaps a merger that has ended, and starts one if that is due. SIGCHLD says when to call it. */
void ended_captures_merge(struct ended_captures *ended);

/* Kills and reaps the merger, if there is one. Nothing is lost but its work. */
void ended_captures_stop_merging(struct ended_captures *ended);

/* The names of the files in the folder of captures, which have each of the processes once. */
GPtrArray *ended_captures_list(const struct ended_captures *ended);

/* live_captures.c: Watches the captures that a trace's processes record in. When a process has
 * ended, its capture is completed with its ending, handed to kept_captures and ended_captures, and
 * removed.
 *
 * A capture's lock says whether its process lives. Events from inotify and from pidfds say when to
 * look. A scan at intervals finds every capture without them, but late: a process that is killed
 * would seem to have lived until then, and its status would be lost. */

struct live_captures {
    struct scratch *scratch;
    struct kept_captures *kept;
    struct ended_captures *ended;
    unsigned count; /* ever found */

    int event_fd;        /* to poll; -1 if there is none */
    int inotify_fd;      /* likewise */
    GHashTable *by_name; /* struct live_capture */
    GQueue to_check;
    uint64_t next_scan_ns;
    bool has_left_empty_file;
};

void live_captures_init(struct live_captures *live, struct scratch *scratch,
                        struct kept_captures *kept, struct ended_captures *ended);
void live_captures_clear(struct live_captures *live);

/* How long the caller may wait for `event_fd` before it calls live_captures_work(). */
int live_captures_timeout_ms(const struct live_captures *live);

/* Does some milliseconds of what there is to do. */
void live_captures_work(struct live_captures *live);

/* For a child that has ended, best before it is reaped. */
void live_captures_note_status(struct live_captures *live, pid_t pid, int wait_status,
                               bool is_command);

/* Takes the capture of every process that has ended, with what is known of its ending by now. Those
 * that are running, and those that can't be read, stay in the folder. */
void live_captures_finish(struct live_captures *live);

/* escapes.c: The descendants that escaped tracing, as far as the library's notes of each exec show
 * them. */

struct escapes {
    struct exec_notes *table; /* NULL if it could not be made */
    uint32_t written;         /* its count at the last look */
    struct escape *found;     /* one for each note */
};

void escapes_init(struct escapes *escapes, struct scratch *scratch);
void escapes_clear(struct escapes *escapes);

/* Looks at the programs that are new, while their files are still there. */
void escapes_examine(struct escapes *escapes);

/* The interned programs whose captures could not reach us. The caller unrefs the array. */
GPtrArray *escapes_lost(struct escapes *escapes);

/* Interned sentences on those that no glob of `ignored` matches. `known` is NULL, or an interned
 * program that has been explained already. The caller unrefs the array. */
GPtrArray *escapes_remarks(struct escapes *escapes, const GPtrArray *ignored, const char *known);

/* trace.c: One traced run of a command. Each of its threaded or busy processes keeps a capture in a
 * private folder, and one report is made of them all. */

struct trace_options {
    char **command;
    const char *allocator; /* from library_find_allocator(), or NULL */
    bool release_stack;
    bool use_debuginfod;
    bool keeps_arguments;
    const char *keep; /* a valid pattern for the paths to save captures to, or NULL */
};

/* It points into itself, so it can't be moved. */
struct trace {
    struct trace_options options;
    struct obstacle obstacle;
    struct scratch scratch;
    char **environment; /* for the command */

    struct live_captures live;
    struct ended_captures ended;
    struct kept_captures kept;
    struct escapes escapes;

    /* The caller fills these in as the command runs. */
    pid_t pid;
    uint64_t start_ns, end_ns;
    uint64_t cpu_ns; /* of all that trace_reap() has reaped, and their descendants */

    /* Set by trace_report(): the number of processes in the report, and of those whose waits are
     * missing. */
    unsigned seen, unseen;
};

/* Creates the scratch folder, and the command's environment from the given one. */
bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error);

/* Sleeps until `signal_fd`, which must deliver SIGCHLD, is readable or the timeout (-1 for none)
 * expires, and may return earlier. Unless `trace` is NULL, it then spends some milliseconds at most
 * on the captures of processes that have ended. It may start a child: see ended_captures.c. */
void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms);

/* Reaps a child that has ended, and returns its wait status. `usage` may be NULL. */
struct rusage;
int trace_reap(struct trace *trace, pid_t pid, struct rusage *usage);

/* Takes the last captures, once the command has been reaped. No child of the trace's is left. */
void trace_finish(struct trace *trace);

/* The interned words of a command that a report may show. The caller unrefs the array. */
GPtrArray *trace_command_words(char **command, bool keeps_arguments);

/* Frees the trace, and removes its scratch folder unless `leave` is set. */
void trace_close(struct trace *trace, bool leave);

/* After trace_finish(): the merged report of all processes, not yet ranked. Its note says which are
 * missing, and why. */
struct report *trace_report(struct trace *trace, struct input_reader *reader);

/* supervise.c: Runs the traced command, forwards signals to it, and waits for it and its
 * descendants. */

struct command_outcome {
    int wait_status;
    bool descendants_running;
};

/* Blocks the signals to forward, and returns as signals_block() does. Call it before creating any
 * file that must be cleaned up. */
int supervise_prepare(void);

/* Waits until the command ends. With `wait_for_all` it then waits for the descendants too, until
 * they end or a signal such as SIGINT arrives. Returns 0, or the exit status if it could not
 * start. */
int supervise(struct trace *trace, int signal_fd, bool wait_for_all,
              struct command_outcome *outcome);

/* Lets SIGINT and SIGTERM interrupt a report that takes long to make. The captures are then
 * kept. */
void supervise_allow_interrupt(const struct trace *trace);

#endif
