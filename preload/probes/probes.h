/* Finds the host's allocators, and hooks their locks and system calls. */
#ifndef PRELOAD_PROBES_PROBES_H
#define PRELOAD_PROBES_PROBES_H

#include <pthread.h>
#include <stdatomic.h>

#include "preload/record/record.h"

/* A probe is the code that sees one allocator's waits. A new one is a file or folder here, and a
 * row in the table in table.c. Only `name` and `attach` are required. */

struct probe {
    const char *name;
    const char *marks[2]; /* a malloc() beside one of these exports is this allocator's */

    /* Whether it has entry points that bypass malloc() and free(). See entry_points.c. */
    bool has_entry_points;

    /* Hooks the locks of the allocator's object, which may hold other code too. It is called again
     * if that is loaded again. Other threads may be running. It must not call the allocator. */
    void (*attach)(struct allocator *allocator);

    /* For the allocator that is in every process, and that a host may use beside another. It is
     * called at startup, whichever allocator malloc() belongs to. */
    void (*watch_always)(struct allocator *allocator);

    /* For that one too: whether its code can't be told from the rest of libc, so that only the
     * system calls within wrapped calls are its own. And, or NULL, how much of a mapping that it
     * unmaps was in use. */
    bool is_scattered;
    size_t (*bytes_in_use)(const void *at, size_t bytes);

    /* Whether any thread may free a block later, whatever the host does meanwhile. */
    bool allows_deferred_frees;

    /* Reads the allocator's settings from the environment. */
    void (*configure)(struct allocator *allocator, char **environment);

    /* Reads them from the allocator, on any thread, with no lock and no effect on it. Returns false
     * to be called again, if the allocator has not started yet. */
    bool (*read_settings)(struct allocator *allocator);

    /* Asks the allocator about itself, once, from outside it, before the host starts a thread.
     * Returns false to be called again, as when `routine` starts one of its own threads. */
    bool (*query)(struct allocator *allocator, const void *routine);

    /* The usable size of the block that the calling thread is freeing, or 0. It is called inside
     * the allocator, when that free first has to wait. The block may be free by then, so this must
     * ask the allocator nothing that it could object to. */
    size_t (*block_size)(void *block);

    /* Before each of the host's calls of mallctl() and its relatives. */
    void (*on_control)(void);

    /* After each of the host's calls of mallctl() that set a value. */
    void (*on_write)(struct allocator *allocator, const char *name, const void *value);

    /* After each of the host's calls of mallopt() that succeeded. */
    void (*on_mallopt)(struct allocator *allocator, int parameter, int value);
};

/* table.c: The probes. A new one is a row in table.c. */

/* By its marks, or by its name. NULL if there is none. */
const struct probe *probe_for(const struct object *object);
const struct probe *probe_named(const char *name);

/* probes.c: Finds out which allocator the host uses, and passes each step of startup.h on to its
 * probe. */

void probes_attach(const struct object *heapjam);
void probes_configure(char **environment);
void probes_search(void);
void probes_on_mallopt(int parameter, int value);

/* search.c: Looks for allocators in every object that is loaded. A process without threads is not
 * searched.
 *
 * These need little of the caller's stack, and leave errno alone. One thread searches at a time.
 * Another waits for it for up to a second, and then leaves its own object to a later search. */

/* Before the first thread: attaches the probes to all that is loaded. */
void search_start(void);

/* The object at this address is relocated, and its constructors are next. */
void search_before_constructors(uintptr_t address);

/* These three find an object that was built to come without that notice. Waits may have been missed
 * by then, so its coverage is lowered. They also read the settings of allocators that have started,
 * and the first may call those, unless it is called from one. */
void search_before_thread(const void *routine, bool in_allocator);
void search_before_unload(const void *handle);
void search_at_ending(void);

/* A namespace has another libc, which can only be named. */
void search_before_namespace(const char *library);

void search_after_unload(void);
void search_after_fork(void);

/* recognise.c: Tells which allocators an object holds, whether or not it has symbols. */

enum {
    RECOGNISED_MAX = 6
};

struct recognised {
    unsigned count;
    const char *names[RECOGNISED_MAX]; /* of their probes */
    char jemalloc_prefix[32];          /* of its settings: "je_" if it reads JE_MALLOC_CONF */
};

void recognise_configure(char **environment);

/* Most objects are ruled out by their imports. Of the others it reads the file, as
 * elf.h says. */
void recognise(const struct object *object, struct recognised *found);

/* The name of a function that most of that allocator's code can be reached from, or NULL. */
const char *recognise_internal_function(const char *allocator);

/* secondary_allocators.c: The allocators that share a process with the one behind malloc(). One
 * thread at a time. */

/* When an object was found. */
enum arrival {
    ARRIVAL_BEFORE_THREADS,
    ARRIVAL_NEW,    /* before any of its code ran */
    ARRIVAL_LATE,   /* when it started a thread */
    ARRIVAL_MISSED, /* too late to attach to it */
};

/* Lists one and attaches its probe. Returns NULL if the list is full. */
struct allocator *secondary_attach(const struct probe *probe, const struct object *object);

/* The same for each that the object is found to hold, and that isn't listed yet. */
void secondary_attach_all(const struct object *object, enum arrival arrival);

/* Lists the libc of a namespace, which `library` is being opened in. */
void secondary_note_namespace(const char *library);

/* query_settings.c: Asks the allocators about themselves, each once it has started. The predicates
 * are safe from any thread. The others are for one thread at a time, while no object can be
 * unloaded. */

