#include "preload/probes/jemalloc/control.h"

#include <stdatomic.h>
#include <stdint.h>

#include "preload/probes/query.h"

static mallctl_function *control;
static mallctl_function *_Atomic with_stale_statistics;
static atomic_bool host_has_controlled;

void jemalloc_control_start(mallctl_function *mallctl)
{
    control = mallctl;
}

struct reading {
    const char *name;
    void *value;
    size_t size;
    int error;
};

static void read_value(void *argument)
{
    struct reading *reading = argument;
    reading->error = control(reading->name, reading->value, &reading->size, NULL, 0);
}

bool jemalloc_read(const char *name, void *value, size_t size)
{
    struct reading reading = {name, value, size, 0};
    return query_ask(read_value, &reading) && !reading.error;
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
