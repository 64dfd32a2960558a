/* Pointing an object's direct calls of its own functions at hooks, however far away those are. */
#include "preload/probes/probes.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* A little less than a direct call spans. */
#define REACH_BYTES (ARCH_CALL_REACH_BYTES - ARCH_CALL_REACH_BYTES / 16)

enum {
    SITES_MAX = 1024,
    STRIDES = ARCH_CALL_REACH_BYTES / ARCH_CALL_STRIDE_BYTES,
};

/* They stay for good, as a thread may be in one, and so later attachments use them again. */
static struct stub {
    struct call_redirection call;
    void *address;
} stubs[64];

static bool is_in_reach(uintptr_t address, struct range code)
{
    return larger(address, code.end) - smaller(address, code.start) < REACH_BYTES;
}

/* Returns 0, -EEXIST if the address can't be had, or another error. Threads' stacks may take
 * hundreds of those that are tried, so that has to be cheap. Before Linux 4.17 the address is only
 * a hint. */
static int map_jump_at(uintptr_t address, const void *target)
{
    uintptr_t page = page_start(address);
    size_t bytes = page_end(address + JUMP_MAX_BYTES) - page;
    long start = SYSCALL(mmap, page, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (start < 0)
        return -EEXIST;

    int error = -EEXIST;
    if ((uintptr_t)start == page) {
        SYSCALL(munlock, page, bytes);
        arch_encode_jump((uint8_t *)address, &(uintptr_t){address}, (uintptr_t)target);
        arch_sync_code((struct range){page, page + bytes});
        error = (int)SYSCALL(mprotect, page, bytes, PROT_READ | PROT_EXEC);
    }
    if (error)
        SYSCALL(munmap, start, bytes);
    return error;
}

/* The heap and the stack need room to grow. So it tries below the function, then from far above it,
 * and last at the bottom of the 128 MiB or more that the kernel leaves under the stack. */
static int map_stub(struct stub *stub, struct range code)
{
    uintptr_t main_stack = getauxval(AT_RANDOM);

    for (uintptr_t i = 1; i < 3 * STRIDES; i++) {
        bool is_last_resort = i > 2 * STRIDES;
        uintptr_t strides = i < STRIDES ? -i : is_last_resort ? i - 2 * STRIDES : 2 * STRIDES - i;
        uintptr_t address = (uintptr_t)stub->call.function + strides * ARCH_CALL_STRIDE_BYTES;
        uintptr_t stack_room_mib = is_last_resort ? 96 : 1024;
        if (!is_in_reach(address, code) || main_stack - address < stack_room_mib << 20)
            continue;
        int error = map_jump_at(address, stub->call.target);
        if (!error)
            stub->address = (void *)address;
        if (error != -EEXIST)
            return error;
    }
    return -ERANGE;
}

/* Replaces the target with a jump to it that is near the code, and at a distance from the function
 * that arch_encode_call() asks for. */
static int use_stub(struct range code, struct call_redirection *site)
{
    struct stub *stub = stubs;

    while (stub->address && memcmp(&stub->call, site, sizeof *site) != 0)
        if (++stub == stubs + LENGTH(stubs))
            return -ENOMEM;
    stub->call = *site;
    int error = stub->address ? 0 : map_stub(stub, code);
    site->target = stub->address;
    return error;
}

int call_sites_redirect(const struct object *object, struct range code,
                        struct call_redirection *list, size_t count)
{
    static struct call_site sites[SITES_MAX];
    struct range callees = {UINTPTR_MAX, 0};
    size_t found = 0;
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
            if (found == SITES_MAX)
                return -ENOMEM;
            sites[found++] = (struct call_site){at, &list[i]};
            called += !(seen >> i & 1);
            seen |= 1U << i;
        }
    }
    if (!called)
        return 0;
    bool needs_stubs = patches_are_live() || !is_in_reach((uintptr_t)list->target, code);
    int error = 0;
    for (size_t i = 0; needs_stubs && i < count && !error; i++)
        error = use_stub(code, &list[i]);
    error = error ?: redirect_calls(object, sites, found);
    return error ?: called;
}
