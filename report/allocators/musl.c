/* musl's malloc. It has no settings. */
#include "report/allocators/allocators.h"

#include "report/arch/arch.h"

enum {
    OWN_MAPPING_BYTES = 131052
};

/* Smaller blocks share a mapping, which is unmapped once all of them are free. */
static enum finding_kind return_kind(G_GNUC_UNUSED const struct symptoms *symptoms,
                                     const struct stack *calls)
{
    uint64_t bytes = returned_bytes_per_call(calls);

    array_for_each(const struct size_range, sizes, calls->size_classes)
        bytes = sizes->known ? MIN(bytes, sizes->max) : bytes;
    return bytes >= OWN_MAPPING_BYTES ? FINDING_MMAP_PER_BLOCK : FINDING_EAGER_PURGE;
}

const struct allocator_descriptor musl_descriptor = {
    .name = "musl",
    .is_libc = true,
    .has_one_lock = true,
    .loader = arch_musl_loader,
    .return_kind = return_kind,
};
