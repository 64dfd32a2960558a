/* Scudo has no usual soname. It is listed so that `tune` can take it out of LD_PRELOAD. */
#include "report/allocators/descriptor.h"

const struct allocator_descriptor scudo_descriptor = {
    .name = "scudo",
};
