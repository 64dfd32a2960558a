/* The host's libc, and the real functions behind the wrappers.
 *
 * One library serves every libc, so a tree of processes may mix them. It is linked with one, but
 * imports only what all have, and looks the rest up. Each libc is a folder here, which fills in a
 * struct libc, and a row in table.c. */
#ifndef PRELOAD_LIBC_LIBC_H
#define PRELOAD_LIBC_LIBC_H

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <threads.h>
#include <unistd.h>

#include "preload/elf/elf.h"

struct probe;

struct libc {
    const char *mark;                /* a name that only this libc exports */
    struct r_debug *(*loader)(void); /* NULL if the host has another libc */
    const struct probe *probe;       /* of its malloc */

    bool loader_has_versions;      /* it heeds the versions of symbols */
    bool loader_relocates_dynamic; /* it adds the bias to entries of a dynamic section */
    size_t phnum_distance;         /* in a link_map, from the program headers to their number */
    bool constructors_get_arguments;
    bool lacks_unwind_tables;

    /* In a pthread mutex, the index of the int that is 0 when it is free, and that of the int
     * which is above a value when threads sleep on it. */
    unsigned lock_word, sleepers_word;
    int sleepers_above;

    /* Its names for pthread_atfork() and at_quick_exit(), which may take a last NULL. */
    const char *at_fork, *at_quick_exit;

    /* A name that only the library with the functions for threads exports. */
    const char *threads_mark;

    /* Makes any way of starting a thread call libc_note_thread() first, and then either
     * `before_thread` or calloc(). Call it while the host has one thread. */
    void (*watch_threads)(void (*before_thread)(void));

    /* The upper end of the calling thread's stack, unless that is the main one. NULL if a thread's
     * descriptor always lies there. */
    uintptr_t (*stack_end)(void);

    /* Where the count of the arguments is on the main thread's stack, or NULL. */
    const size_t *(*argument_count)(void);

    /* An error's description, or NULL. It neither locks nor allocates. */
    const char *(*error_text)(int number);

    /* For `heapjam attach`, and NULL where that doesn't work: the lock that dlopen() takes, or
     * NULL; and the offset of a thread's id from its pthread_t. */
    pthread_mutex_t *(*loader_lock)(void);
    size_t (*thread_id_offset)(void);
};

extern HIDDEN struct libc host_libc;

/* table.c: Sets host_libc, and the loader's facts. Call it before anything else of the library. */
void libc_choose(void);

/* libc.c: What is the same for every libc. */

/* gprof's hook. With some C runtimes, _init() in each library calls it if anyone defines it: after
 * relocation, before the library's constructors, and in dlopen() with the loader's lock held. */
#define LIBC_INIT_HOOK "__gmon_start__"

/* Call before any function of libc's. From then on our calls of those go to libc itself: sanitizers
 * and profilers replace them with ones that may not be ready, or would count our calls. */
void libc_bind_own_calls(const struct object *heapjam);

/* Call next, on the main thread, before any library can have been opened with dlopen(). */
void libc_start(void);

/* For when that had to be called on another thread. */
void libc_forget_main_thread(void);

bool object_is_libc(const struct object *object);
const struct object *libc_object(void);

/* One of libc's own functions or variables, or NULL. */
void *libc_symbol(const char *name);

void libc_at_fork(void (*in_child)(void));
void libc_at_quick_exit(void (*handler)(void));

/* Whether an address is in libc or the dynamic loader. */
bool libc_contains(uintptr_t address);

/* The first is for a libc with no flag of its own for the next function, and returns false if there
 * is one. The second then turns the flag off. */
bool libc_use_own_thread_flag(void);
void libc_note_thread(void);

/* It turns false just before libc allocates the memory of any second thread. */
bool libc_is_single_threaded(void);

bool libc_is_main_thread(void);

/* The upper end of the calling thread's own stack. pthread_getattr_np() would allocate. */
uintptr_t libc_stack_end(void);

/* The arguments and the environment as the kernel passed them, for code that runs before libc has
 * set `environ`. Sets neither if they can't be found. */
void libc_initial_arguments(char ***arguments, char ***environment);

/* The object that may contain an address, or NULL. It takes no lock, and is safe during another
 * thread's dlopen() or dlclose() if the address is that of a caller. */
const struct link_map *libc_object_at(uintptr_t address);

/* Follow the loader's list no further than this, where another thread may be changing it. */
enum {
    OBJECTS_MAX = 16384
};

/* Whether an item of that list can be read, as far as its link. It costs a system call. */
bool libc_map_is_readable(const struct link_map *map);

/* False while dlopen() is still preparing the object. If the next is false, that may be
 * only mapping it. */
bool libc_is_relocated(const struct link_map *map);

/* Whether libc_object_at() is cheap, as it is if the loader has _dl_find_object(). */
bool libc_object_at_is_fast(void);

/* For a pthread mutex, or an arena's lock. */
static inline bool libc_lock_is_held(uintptr_t lock)
{
    return atomic_load_explicit((const atomic_int *)lock + host_libc.lock_word,
                                memory_order_relaxed);
}

/* Whether unlocking a mutex that the caller holds will wake a thread. */
static inline bool libc_mutex_has_sleepers(const void *mutex)
{
    return atomic_load_explicit((const atomic_int *)mutex + host_libc.sleepers_word,
                                memory_order_relaxed) > host_libc.sleepers_above;
}

/* Sets the loader's `segments_of`, if its struct link_map is as expected. */
void libc_find_segments(void);

/* real.c: The functions that come after ours in the search order, to which the wrappers forward. */

/* clang-format off */
#define REAL_FUNCTIONS(ROW) \
    ROW(malloc) ROW(free) ROW(calloc) ROW(realloc) ROW(posix_memalign) ROW(aligned_alloc) \
    ROW(memalign) ROW(valloc) ROW(pvalloc) ROW(malloc_usable_size) ROW(malloc_trim) \
    ROW(mallinfo) ROW(mallinfo2) ROW(malloc_stats) ROW(malloc_info) ROW(mallopt) ROW(dlmopen) \
    ROW(mlockall) ROW(pthread_create) ROW(thrd_create) ROW(dlclose) ROW(_exit) ROW(execve) \
    ROW(execv) ROW(execvp) ROW(execvpe) ROW(fexecve) ROW(execveat) ROW(posix_spawn) \
    ROW(posix_spawnp) ROW(system) ROW(popen) ROW(sigaction) ROW(signal) ROW(ssignal) \
    ROW(sigset) ROW(raise) ROW(kill) ROW(killpg) ROW(sigqueue) ROW(tgkill) ROW(pthread_kill) \
    ROW(pthread_mutex_lock) ROW(pthread_mutex_trylock) ROW(pthread_mutex_unlock) \
    ROW(sysv_signal) ROW(__sysv_signal)
/* clang-format on */
#define REAL_MEMBER(name) __typeof__(name) *(name);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
struct real {
    REAL_FUNCTIONS(REAL_MEMBER)
    void *(*reallocarray)(void *, size_t, size_t); /* NULL unless the allocator has its own */
};
#pragma GCC diagnostic pop

/* All NULL until real_resolve(). */
extern HIDDEN struct real real;

/* Finds a name, in the version that our wrapper has, after heapjam; or, if it was loaded too late
 * for that, before it. Fills `owner` unless that is NULL. */
void *real_find(const struct object *heapjam, const char *name, struct object *owner);

/* Also withdraws our exports of the functions that this host lacks. Only the first call acts. */
void real_resolve(const struct object *heapjam);

#endif
