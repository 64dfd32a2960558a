/* gperftools' tcmalloc. */
#include "report/allocators/descriptor.h"
#include "report/allocators/tcmalloc_frames.h"

#define CACHE_VARIABLE "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES"

enum {
    CACHE_DEFAULT_BYTES = 32 << 20, /* of all threads' caches together */
    CACHE_LARGER_BYTES = 1 << 30,
};

static void add_remedies(GArray *remedies, G_GNUC_UNUSED const struct symptoms *symptoms)
{
    remedy_set(remedy_add(remedies, "larger thread cache"), CACHE_VARIABLE,
               intern_printf("%d", CACHE_LARGER_BYTES));
}

static void restore_defaults(struct remedy *remedy)
{
    if (g_getenv(CACHE_VARIABLE))
        remedy_set(remedy, CACHE_VARIABLE, intern_printf("%d", CACHE_DEFAULT_BYTES));
}

const struct allocator_descriptor tcmalloc_descriptor = {
    .name = "tcmalloc",
    .sonames = {"libtcmalloc_minimal.so.4", "libtcmalloc.so.4"},
    .package = "libtcmalloc-minimal4",
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "tc_",
    .frame_operation = tcmalloc_frame_operation,
};
