/* The entry points that only some allocators have: C++'s operators and jemalloc's own interface.
 *
 * We can't export these names. A host that finds mallocx concludes that jemalloc is loaded,
 * and our operator new would have nothing to forward to when a C host loads a C++ plugin. So the
 * allocator's own symbols are pointed at the wrappers. Under glibc the operators reach malloc. */
#ifndef PRELOAD_PROBES_ENTRY_POINTS_H
#define PRELOAD_PROBES_ENTRY_POINTS_H

#include "collector/common/attributes.h"
#include "preload/elf/object.h"

/* The operators' forms differ in up to two further arguments. All are passed on in registers. */
typedef void *new_function(size_t size, uintptr_t, uintptr_t);
typedef void delete_function(void *block, uintptr_t, uintptr_t);

enum {
    NEW_FORMS = 8,
    DELETE_FORMS = 8,
    SIZED_DELETE_FORMS = 4,
};

/* The allocator's own functions; NULL where it has none. */
struct entry_points {
    bool are_wrapped;
    new_function *new[NEW_FORMS];
    delete_function *delete[DELETE_FORMS];
    delete_function *sized_delete[SIZED_DELETE_FORMS];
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

/* `is_next` says that no other library's malloc stands between ours and the allocator's.
 * `on_control` is the probe's, and may be NULL. */
void entry_points_wrap(const struct object *owner, bool is_next, void (*on_control)(void));

#endif
