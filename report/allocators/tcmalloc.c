/* gperftools' tcmalloc. */
#include "report/allocators/allocators.h"

#include <inttypes.h>

#include "report/display/display.h"

/* tcmalloc's functions that no wrapper comes before: those of C++'s MallocExtension::instance(). */

/* The `frame_operation` of tcmalloc's descriptor. */
static unsigned tcmalloc_frame_operation(const char *function, G_GNUC_UNUSED const char *file,
                                         G_GNUC_UNUSED const char *prefix)
{
    static const struct internal_function functions[] = {
        {"TCMallocImplementation::ReleaseToSystem(unsigned long)", OP_RELEASE_TO_SYSTEM},
        {"TCMallocImplementation::GetNumericProperty(char const*, unsigned long*)",
         OP_GET_NUMERIC_PROPERTY},
        {"TCMallocImplementation::GetStats(char*, int)", OP_MALLOC_STATS},
        {0},
    };
    return internal_function_operation(functions, function);
}

#define CACHE_VARIABLE "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES"
#define DECOMMIT_VARIABLE "TCMALLOC_AGGRESSIVE_DECOMMIT"
#define RATE_VARIABLE "TCMALLOC_RELEASE_RATE"
#define NO_RELEASE_VARIABLE "TCMALLOC_DISABLE_MEMORY_RELEASE"

enum {
    CACHE_DEFAULT_BYTES = 32 << 20, /* of all threads' caches together */
    CACHE_LARGER_BYTES = 1 << 30,
    CACHE_EACH_MAX_BYTES = 4 << 20, /* whatever the total */
};

static void advise_more_blocks_cached(struct remedy *remedy, const struct symptoms *symptoms)
{
    uint64_t wanted = MIN((uint64_t)symptoms->threads * CACHE_EACH_MAX_BYTES, CACHE_LARGER_BYTES);
    uint64_t total = (uint64_t)allocator_setting(
        &symptoms->allocator, "max_total_thread_cache_bytes", CACHE_DEFAULT_BYTES);

    /* A thread that only starts the others needs none, so a little more would win nothing. */
    if (total > wanted / 4 * 3)
        return;
    remedy_set(remedy, CACHE_VARIABLE, intern_printf("%" PRIu64, wanted));
    remedy_try(remedy,
               intern_printf(": the threads' caches now share %s.", words_bytes(total).text),
               intern_printf("The caches may hold %s more of free blocks.",
                             words_bytes(wanted - total).text));
}

static void advise_keeping_memory(struct remedy *remedy, const struct symptoms *symptoms)
{
    const struct stack *first = symptoms->returns->pdata[0];
    unsigned flags = operation_flags(first->operation_id);

    if (allocator_setting(&symptoms->allocator, "aggressive_decommit", false) &&
        *remedy_value(remedy, DECOMMIT_VARIABLE)) {
        remedy_set(remedy, DECOMMIT_VARIABLE, "false");
        remedy_try(remedy, ", so that freed pages are not given back at once.", MEMORY_OF_KEEPING);
    } else {
        /* A lower release rate would stop neither the returns that come before the heap grows, nor
         * those that the program asks for. */
        remedy_set(remedy, NO_RELEASE_VARIABLE, "1");
        remedy_try(remedy,
                   flags & OPERATION_MAINTAINS
                       ? intern_printf(", or calling %s less often.", first->operation)
                       : ", so that freed pages are kept.",
                   "Resident memory never falls, and a fragmented heap grows further.");
    }
}

static void add_remedies(GArray *remedies, const struct symptoms *symptoms)
{
    remedy_set(remedy_add(remedies, symptoms, "larger thread cache"), CACHE_VARIABLE,
               intern_printf("%d", CACHE_LARGER_BYTES));
    if (symptoms->returns->len)
        remedy_set(remedy_add(remedies, symptoms, "no gradual release"), RATE_VARIABLE, "0");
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
    .advise_more_blocks_cached = advise_more_blocks_cached,
    .advise_keeping_memory = advise_keeping_memory,
    .add_remedies = add_remedies,
    .restore_defaults = restore_defaults,
    .alias_prefix = "tc_",
    .frame_operation = tcmalloc_frame_operation,
};
