/* sleeping SCENARIO...: sleeps three times in each on a lock of an allocator that heapjam doesn't
 * trace, and prints how long that took. */
#include "tests/support/force.h"

enum {
    SLEEPS = 3
};

__attribute__((weak)) void while_locked(void (*function)(void));
__attribute__((weak)) void *mi_heap_new(void);
__attribute__((weak)) void *mi_subproc_main(void);
__attribute__((weak)) bool mi_subproc_visit_heaps(void *subprocess, bool (*visit)(void *, void *),
                                                  void *argument);

static void hold_liblocked(void)
{
    while_locked(force_stall);
}

static FRAME void in_malloc(void)
{
    force.hold = hold_liblocked;
    FORCE_MALLOC();
}

static bool stall_at_first_heap(void *heap, void *argument)
{
    (void)heap;
    (void)argument;
    force_stall();
    return false;
}

static void hold_list_of_heaps(void)
{
    mi_subproc_visit_heaps(mi_subproc_main(), stall_at_first_heap, NULL);
}

static FRAME void in_new_heap(void)
{
    force.hold = hold_list_of_heaps;
    FORCED(CHECK(mi_heap_new()));
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"liblocked", in_malloc},
        {"mimalloc", in_new_heap},
    };
    force_init();
    force.hold_ms = 20;
    for (int argument = 1; argument < argc; argument++)
        for (int i = 0; i < SLEEPS; i++)
            scenario_run(argv[argument], scenarios, COUNT_OF(scenarios));
    force_print();
    return 0;
}
