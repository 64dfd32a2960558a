/* glibc's internals, and the real functions behind the wrappers. */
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

/* glibc.c: What heapjam relies on inside glibc, apart from its malloc, which
 * probes/glibc.c knows. */

/* A name that only glibc exports. */
#define LIBC_MARK "gnu_get_libc_version"

/* gprof's hook. The C runtime's _init() in each library calls it if anyone defines it: after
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
bool libc_find(struct object *libc);

/* Whether an address is in libc or the dynamic loader. */
bool libc_contains(uintptr_t address);

/* Whether glibc's version is this one, such as "2.34", or a later one. */
bool libc_is_at_least(const char *version);

/* Call while the host has one thread, or the next function is always false before glibc 2.32. */
void libc_watch_for_threads(void);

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

/* False while dlopen() is still preparing the object. Before 2.35 that is only mapping it. */
bool libc_is_relocated(const struct link_map *map);

/* Whether libc_object_at() is cheap, as it is from glibc 2.35. */
bool libc_object_at_is_fast(void);

/* For one of libc's own locks, or a pthread mutex. Both start with a word that is 0 when free. */
static inline bool libc_lock_is_held(uintptr_t lock)
{
    return atomic_load_explicit((const atomic_int *)lock, memory_order_relaxed) != 0;
}

/* Whether unlocking a mutex that the caller holds will wake a thread. */
static inline bool libc_mutex_has_sleepers(const void *mutex)
{
    return atomic_load_explicit((const atomic_int *)mutex, memory_order_relaxed) > 1;
}

/* link_map.c: The private part of glibc's struct link_map. */

/* Sets object_segment_finder, if that part is as expected. Call it before any object is opened. */
void link_map_start(void);

/* real.c: The functions that come after ours in the search order, to which the wrappers forward. */

/* clang-format off */
#define REAL_FUNCTIONS(ROW) \
    ROW(malloc) ROW(free) ROW(calloc) ROW(realloc) ROW(posix_memalign) ROW(aligned_alloc) \
    ROW(memalign) ROW(valloc) ROW(pvalloc) ROW(malloc_usable_size) ROW(malloc_trim) \
    ROW(mallinfo) ROW(mallinfo2) ROW(malloc_stats) ROW(malloc_info) ROW(mallopt) ROW(dlmopen) \
    ROW(mlockall) ROW(pthread_create) ROW(thrd_create) ROW(dlclose) ROW(_exit) ROW(execve) \
    ROW(execv) ROW(execvp) ROW(execvpe) ROW(fexecve) ROW(execveat) ROW(posix_spawn) \
    ROW(posix_spawnp) ROW(system) ROW(popen) ROW(sigaction) ROW(signal) ROW(sysv_signal) \
    ROW(sigset) ROW(raise) ROW(kill) ROW(killpg) ROW(sigqueue) ROW(tgkill) ROW(pthread_kill) \
    ROW(pthread_mutex_lock) ROW(pthread_mutex_trylock) ROW(pthread_mutex_unlock)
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
