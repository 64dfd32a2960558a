/* What heapjam relies on inside glibc, apart from its malloc, which probes/glibc.c knows. */
#include "preload/libc/libc.h"

#include <gnu/libc-version.h>
#include <string.h>

#include "preload/base/os.h"

/* Our own pthread_mutex_clocklock(), which glibc lacks before 2.30, and has outside libc before
 * 2.34. It may wait beyond its limit, so it is only for a caller that needs the mutex anyway. */

static __typeof__(pthread_mutex_clocklock) *clocklock;
static __typeof__(pthread_mutex_timedlock) *timedlock;

/* Takes the library that has the functions for threads. Without one, no wait has a limit. */
static void timed_lock_start(const struct object *threads)
{
    clocklock = object_find(threads, "pthread_mutex_clocklock");
    timedlock = object_find(threads, "pthread_mutex_timedlock");
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock, const struct timespec *until)
{
    if (clocklock)
        return clocklock(mutex, clock, until);
    if (!timedlock)
        return pthread_mutex_lock(mutex);

    uint64_t left_ns = saturated_difference(timespec_ns(*until), os_clock_ns(clock));
    struct timespec date = os_timespec(os_clock_ns(CLOCK_REALTIME) + left_ns);
    return timedlock(mutex, &date);
}

/* struct dl_find_object, which the headers of glibc 2.34 lack. */
struct found_object {
    unsigned long long flags;
    void *start, *end;
    struct link_map *map;
    unsigned long long rest[12];
};

/* Where the main thread's stack starts: at the count of the arguments. */
extern void *__libc_stack_end;

static int (*find_object)(void *, struct found_object *);
static pthread_t main_thread;
static struct object libc_object;
static struct object loader;
static struct range own_extent;

/* __libc_single_threaded, or our own before glibc 2.32. */
static volatile char own_single_threaded;
static const volatile char *single_threaded = &own_single_threaded;
static void *(*allocate_tls)(void *);

/* libc itself from glibc 2.34. Before that it is libpthread, which the host may lack. */
static bool find_thread_library(struct object *library)
{
    return objects_find("__pthread_get_minstack", NULL, library) != NULL;
}

void libc_bind_own_calls(const struct object *heapjam)
{
    struct object threads;

    own_extent = heapjam->extent;
    if (objects_find(LIBC_MARK, NULL, &libc_object))
        redirect_imports_to(heapjam, &libc_object);
    if (!find_thread_library(&threads))
        return;
    timed_lock_start(&threads);
    /* Both have pthread_mutex_lock(), and ours has to be the one that the host gets. */
    if (threads.map != libc_object.map && objects_find(LIBC_MARK, &threads, NULL))
        redirect_imports_to(heapjam, &threads);
}

static void find_error_texts(void)
{
    const ElfW(Sym) *list = object_symbol(&libc_object, "_sys_errlist");

    if (list)
        os_use_error_texts((const void *)(libc_object.bias + list->st_value),
                           list->st_size / sizeof(char *));
}

void libc_start(void)
{
    const char *flag = objects_find("__libc_single_threaded", NULL, NULL);

    main_thread = pthread_self();
    find_object = objects_find("_dl_find_object", NULL, NULL);
    objects_find("_dl_allocate_tls", NULL, &loader);
    if (flag)
        single_threaded = flag;
    find_error_texts();
}

bool libc_is_at_least(const char *version)
{
    return strverscmp(gnu_get_libc_version(), version) >= 0;
}

static void *allocate_tls_for_thread(void *descriptor)
{
    own_single_threaded = false;
    return allocate_tls(descriptor);
}

/* libpthread, whenever it is loaded, gets each new thread's memory from the loader. */
void libc_watch_for_threads(void)
{
    struct redirection hook = {"_dl_allocate_tls", allocate_tls_for_thread, (void **)&allocate_tls};

    if (single_threaded != &own_single_threaded)
        return;
    own_single_threaded = true;
    /* The loader's symbols may lie in its code, which a policy can keep us from changing. */
    if (redirect_exports(&loader, &hook, 1) != 0)
        redirect_callers(&loader, &hook, 1);
}

bool object_is_libc(const struct object *object)
{
    return object_symbol(object, LIBC_MARK) != NULL;
}

bool libc_find(struct object *libc)
{
    *libc = libc_object;
    return libc->map != NULL;
}

bool libc_contains(uintptr_t address)
{
    return range_has(libc_object.extent, address) || object_contains(&loader, address);
}

bool libc_is_single_threaded(void)
{
    return *single_threaded;
}

bool libc_is_main_thread(void)
{
    return main_thread ? pthread_self() == main_thread : SYSCALL(gettid) == SYSCALL(getpid);
}

void libc_forget_main_thread(void)
{
    main_thread = 0;
}

uintptr_t libc_stack_end(void)
{
    /* The descriptor of any thread but the main one lies at the top of its stack. */
    return libc_is_main_thread() ? (uintptr_t)__libc_stack_end : (uintptr_t)pthread_self();
}

void libc_initial_arguments(char ***arguments, char ***environment)
{
    const size_t *count = __libc_stack_end;
    char **first = (char **)(count + 1), **end = first;

    while (*end)
        end++;
    if (*count == (size_t)(end - first)) {
        *arguments = first;
        *environment = end + 1;
    }
}

bool libc_map_is_readable(const struct link_map *map)
{
    uintptr_t first = (uintptr_t)map, last = (uintptr_t)&map->l_next;
    return os_is_readable(first) &&
           (first / PAGE_BYTES == last / PAGE_BYTES || os_is_readable(last));
}

/* Before glibc 2.35. The loader may be changing its list, so every link is checked first. */
static const struct link_map *search_list(uintptr_t address)
{
    const struct link_map *best = NULL, *map = _r_debug.r_map;

    for (unsigned i = 0; i < OBJECTS_MAX && map && libc_map_is_readable(map);
         i++, map = map->l_next) {
        /* The dynamic section follows the code. The bias may be negative, so these wrap around. */
        if (address - map->l_addr < (uintptr_t)map->l_ld - map->l_addr &&
            address < (uintptr_t)map->l_ld && (!best || map->l_ld < best->l_ld))
            best = map;
    }
    return best;
}

const struct link_map *libc_object_at(uintptr_t address)
{
    struct found_object found;
    if (HEAPJAM_ATTACHED && range_has(own_extent, address))
        return object_own_map();
    if (!find_object)
        return search_list(address);
    return find_object((void *)address, &found) == 0 ? found.map : NULL;
}

bool libc_is_relocated(const struct link_map *map)
{
    return find_object ? libc_object_at((uintptr_t)map->l_ld) == map
                       : _r_debug.r_state == RT_CONSISTENT;
}

bool libc_object_at_is_fast(void)
{
    return find_object != NULL;
}
