/* Stands in for a libunwind of another version, whose answers make no sense to heapjam. */
#include <stdint.h>

#ifdef __aarch64__
#define PREFIX "_Uaarch64_"
#else
#define PREFIX "_Ux86_64_"
#endif

/* Each item holds its own address, if the library was relocated rightly. */
static const volatile void *const volatile items[200] = {
    &items[0], &items[1], [63] = &items[63], [64] = &items[64], [199] = &items[199]};

static intptr_t check_relocations(void)
{
    for (unsigned i = 0; i < sizeof items / sizeof *items; i++)
        if (items[i] && items[i] != &items[i])
            __builtin_trap();
    return 1;
}

#define DEFINE(name, result)                                                                       \
    intptr_t name(void) __asm__(PREFIX #name);                                                     \
    intptr_t name(void)                                                                            \
    {                                                                                              \
        return result;                                                                             \
    }

/* clang-format off */
DEFINE(create_addr_space, check_relocations()) DEFINE(set_caching_policy, 0) DEFINE(init_remote, 0)
DEFINE(step, 1) DEFINE(get_reg, 0) DEFINE(dwarf_search_unwind_table, 0)
    /* clang-format on */
