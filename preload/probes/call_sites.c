#include "preload/probes/call_sites.h"

#include <errno.h>
#include <sys/mman.h>

#include "preload/base/memory.h"
#include "preload/base/numbers.h"

/* A little less than a direct call spans. */
#define REACH_BYTES (ARCH_CALL_REACH_BYTES - ARCH_CALL_REACH_BYTES / 16)

enum {
    PLACES_TO_TRY = 14,
    STUB_BYTES = 32,
};

static bool is_in_reach(uintptr_t address, struct range code)
{
    return larger(address, code.end) - smaller(address, code.start) < REACH_BYTES;
}

/* The kernel takes an address as a hint, and chooses another if that is in use. */
static uint8_t *map_page_near(struct range code)
{
    for (unsigned i = 1; i <= PLACES_TO_TRY; i++) {
        uintptr_t hint = page_start(excess(code.start, i * (REACH_BYTES / (PLACES_TO_TRY + 1))));
        long page = SYSCALL(mmap, hint, page_bytes(), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (page < 0)
            break;
        if (is_in_reach((uintptr_t)page, code))
            return (uint8_t *)page;
        SYSCALL(munmap, page, page_bytes());
    }
    return NULL;
}

/* Replaces each target with a jump to it that is near the code. */
static int add_stubs(struct range code, struct call_redirection *list, size_t count)
{
    uint8_t *page = map_page_near(code);

    if (!page)
        return -ERANGE;
    for (size_t i = 0; i < count; i++) {
        uint8_t *stub = page + i * STUB_BYTES;
        arch_encode_jump(stub, &(uintptr_t){(uintptr_t)stub}, (uintptr_t)list[i].target);
        list[i].target = stub;
    }
    arch_sync_code((struct range){(uintptr_t)page, (uintptr_t)page + page_bytes()});
    int error = (int)SYSCALL(mprotect, page, page_bytes(), PROT_READ | PROT_EXEC);
    if (error)
        SYSCALL(munmap, page, page_bytes());
    return error;
}

int call_sites_redirect(const struct object *object, struct range code,
                        struct call_redirection *list, size_t count)
{
    struct range callees = {UINTPTR_MAX, 0}, sites = {UINTPTR_MAX, 0};
    uint32_t seen = 0;
    int called = 0;

    for (size_t i = 0; i < count; i++)
        callees = (struct range){smaller(callees.start, (uintptr_t)list[i].function),
                                 larger(callees.end, (uintptr_t)list[i].function + 1)};
    for (uintptr_t at = code.start, callee; count && (at = arch_next_call(at, code.end, &callee));
         at++) {
        for (size_t i = 0; range_has(callees, callee) && i < count; i++) {
            if (callee != (uintptr_t)list[i].function)
                continue;
            called += !(seen >> i & 1);
            seen |= 1U << i;
            sites = (struct range){smaller(sites.start, at), at + CALL_BYTES};
        }
    }
    if (!called)
        return 0;

    int result = is_in_reach((uintptr_t)list->target, code) ? 0 : add_stubs(code, list, count);
    if (!result)
        result = redirect_calls(object, sites, list, count);
    return result < 0 ? result : called;
}
