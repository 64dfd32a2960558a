#include "preload/probes/jemalloc/control.h"

#include <stdatomic.h>
#include <stdint.h>

#include "collector/common/attributes.h"

static mallctl_function *control;
static atomic_bool has_stale_statistics, host_has_controlled;

void jemalloc_control_start(mallctl_function *mallctl)
{
    control = mallctl;
}

bool jemalloc_read(const char *name, void *value, size_t size)
{
    return control(name, value, &size, NULL, 0) == 0;
}

void jemalloc_gather_statistics(void)
{
    uint64_t epoch = 1;
    control("epoch", NULL, NULL, &epoch, sizeof epoch);
}

void jemalloc_control_end(void)
{
    has_stale_statistics = true;
}

void jemalloc_before_host_control(void)
{
    if (likely(atomic_load_explicit(&host_has_controlled, memory_order_relaxed)))
        return;
    host_has_controlled = true;
    if (atomic_exchange(&has_stale_statistics, false))
        jemalloc_gather_statistics();
}
