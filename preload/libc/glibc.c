#include "preload/libc/glibc.h"

#include <pthread.h>
#include <sys/single_threaded.h>

#include "preload/base/os.h"
#include "preload/elf/redirect.h"
#include "preload/elf/symbols.h"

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
static struct range loader_extent;

void libc_bind_own_calls(const struct object *heapjam)
{
    if (objects_find(LIBC_MARK, NULL, &libc_object))
        redirect_imports_to(heapjam, &libc_object);
}

void libc_start(void)
{
    struct object loader = {0};

    main_thread = pthread_self();
    find_object = objects_find("_dl_find_object", NULL, NULL);
    objects_find("_dl_allocate_tls", NULL, &loader);
    loader_extent = loader.extent;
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
    return range_has(libc_object.extent, address) || range_has(loader_extent, address);
}

bool libc_is_single_threaded(void)
{
    return __libc_single_threaded;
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
    char **first = (char **)(count + 1);

    if (*count < INT16_MAX && os_is_readable((uintptr_t)&first[*count]) && !first[*count]) {
        *arguments = first;
        *environment = first + *count + 1;
    }
}

bool libc_map_is_readable(const struct link_map *map)
{
    uintptr_t first = (uintptr_t)map, last = (uintptr_t)&map->l_next;
    return os_is_readable(first) &&
           (first / PAGE_BYTES == last / PAGE_BYTES || os_is_readable(last));
}

/* For glibc 2.34. The loader may be changing its list, so every link is checked first. */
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
