#include "preload/elf/patches.h"

#include <errno.h>

#include "preload/base/memory.h"
#include "preload/base/os.h"

#define PAUSE_NS (MILLISECOND / 10)

enum {
    PATCHES_MAX = 1 << 15,
    PAUSES_MAX = 10000, /* a fork and a patch wait for each other for about a second at most */
};

static const struct link_map *last_permanent_object;
static struct {
    struct patch list[PATCHES_MAX];
} * noted;
static size_t noted_count;

static atomic_bool is_writing;
static atomic_int forks;

void patches_before_fork(void)
{
    forks++;
    for (unsigned i = 0; is_writing && i < PAUSES_MAX; i++) {
        forks--;
        os_sleep(PAUSE_NS);
        forks++;
    }
}

void patches_after_fork(void)
{
    forks--;
}

static void keep_forks_out(void)
{
    is_writing = true;
    for (unsigned i = 0; forks > 0 && i < PAUSES_MAX; i++)
        os_sleep(PAUSE_NS);
}

/* Code stays executable throughout: a policy that forbids writable code then refuses the first
 * step, when nothing has changed yet. */
static int store(const struct patch *patch, uintptr_t value)
{
    bool is_read_only = !(patch->protection & PROT_WRITE);
    uintptr_t page = page_start(patch->at);
    size_t span = patch->at + (patch->is_call ? CALL_BYTES : sizeof value) - page;
    long error = is_read_only ? SYSCALL(mprotect, page, span, patch->protection | PROT_WRITE) : 0;

    if (error)
        return (int)error;
    if (patch->is_call)
        error = arch_retarget_call(patch->at, value) ? 0 : -ERANGE;
    else
        __atomic_store_n((uintptr_t *)patch->at, value, __ATOMIC_RELEASE);
    if (is_read_only)
        SYSCALL(mprotect, page, span, patch->protection);
    return (int)error;
}

int patch_apply(struct patch patch)
{
    if (!patches_are_live())
        return store(&patch, patch.after);
    if (!noted || noted_count == PATCHES_MAX)
        return -ENOMEM;

    keep_forks_out();
    int error = store(&patch, patch.after);
    if (!error)
        noted->list[noted_count++] = patch;
    is_writing = false;
    return error;
}

void patches_begin(const struct link_map *last_permanent)
{
    long start = noted ? -1
                       : SYSCALL(mmap, NULL, sizeof *noted, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    noted = start < 0 ? noted : (void *)start;
    last_permanent_object = last_permanent;
}

const struct link_map *patches_last_permanent(void)
{
    return last_permanent_object;
}

static bool is_in_place(const struct patch *patch)
{
    uintptr_t callee = 0;

    if (!os_is_readable(patch->at) ||
        (patch->is_call && !os_is_readable(patch->at + CALL_BYTES - 1)))
        return false;
    if (!patch->is_call)
        return *(const uintptr_t *)patch->at == patch->after;
    return arch_next_call(patch->at, patch->at + CALL_BYTES, &callee) && callee == patch->after;
}

void patches_undo(void)
{
    while (noted_count) {
        const struct patch *patch = &noted->list[noted_count - 1];
        keep_forks_out();
        if (is_in_place(patch))
            store(patch, patch->before);
        noted_count--;
        is_writing = false;
    }
}

void patches_undo_in_child(void)
{
    forks = 0;
    is_writing = false;
    patches_undo();
}
