/* What heapjam needs of any libc and its loader. */
#include "preload/libc/libc.h"

#include <sys/auxv.h>

#include "preload/base/os.h"

struct libc host_libc;

/* Our own pthread_mutex_clocklock(), which a libc may lack, or have in another library. It may wait
 * beyond its limit, so it is only for a caller that needs the mutex anyway. */
static __typeof__(pthread_mutex_clocklock) *clocklock;
static __typeof__(pthread_mutex_timedlock) *timedlock;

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

/* struct dl_find_object, which older headers lack. */
struct found_object {
    unsigned long long flags;
    void *start, *end;
    struct link_map *map;
    unsigned long long rest[12];
};

static int (*find_object)(void *, struct found_object *);
static pthread_t main_thread;
static struct object libc, loader_object;
static struct range own_extent;

/* __libc_single_threaded, or else our own. */
static volatile char own_single_threaded;
static const volatile char *single_threaded = &own_single_threaded;

void libc_bind_own_calls(const struct object *heapjam)
{
    struct object threads;

    own_extent = heapjam->extent;
    if (objects_find(host_libc.mark, NULL, &libc))
        redirect_imports_to(heapjam, &libc);
    /* Without that library, no wait has a limit. */
    if (!objects_find(host_libc.threads_mark, NULL, &threads))
        return;
    clocklock = object_find(&threads, "pthread_mutex_clocklock");
    timedlock = object_find(&threads, "pthread_mutex_timedlock");
    /* Both have pthread_mutex_lock(), and ours has to be the one that the host gets. */
    if (threads.map != libc.map && objects_find(host_libc.mark, &threads, NULL))
        redirect_imports_to(heapjam, &threads);
}

void libc_start(void)
{
    const char *flag = objects_find("__libc_single_threaded", NULL, NULL);

    main_thread = pthread_self();
    objects_find("_dl_debug_state", NULL, &loader_object);
    find_object = libc_symbol("_dl_find_object") ?: object_find(&loader_object, "_dl_find_object");
    if (flag)
        single_threaded = flag;
    os_error_text = host_libc.error_text;
}

bool libc_use_own_thread_flag(void)
{
    own_single_threaded = true;
    return single_threaded == &own_single_threaded;
}

void libc_note_thread(void)
{
    own_single_threaded = false;
}

bool object_is_libc(const struct object *object)
{
    return object_symbol(object, host_libc.mark) != NULL;
}

const struct object *libc_object(void)
{
    return &libc;
}

void *libc_symbol(const char *name)
{
    return object_find(&libc, name);
}

void libc_at_fork(void (*in_child)(void))
{
    int (*add)(void *, void *, void (*)(void), void *) = libc_symbol(host_libc.at_fork);
    add(NULL, NULL, in_child, NULL);
}

void libc_at_quick_exit(void (*handler)(void))
{
    int (*add)(void (*)(void), void *) = libc_symbol(host_libc.at_quick_exit);
    add(handler, NULL);
}

bool libc_contains(uintptr_t address)
{
    return range_has(libc.extent, address) || object_contains(&loader_object, address);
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
    /* The kernel puts those bytes above the main thread's first frame. */
    if (libc_is_main_thread())
        return getauxval(AT_RANDOM) & -sizeof(uintptr_t);
    return host_libc.stack_end ? host_libc.stack_end() : pthread_self();
}

void libc_initial_arguments(char ***arguments, char ***environment)
{
    const size_t *count = host_libc.argument_count();
    if (!count)
        return;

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

/* The loader may be changing its list, so every link is checked first. */
static const struct link_map *search_list(uintptr_t address)
{
    const struct link_map *best = NULL, *map = loader.debug->r_map;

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
                       : loader.debug->r_state == RT_CONSISTENT;
}

bool libc_object_at_is_fast(void)
{
    return find_object != NULL;
}

enum {
    LINK_MAP_BYTES_MIN = 1024
};

static size_t headers_offset; /* in the private part of a struct link_map */

static const ElfW(Phdr) * segments_of(const struct link_map *map, size_t *count)
{
    const char *headers = (const char *)map + headers_offset;
    *count = *(const ElfW(Half) *)(headers + host_libc.phnum_distance);
    return *(const ElfW(Phdr) *const *)headers;
}

/* It looks for the values of one object whose ELF header is at its bias: ours, or the loader. */
void libc_find_segments(void)
{
    const struct link_map *map = HEAPJAM_ATTACHED ? loader.debug->r_map : object_own_map();
    size_t count;

    while (HEAPJAM_ATTACHED && map && map->l_addr != loader.debug->r_ldbase)
        map = map->l_next;
    if (!map || loader.segments_of)
        return;
    const ElfW(Ehdr) *header = (const void *)map->l_addr;
    for (headers_offset = sizeof *map; headers_offset < LINK_MAP_BYTES_MIN;
         headers_offset += sizeof(void *)) {
        if ((uintptr_t)segments_of(map, &count) == map->l_addr + header->e_phoff &&
            count == header->e_phnum) {
            loader.segments_of = segments_of;
            return;
        }
    }
}
