/* Looks for allocators in every object that is loaded. */
#include "preload/probes/probes.h"

#include <errno.h>
#include <string.h>

#include "preload/base/valgrind.h"
#include "preload/libc/libc.h"
#include "preload/unwind/unwind.h"

#define PATIENCE_NS SECOND

enum {
    SEARCHED_BITS = 13,
    SEARCHED_TRIES = 16,
    UNLOAD_PATIENCE_MS = 50,
};

static atomic_bool has_started, is_searching;
static atomic_int closes_under_way; /* of dlclose(); nothing can be read for certain meanwhile */

/* Keys of the objects that were searched. One that finds no room is only searched again. */
static _Atomic uint64_t searched[1 << SEARCHED_BITS];

static uint64_t key_of(const struct link_map *map, const void *dynamic)
{
    return hash_add(hash_add(0, (uintptr_t)map), (uintptr_t)dynamic);
}

/* Where the key is, or should go. */
static _Atomic uint64_t *place_of(uint64_t key)
{
    unsigned first = hash_slot(key, SEARCHED_BITS);

    for (unsigned i = 0; i < SEARCHED_TRIES; i++) {
        _Atomic uint64_t *place = &searched[(first + i) % LENGTH(searched)];
        if (!*place || *place == key)
            return place;
    }
    return &searched[first];
}

static bool was_searched(const struct link_map *map)
{
    uint64_t key = key_of(map, map->l_ld);
    return *place_of(key) == key;
}

static void note_searched(const struct link_map *map)
{
    uint64_t key = key_of(map, map->l_ld);
    *place_of(key) = key;
}

static void note_unloaded(struct allocator *allocator)
{
    uint64_t key = key_of(allocator->object.map, allocator->object.dynamic);

    /* Zero would hide the keys after it. */
    atomic_compare_exchange_strong(place_of(key), &key, 1);
    allocator_note_unloaded(allocator);
}

/* `reloaded` is an object that has just been loaded, or NULL. It may be where it was before. */
static void find_unloaded(void *reloaded)
{
    for (struct allocator *each = allocators; each < allocators + allocator_count; each++) {
        const struct link_map *map = each->object.map;
        if (map && !each->is_unloaded && !module_is_permanent(map) &&
            (map == reloaded || !allocator_is_loaded(each)))
            note_unloaded(each);
    }
}

static void search_object(const struct object *object, enum arrival arrival)
{
    /* libc, and libraries opened with RTLD_DEEPBIND, unload without our dlclose(). */
    find_unloaded(arrival == ARRIVAL_NEW ? (void *)object->map : NULL);
    secondary_attach_all(object, arrival);
    note_searched(object->map);
}

static bool lock(uint64_t patience_ns)
{
    for (uint64_t waited_ns = 0; atomic_exchange(&is_searching, true); waited_ns += MILLISECOND) {
        if (waited_ns >= patience_ns)
            return false;
        os_sleep(MILLISECOND);
    }
    return true;
}

static bool run_alone(void (*step)(void *), const void *argument, uint64_t patience_ns)
{
    static alignas(16) char stack[128 << 10];
    int saved_errno = errno;
    signal_mask mask = os_block_signals();
    bool has_lock = lock(patience_ns);

    if (has_lock) {
        own_stack_call(step, (void *)argument, stack, sizeof stack);
        is_searching = false;
    }
    os_restore_signals(mask);
    errno = saved_errno;
    return has_lock;
}

static void search_all(void *unused)
{
    struct object object;

    (void)unused;
    /* An allocator's first system calls can lead here from the middle of dlopen(). */
    for (const struct link_map *map = loader.debug->r_map; map; map = map->l_next) {
        if (!libc_is_relocated(map) && !module_is_permanent(map))
            continue;
        object_open(&object, map);
        search_object(&object, ARRIVAL_BEFORE_THREADS);
    }
    has_started = true;
}

void search_start(void)
{
    run_alone(search_all, NULL, PATIENCE_NS);
}

static void search_new(void *map)
{
    struct object object;

    object_open(&object, map);
    search_object(&object, ARRIVAL_NEW);
}

void search_before_constructors(uintptr_t address)
{
    const struct link_map *map = has_started ? libc_object_at(address) : NULL;

    if (map && !module_is_permanent(map))
        run_alone(search_new, map, PATIENCE_NS);
}

/* The loader's lock could be held by a thread that waits for ours, or that a fork left behind. So
 * the list is followed without it, and every link is checked. All zero starts from the top. */
