/* From glibc 2.34 both are exported. Before that they are hidden, and are looked for among the
 * functions that malloc_trim() calls, which does little but lock and unlock each arena. */
#include "preload/probes/glibc_lock_functions.h"

#include "preload/arch/arch.h"
#include "preload/arch/glibc_locks.h"
#include "preload/elf/symbols.h"
#include "preload/libc/glibc.h"

enum {
    FUNCTION_MAX_BYTES = 192
};

static const char *const names[LOCK_FUNCTIONS] = {
    [LOCK_WAIT] = "__lll_lock_wait_private",
    [LOCK_WAKE] = "__lll_lock_wake_private",
};

/* NULL unless the code is that function. */
static void *stand_in_for(enum lock_function kind, const void *code, const struct lock_hooks *hooks)
{
    if (!libc_is_at_least(ARCH_GLIBC_LOCKS_IN_C))
        return kind == LOCK_WAIT ? arch_adapt_futex_wait(code, hooks->wait_from)
                                 : arch_adapt_futex_wake(code, hooks->wake);
    if (kind == LOCK_WAIT)
        return arch_is_futex_wait(code) ? hooks->wait : NULL;
    return arch_is_futex_wake(code) ? hooks->wake : NULL;
}

static bool starts_small_function(const struct object *libc, uintptr_t address)
{
    if (!range_has(object_text(libc), address))
        return false;
    struct range function = object_function_at(libc, address);
    size_t bytes = function.end - function.start;
    return function.start == address && bytes > JUMP_MAX_BYTES && bytes <= FUNCTION_MAX_BYTES;
}

/* NULL unless exactly one fits. */
static const void *find_hidden(const struct object *libc, enum lock_function kind,
                               const struct lock_hooks *hooks)
{
    struct range code = object_function_at(libc, (uintptr_t)object_find(libc, "malloc_trim"));
    uintptr_t found = 0;

    for (uintptr_t callee; (code.start = arch_next_call(code.start, code.end, &callee));
         code.start++) {
        if (callee == found || !starts_small_function(libc, callee) ||
            !stand_in_for(kind, (const void *)callee, hooks))
            continue;
        if (found)
            return NULL;
        found = callee;
    }
    return (const void *)found;
}

size_t glibc_find_lock_functions(const struct object *libc, const struct lock_hooks *hooks,
                                 struct call_redirection found[LOCK_FUNCTIONS])
{
    for (enum lock_function kind = 0; kind < LOCK_FUNCTIONS; kind++) {
        const void *function = object_find(libc, names[kind]);
        if (!function)
            function = find_hidden(libc, kind, hooks);
        void *stand_in = function ? stand_in_for(kind, function, hooks) : NULL;
        if (!stand_in)
            return kind;
        found[kind] = (struct call_redirection){function, stand_in};
    }
    return LOCK_FUNCTIONS;
}
