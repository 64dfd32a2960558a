/* mimalloc, which `run` and `tune` can preload. heapjam knows none of its settings. */
#include "report/allocators/descriptor.h"

const struct allocator_descriptor mimalloc_descriptor = {
    .name = "mimalloc",
    .sonames = {"libmimalloc.so.3", "libmimalloc.so.2"},
    .package = "libmimalloc-dev",
};
