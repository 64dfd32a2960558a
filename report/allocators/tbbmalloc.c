/* oneTBB's allocator, which `run` and `tune` can preload. heapjam knows none of its settings. */
#include "report/allocators/descriptor.h"

const struct allocator_descriptor tbbmalloc_descriptor = {
    .name = "tbbmalloc",
    .sonames = {"libtbbmalloc_proxy.so.2"},
    .package = "libtbbmalloc2",
};