/* See read_settings() in struct probe. */
bool query_has_unread_settings(void);
void query_read_settings(void);

/* See query() there. */
bool query_is_needed(void);
void query_allocators(const void *routine);

/* In a running host, it is one of the host's own threads that asks an allocator about itself, and
 * it must not hang on a lock that is stuck. So the hooks abandon a question whose lock stays taken.
 * One thread at a time. Under a preload all of this only passes calls on. */

extern HIDDEN _Atomic pthread_t query_thread;

/* Starts a series of questions. Once one is abandoned, so are the rest. */
void query_begin(bool may_abandon);
bool query_was_abandoned(void);

/* The question may change nothing that its locks guard, as it can end at any of them. Returns false
 * if it was abandoned. */
bool query_ask(void (*question)(void *), void *argument);

/* The rest is for hooks. */
static inline bool query_is_running(void)
{
    return HEAPJAM_ATTACHED && unlikely(query_thread) && query_thread == pthread_self();
}

/* Returns false if the mutex stays taken. Outside a series that may be abandoned, it waits. */
bool query_try_lock(pthread_mutex_t *mutex);

/* The first returns with the mutex locked, or not at all. Both keep a list for the third, which
 * unlocks those and ends the question. */
void query_lock(pthread_mutex_t *mutex);
void query_note_unlock(const pthread_mutex_t *mutex);
_Noreturn void query_abandon(void);

/* entry_points.c: The entry points that only some allocators have: C++'s operators and jemalloc's
 * own interface.
 *
 * We can't export these names. A host that finds mallocx concludes that jemalloc is loaded,
 * and our operator new would have nothing to forward to when a C host loads a C++ plugin. So the
 * allocator's own symbols are pointed at the wrappers. Otherwise the operators reach malloc. */

/* Any operator, or other function with up to three integers or pointers, which are passed on in
 * registers. */
typedef void *extension_function(uintptr_t a, uintptr_t b, uintptr_t c);

enum {
    NEW_FORMS = 8,
    DELETE_FORMS = 8,
    SIZED_DELETE_FORMS = 4,
};

/* The allocator's own functions; NULL where it has none. */
struct entry_points {
    bool are_wrapped;
    extension_function *new[NEW_FORMS];
    extension_function *delete[DELETE_FORMS];
    extension_function *sized_delete[SIZED_DELETE_FORMS];
    void *(*mallocx)(size_t, int);
    void *(*rallocx)(void *, size_t, int);
    size_t (*xallocx)(void *, size_t, size_t, int);
    void (*dallocx)(void *, int);
    void (*sdallocx)(void *, size_t, int);
    int (*mallctl)(const char *, void *, size_t *, void *, size_t);
    int (*mallctlnametomib)(const char *, size_t *, size_t *);
    int (*mallctlbymib)(const size_t *, size_t, void *, size_t *, void *, size_t);
    void (*malloc_stats_print)(void (*)(void *, const char *), void *, const char *);
};

extern HIDDEN struct entry_points entry_points;

/* `is_next` says that no other library's malloc stands between ours and the allocator's. */
void entry_points_wrap(const struct object *owner, bool is_next, struct allocator *allocator);

/* sleeps.c: Sees an allocator sleep on a pthread mutex, or through syscall(SYS_futex). Short spins
 * go unseen. Only the calls from `allocator->code` count, and any number of allocators may be
 * watched.
 *
 * A sleep that is counted here makes the coverage partial: where it was none something is seen
 * after all, and where it was full the probe has missed a wait. */

/* For an allocator of whose locks nothing is known, so that each sleep is a wait. Returns the
 * coverage to start with: partial if it has mutexes. Importing syscall() says nothing. */
enum coverage sleeps_watch(struct allocator *allocator);

/* The same for one whose futexes are locks of the usual kind, where a thread that slept calls
 * FUTEX_WAKE when it unlocks. Its sleeps until then are one wait. Returns 0 or -errno. */
int sleeps_watch_futex_locks(struct allocator *allocator);

/* For a probe that sees the start and end of a wait itself: the calling thread's sleeps on futexes
 * are part of this wait. Returns what to pass at its end, since a signal handler may wait too. */
struct wait *sleeps_within(struct wait *wait);

/* The functions behind these hooks and jemalloc's, found by name. In a program built without -fPIE,
 * our own imports of them may point to its PLT stubs, and so to the hooks. */
extern HIDDEN struct unhooked {
    int (*trylock)(pthread_mutex_t *), (*lock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
    int (*wait)(pthread_cond_t *, pthread_mutex_t *);
    int (*timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
    long (*syscall)(long, ...);
} unhooked;

void unhooked_find(void);

/* kernel_calls.c: Sees the system calls with which an allocator gets and returns memory. */

/* Hooks the calls that `allocator->object` makes through its imports, and the direct ones in
 * `allocator->code` of such functions of its own. Only calls from that code are counted, and none
 * is changed. The first use must be at startup. */
void kernel_calls_watch(struct allocator *allocator);

/* Whether the block lies in a mapping that the thread's present call has made. */
bool kernel_calls_have_just_mapped(const void *block);

/* call_sites.c: Pointing an object's direct calls of its own functions at hooks, however far away
 * those are. */

/* Points the direct calls of up to 32 functions, and jumps to them, that lie in `code` at the
 * targets, which it may change. Returns how many of those `code` calls at all, or -errno. One
 * thread at a time. */
int call_sites_redirect(const struct object *object, struct range code,
                        struct call_redirection *list, size_t count);

#endif
