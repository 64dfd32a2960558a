/* What the library knows of the process and of each thread. */
#ifndef PRELOAD_STATE_STATE_H
#define PRELOAD_STATE_STATE_H

#include "collector/collector.h"
#include "preload/base/memory.h"
#include "preload/base/ticks.h"
#include "preload/elf/elf.h"

/* allocator.c: The process's allocators, and what can and can't be seen of each. */

struct allocator;

/* Fills in the name and whatever else is certain of a lock. While the name stays empty it is called
 * again, each time a thread's count of waits for it doubles. Two threads may run it at once. */
typedef void lock_describer(const struct allocator *allocator, struct capture_lock *lock);

struct allocator {
    struct capture_allocator facts;
    unsigned index;
    struct object object;
    struct range code;         /* its own, within the object; empty if that is unknown */
    lock_describer *describe;  /* may be NULL */
    const struct probe *probe; /* NULL if there is none for it */
    bool was_loaded_by_main_thread;
    bool has_settings, is_queried; /* see the probe's read_settings() and query() */
    bool is_unloaded;
};

/* The first is the one behind malloc(). The list only grows, and one thread at a time adds
 * to it. */
extern HIDDEN struct allocator allocators[CAPTURE_ALLOCATORS];
extern HIDDEN _Atomic unsigned allocator_count;

/* What the wrappers know of that first one. */
extern HIDDEN struct wrapped_allocator {
    bool is_direct; /* whether they forward straight to it */

    /* The probe's block_size(), or NULL if the blocks that they see may be another's. */
    size_t (*block_size)(void *block);
} wrapped_allocator;

/* Adds one with full coverage, or returns the entry that it had when its file was last loaded.
 * Returns NULL if the list is full. */
struct allocator *allocator_add(const char *name, const struct object *object);

void allocator_set_code(struct allocator *allocator, struct range code);

/* The file's name, or "the program". */
const char *allocator_module_name(const struct allocator *allocator);

/* Whether it is in a library that is named after it, and so holds nothing else. */
bool allocator_has_own_library(const struct allocator *allocator);

/* The first asks the loader. An allocator that was unloaded stays in the list. */
bool allocator_is_loaded(const struct allocator *allocator);
void allocator_note_unloaded(struct allocator *allocator);

/* For another attachment: each counts as unloaded and unused, until it is added again. */
void allocators_start_again(void);

/* The one whose own code is at this address, or NULL. Safe anywhere. */
const struct allocator *allocator_at(uintptr_t address);

/* Adds to the settings that are in force, or changes one. Returns whether that is news. */
bool allocator_note_setting(struct allocator *allocator, const char *key, int64_t value);

/* Lowers the coverage, and adds to the note what is unseen, why, and what to do about it. A
 * sentence that is there already is not repeated. */
__attribute__((format(printf, 3, 4))) void allocator_limit_coverage(struct allocator *allocator,
                                                                    enum coverage coverage,
                                                                    const char *format, ...);

/* The same for a hook that could not be installed. */
void allocator_note_hook_failure(struct allocator *allocator, int negative_errno);

/* session.c: One process's recording: its table, and the facts about it that go there.
 * A forked child finds all of it zero, and begins its own when it starts a thread. */

/* A library that adds to the tracer learns of its work through an observer. libheapjam.so has none.
 * See startup_add_observer(). */
struct observer {
    /* Once, when recording begins. Unless a constructor has started one, there is no second thread
     * yet. */
    void (*start)(void);

    /* After a wrapped call in which the calling thread waited. */
    void (*on_wait)(const struct capture_lock *lock, enum operation operation);

    /* Writes the observer's own figures, whenever the process's are updated. */
    void (*describe)(struct capture_process *process);
};

/* NULL if there is none. */
extern HIDDEN const struct observer *_Atomic observer;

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
    uint64_t start_ticked_ns;      /* its CPU time then, as the timer ticks count it */
    struct tick_scale first_scale; /* that each thread starts from */
    uint32_t id; /* of the table: never 0, and never that of a table in a parent process */
    uint32_t pid;
    bool has_begun_early;  /* with one thread */
    bool stays_unrecorded; /* while it has one thread, for lack of room */
    bool is_mapped;        /* whether the table is a file */
    char host[65];

    /* The system calls and CPU samples from before recording began. They have no stacks. */
    struct sample early[ROLE_END - ROLE_KERNEL];
    uint64_t early_check_bytes; /* see record/unthreaded.c */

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

/* The same for a process with one thread. It must be called from outside the wrapped allocator,
 * and calls the allocators only if it may query them. */
extern HIDDEN void (*session_begin_unthreaded)(bool may_query);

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

/* Continues in a fresh table in memory, when the file's content is gone. Safe in a
 * signal handler. */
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

