/* The functions that come after ours in the search order, to which the wrappers forward. */
#ifndef PRELOAD_LIBC_REAL_H
#define PRELOAD_LIBC_REAL_H

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <threads.h>
#include <unistd.h>

#include "collector/common/attributes.h"
#include "preload/elf/object.h"

typedef sighandler_t signal_function(int, sighandler_t);

struct real {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void *(*reallocarray)(void *, size_t, size_t); /* NULL unless the allocator has its own */
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    size_t (*malloc_usable_size)(void *);
    int (*malloc_trim)(size_t);
    struct mallinfo (*mallinfo)(void);
    struct mallinfo2 (*mallinfo2)(void);
    void (*malloc_stats)(void);
    int (*malloc_info)(int, FILE *);
    int (*mallopt)(int, int);

    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    int (*pthread_mutex_lock)(pthread_mutex_t *), (*pthread_mutex_unlock)(pthread_mutex_t *);
    int (*pthread_mutex_trylock)(pthread_mutex_t *);
    int (*thrd_create)(thrd_t *, thrd_start_t, void *);
    void *(*dlmopen)(Lmid_t, const char *, int);
    int (*dlclose)(void *);
    int (*mlockall)(int);
    void (*_exit)(int);
    int (*execve)(const char *, char *const[], char *const[]);
    int (*execv)(const char *, char *const[]);
    int (*execvp)(const char *, char *const[]);
    int (*execvpe)(const char *, char *const[], char *const[]);
    int (*fexecve)(int, char *const[], char *const[]);
    int (*execveat)(int, const char *, char *const[], char *const[], int);
    __typeof__(posix_spawn) *posix_spawn, *posix_spawnp;
    int (*system)(const char *);
    FILE *(*popen)(const char *, const char *);
    int (*sigaction)(int, const struct sigaction *, struct sigaction *);
    int (*raise)(int);
    int (*kill)(pid_t, int);
    int (*killpg)(pid_t, int);
    int (*sigqueue)(pid_t, int, union sigval);
    int (*tgkill)(pid_t, pid_t, int);
    int (*pthread_kill)(pthread_t, int);
    signal_function *signal, *sysv_signal, *sigset;
};

/* All NULL until real_resolve(). */
extern HIDDEN struct real real;

/* Finds a name, in the version that our wrapper has, after heapjam; or, if it was loaded too late
 * for that, before it. Fills `owner` unless that is NULL. */
void *real_find(const struct object *heapjam, const char *name, struct object *owner);

/* Also withdraws our exports of the functions that this host lacks. Only the first call acts. */
void real_resolve(const struct object *heapjam);

#endif
