#include "preload/elf/patches.h"

#include <errno.h>

#include "preload/base/memory.h"
#include "preload/base/os.h"

typedef volatile uint32_t call_word __attribute__((aligned(1)));

static const struct link_map *last_permanent_object;
static struct patch_journal *noted;

/* Code stays executable throughout: a policy that forbids writable code then refuses the first
 * step, when nothing has changed yet. */
static int store(const struct patch *patch, uintptr_t value)
{
    bool is_read_only = !(patch->protection & PROT_WRITE);
    uintptr_t page = page_start(patch->at);
    uintptr_t end = patch->at + (patch->is_call ? sizeof(call_word) : sizeof value);
    long error =
        is_read_only ? SYSCALL(mprotect, page, end - page, patch->protection | PROT_WRITE) : 0;

    if (error)
        return (int)error;
    if (patch->is_call) {
        *(call_word *)patch->at = (uint32_t)value;
        arch_sync_code((struct range){patch->at, end});
    } else {
        __atomic_store_n((uintptr_t *)patch->at, value, __ATOMIC_RELEASE);
    }
    if (is_read_only)
        SYSCALL(mprotect, page, end - page, patch->protection);
    return 0;
}

int patch_apply(struct patch patch)
{
    if (noted && noted->count == PATCHES_MAX)
        return -ENOMEM;
    /* It is noted first, as another thread may fork. */
    if (noted) {
        noted->list[noted->count] = patch;
        noted->count++;
    }
    return store(&patch, patch.after);
}

void patches_begin(struct patch_journal *journal, const struct link_map *last_permanent)
{
    noted = journal;
    noted->count = 0;
    last_permanent_object = last_permanent;
}

const struct link_map *patches_last_permanent(void)
{
    return last_permanent_object;
}

static bool is_in_place(const struct patch *patch)
{
    if (!os_is_readable(patch->at))
        return false;
    return (patch->is_call ? *(call_word *)patch->at : *(const uintptr_t *)patch->at) ==
           patch->after;
}

void patches_undo(void)
{
    for (size_t i = noted ? noted->count : 0; i--;)
        if (is_in_place(&noted->list[i]))
            store(&noted->list[i], noted->list[i].before);
}