/* Notes whether the CPU samples can still be trusted. */
void session_check_sampling(void);

void session_count_threads(int change);

/* Returns a number that only the calling thread has. */
uint32_t session_number_thread(void);

/* What this program has used, without what an earlier one did before an exec. */
struct process_usage session_usage(void);

/* Notes the time and what the process has used, for a capture that may never see its end. */
void session_sample(uint64_t now);

/* allocator_note_setting(), for one that the host changes as it runs. */
void session_note_setting(struct allocator *allocator, const char *key, int64_t value);

/* cpus.c: How much CPU the process can have. */

void cpus_begin(void);

/* It takes a descriptor, which the host may be about to want. So it is only for an ending, and for
 * a long wait, which takes some anyway. */
void cpus_sample(struct capture_process *process);

/* Adds the calling thread's CPUs to the process's, as a runtime may pin each thread to one. */
void cpus_note_thread(struct capture_process *process);

/* The present moment, as the capture counts. */
static inline uint64_t session_now(void)
{
    return os_clock_ns(CLOCK_MONOTONIC) - session.start_ns;
}

static inline struct capture_process *session_process(void)
{
    return &session.collector->table->process;
}

/* thread.c: What the slow path knows of the calling thread. The fast path's part is in call.h. */

#define SHORT_WAIT_NS UINT64_C(50000)

enum {
    /* Above this many short waits a second, a thread charges the holder for only a sample. */
    EXACT_WAITS_PER_SECOND = 10000,
    SAMPLES_PER_SECOND = 2000,
    WEIGHT_MAX = 256,
};

/* The scheduler's counters, as they were at one moment. */
struct usage {
    uint64_t at_ns; /* 0 if they were never read */
    uint64_t cpu_ns;
    uint32_t sleeps, preemptions;
    bool is_forbidden; /* by a seccomp filter */
};

struct thread {
    uint32_t session; /* all else is stale unless this is the session's id */
    uint32_t number;
    uint32_t lane;
    uint32_t home_arena; /* the `arena` of the last contended lock that it allocated under */
    uint32_t name_index;
    /* The last lock that lock_note_thread() was told of, by its argument `allocating`. */
    uintptr_t noted_lock[2];
    uintptr_t described; /* the last lock that a sleep tried to name */
    /* Spinning that was not yet charged when the thread got this lock: an earlier
     * holder's doing. */
    struct {
        uintptr_t lock;
        uint64_t ns;
    } inherited;
    char name[CAPTURE_NAME_BYTES];
    struct usage usage;
    struct tick_scale scale;
    uint64_t renewal_ticks; /* when the scale and the weight are next renewed */
    uint32_t recent_waits;  /* the short ones, since they last were */
    uint32_t peak_rate;     /* of those, a second; it fades with time */
    uint32_t weight; /* one in this many short waits is charged to the holder: a power of two */
    uint32_t random;
    /* Its latest run of an allocator's system calls, with little between them. */
    struct {
        uint64_t end_ticks, busy_ticks;
        uint64_t read_ns, cpu_ns; /* a moment just before some call, and its CPU time then */
    } kernel;
};

extern HIDDEN THREAD_LOCAL struct thread this_thread;

void thread_register(void);

/* The session must have begun. */
static inline struct thread *thread_get(void)
{
    if (unlikely(this_thread.session != session.id))
        thread_register();
    return &this_thread;
}

void thread_renew_now(struct thread *thread);

/* Call it before converting a reading of the ticks. About once a millisecond it reads the kernel's
 * clock, so it is not for a thread that holds a lock after a short wait. */
static inline void thread_renew(struct thread *thread, uint64_t ticks)
{
    /* The second test finds a counter that has started again. */
    if (unlikely(ticks > thread->renewal_ticks || ticks < thread->scale.ticks / 2))
        thread_renew_now(thread);
}

/* A reading of the ticks, as a moment of the capture. */
static inline uint64_t thread_moment(const struct thread *thread, uint64_t ticks)
{
    uint64_t ns = ticks_monotonic_ns(&thread->scale, ticks);
    return ns > session.start_ns ? ns - session.start_ns : 0;
}

/* The weight with which a wait that begins now is charged to the holder, or 0. */
static inline uint32_t thread_draw_weight(struct thread *thread)
{
    thread->random = thread->random * 1664525 + 1013904223;
    return (thread->random >> 24) & (thread->weight - 1) ? 0 : thread->weight;
}

struct usage thread_usage_now(void);

void thread_refresh_now(struct thread *thread, uint64_t now);

/* Reads the name and the counters again, which takes three system calls, if they are stale. */
static inline void thread_refresh(struct thread *thread, uint64_t now)
{
    if (unlikely(now > thread->usage.at_ns + MILLISECOND || !thread->usage.at_ns))
        thread_refresh_now(thread, now);
}

#endif