static bool next_unsearched(struct object *object)
{
    const struct link_map *first = has_started ? modules_first_opened() : loader.debug->r_map;
    const struct link_map *map = object->map ? object->map->l_next : first;

    for (unsigned i = 0; i < OBJECTS_MAX && map && libc_map_is_readable(map); i++) {
        if (!was_searched(map) && libc_is_relocated(map)) {
            object_open(object, map);
            return true;
        }
        map = map->l_next;
    }
    return false;
}

struct new_thread {
    const void *routine;
    const struct link_map *unsearched; /* the routine's object, or NULL */
    bool may_query;
};

static void prepare_thread(void *argument)
{
    const struct new_thread *thread = argument;

    if (closes_under_way > 0)
        return;
    for (struct object object = {0}; thread->unsearched && next_unsearched(&object);)
        if (object.map == thread->unsearched)
            search_object(&object, ARRIVAL_LATE);
    /* If it is not in the list, it is in another namespace. */
    if (thread->unsearched)
        note_searched(thread->unsearched);
    query_read_settings();
    if (thread->may_query) {
        query_allocators(thread->routine);
        query_read_settings(); /* A query can start an allocator. */
    }
}

void search_before_thread(const void *routine, bool in_allocator)
{
    const struct link_map *map =
        has_started && libc_object_at_is_fast() ? libc_object_at((uintptr_t)routine) : NULL;
    struct new_thread thread = {.routine = routine,
                                .unsearched = map && !was_searched(map) ? map : NULL,
                                .may_query = !in_allocator && query_is_needed()};

    if (thread.unsearched || thread.may_query || query_has_unread_settings())
        run_alone(prepare_thread, &thread, thread.unsearched ? PATIENCE_NS : 0);
}

static bool needs(const struct link_map *user, const struct link_map *map)
{
    struct object object, wanted;

    object_open(&object, user);
    object_open(&wanted, map);
    uintptr_t soname = object_dynamic(&wanted, DT_SONAME);
    for (const ElfW(Dyn) *entry = object.dynamic; entry->d_tag; entry++) {
        if (entry->d_tag != DT_NEEDED)
            continue;
        const char *name = object.strings + entry->d_un.d_val;
        if (strcmp(text_file_name(name), text_file_name(map->l_name)) == 0 ||
            (soname && strcmp(name, wanted.strings + soname) == 0))
            return true;
    }
    return false;
}

/* What can go with a handle came with it, or with one that was closed earlier. Those that came with
 * it follow it in the list, in the order of the objects that need them. */
static void begin_unload(void *handle)
{
    const struct link_map *user = handle;
    struct object object;

    if (closes_under_way++ > 0)
        return;
    query_read_settings();
    if (!libc_map_is_readable(user) || module_is_permanent(user))
        return;
    for (const struct link_map *map = user;
         map && libc_map_is_readable(map) && libc_is_relocated(map); map = map->l_next) {
        while (user != map && !needs(user, map))
            user = user->l_next;
        if (user == map && map != handle)
            return;
        object_open(&object, map);
        if (!was_searched(map))
            search_object(&object, ARRIVAL_MISSED);
    }
}

void search_before_unload(const void *handle)
{
    if (!has_started || !run_alone(begin_unload, handle, PATIENCE_NS))
        closes_under_way++;
}

void search_after_unload(void)
{
    /* It is zero already in a child that a destructor forked. */
    if (closes_under_way > 0)
        closes_under_way--;
    if (has_started && allocator_count > 1)
        run_alone(find_unloaded, NULL, PATIENCE_NS);
}

static void search_last(void *unused)
{
    (void)unused;
    for (unsigned i = 0; closes_under_way > 0 && i < UNLOAD_PATIENCE_MS; i++)
        os_sleep(MILLISECOND);
    if (closes_under_way > 0)
        return;
    query_read_settings();
    for (struct object object = {0}; next_unsearched(&object);)
        search_object(&object, ARRIVAL_MISSED);
}

/* An attachment ends in any hook, and perhaps within a search. */
void search_at_ending(void)
{
    if (!has_started || modules_first_opened() || query_has_unread_settings())
        run_alone(search_last, NULL, HEAPJAM_ATTACHED ? 0 : PATIENCE_NS);
    /* Of two threads that published the list at once, the later may have had the older one. */
    session_describe();
}

static void note_namespace(void *library)
{
    secondary_note_namespace(library);
}

void search_before_namespace(const char *library)
{
    run_alone(note_namespace, library, PATIENCE_NS);
}

void search_after_fork(void)
{
    is_searching = false;
    closes_under_way = 0;
}
