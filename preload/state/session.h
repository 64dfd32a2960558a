/* One process's recording: its table, and the facts about it that go there.
 * A forked child finds all of it zero, and begins its own when it starts a thread. */
#ifndef PRELOAD_STATE_SESSION_H
#define PRELOAD_STATE_SESSION_H

#include "collector/collector.h"
#include "preload/base/memory.h"
#include "preload/base/ticks.h"

enum {
    REMARKS_MAX = 8
};

struct process_usage {
    uint64_t cpu_ns, system_ns, minor_faults, peak_resident_bytes;
};

struct session {
    /* NULL until recording begins; then everything below is set. */
    WHOLE_PAGES struct collector *_Atomic collector;
    struct collector *_Atomic restarted; /* see session_restart() */
    uint64_t start_ns;                   /* on the monotonic clock */
    struct process_usage start_usage;
    struct tick_scale first_scale; /* that each thread starts from */
    uint32_t id; /* of the table: never 0, and never that of a table in a parent process */
    uint32_t pid;
    bool has_begun_early; /* because of a seccomp filter, and not of a thread */
    bool is_mapped;       /* whether the table is a file */
    char host[65];

    /* The allocators' system calls from before recording began. They have no stacks. */
    struct sample early_calls[KERNEL_CALLS];
    uint64_t early_check_bytes; /* see record/kernel.c */

    alignas(CAPTURE_ALIGNMENT) atomic_bool has_begun;
    atomic_bool has_restarted;
    atomic_bool has_waited;
    _Atomic uint32_t threads_started;
    _Atomic uint32_t threads_seen;
    _Atomic uint32_t threads_at_once;
    const char *_Atomic remarks[REMARKS_MAX];
    _Atomic int fatal_signal;  /* that a handler of ours has taken, or 0 */
    _Atomic int ending_thread; /* the thread that is making the final report, or 0 */
};

extern HIDDEN struct session session;

/* Begins recording, for a probe that sees a wait when the process has started no thread through the
 * wrappers. startup.c sets it. Safe under the allocator's locks. */
extern HIDDEN void (*session_begin_late)(void);

/* The same for a process with one thread, whose allocator keeps the kernel busy. It must be called
 * from outside the allocator. */
extern HIDDEN void (*session_begin_unthreaded)(void);

/* These note the moment at which the process started, or was forked. */
void session_note_start(void);
void session_note_fork(void);
uint64_t session_start_realtime_ns(void);

/* Returns true to the first caller in each process, which must then call session_begin(). It sets
 * `pid` and `host`. */
bool session_claim(void);

/* Starts to record in a mapped file that is all zero, or in memory if `mapped` is NULL. Returns
 * false if there is no room for that. */
bool session_begin(struct capture_table *mapped, table_reserver *reserve);

/* For an attachment that began so long ago: starts a recording in a collector and a mapped file
 * that are both clear. Two pairs of those may take turns, and `is_second` says which this is. */
bool session_begin_anew(struct collector *collector, struct capture_table *table, bool is_second,
                        uint64_t elapsed_ns);

/* Continues in a fresh table in memory, when the file's content is gone. Safe in a signal handler.
 */
void session_restart(void);

/* Whether there is a recording and it is this process's: a vfork child shares our memory. */
bool session_is_ours(void);

/* Writes what is known of the process into the table, if there is one. */
void session_describe(void);

/* Adds a sentence that the report's reader must see, once. Forked children inherit it, but
 * not one from session_remark_here(). */
void session_remark(const char *sentence);
void session_remark_here(const char *sentence);

/* Sets PROCESS_ flags, here and in forked children. */
void session_add_flags(uint32_t added);

void session_count_threads(int change);

/* Returns a number that only the calling thread has. */
uint32_t session_number_thread(void);

/* What this program has used, without what an earlier one did before an exec. */
struct process_usage session_usage(void);

/* Notes the time and what the process has used, for a capture that may never see its end. */
void session_sample(uint64_t now);

/* The present moment, as the capture counts. */
static inline uint64_t session_now(void)
{
    return os_clock_ns(CLOCK_MONOTONIC) - session.start_ns;
}

static inline struct capture_process *session_process(void)
{
    return &session.collector->table->process;
}

#endif
