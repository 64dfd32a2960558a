/* Calling jemalloc's mallctl(), without the host noticing. */
#include "preload/probes/jemalloc/jemalloc.h"

#include <stdatomic.h>

#include "preload/probes/probes.h"

static mallctl_function *control;
static mallctl_function *_Atomic with_stale_statistics;
static atomic_bool host_has_controlled;

void jemalloc_control_start(mallctl_function *mallctl)
{
    control = mallctl;
}

struct mallctl_read {
    const char *name;
    void *value;
    size_t size;
    int error;
};

static void read_value(void *argument)
{
    struct mallctl_read *request = argument;
    request->error = control(request->name, request->value, &request->size, NULL, 0);
}

bool jemalloc_read(const char *name, void *value, size_t size)
{
    struct mallctl_read request = {name, value, size, 0};
    return query_ask(read_value, &request) && !request.error;
}

static void gather_statistics(void *mallctl)
{
    uint64_t epoch = 1;
    ((mallctl_function *)mallctl)("epoch", NULL, NULL, &epoch, sizeof epoch);
}

void jemalloc_gather_statistics(void)
{
    query_ask(gather_statistics, control);
}

void jemalloc_control_end(void)
{
    with_stale_statistics = control;
}

void jemalloc_before_host_control(void)
{
    if (likely(atomic_load_explicit(&host_has_controlled, memory_order_relaxed)))
        return;
    host_has_controlled = true;
    mallctl_function *mallctl = atomic_exchange(&with_stale_statistics, NULL);
    if (mallctl)
        gather_statistics(mallctl);
}
