/* Making other objects call us where symbol interposition can't, or would reach too far. */
#include "preload/elf/elf.h"

#include <errno.h>
#include <string.h>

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

/* The protection that the loader gave to an address, or -EFAULT. */
static int protection_at(const struct object *object, uintptr_t address)
{
    /* A loader may have left its own data writable, with other things in those pages. */
    if (range_has(object_read_only_data(object), address) &&
        !(object->bias == loader.debug->r_ldbase && memory_reserve((void *)address, 1)))
        return PROT_READ;
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, address);
    if (!segment)
        return -EFAULT;
    const ElfW(Phdr) *properties = object_segment(object, PT_GNU_PROPERTY, 0);
    return segment_protection(segment) |
           (properties && segment->p_flags & PF_X
                ? arch_code_protection(object_segment_range(object, properties))
                : 0);
}

int redirect_word(const struct object *object, void *word, const void *value)
{
    int protection = protection_at(object, (uintptr_t)word);
    if (protection < 0)
        return protection;
    return patch_apply((struct patch){(uintptr_t)word, *(const uintptr_t *)word, (uintptr_t)value,
                                      .protection = protection});
}

/* A program built without -fPIE that takes a function's address uses the address of its own PLT
 * stub for it. Such a slot is left alone: the stub jumps through another slot, which is changed. */
static bool holds_own_stub(const struct object *object, const struct import_cursor *cursor,
                           void *const *slot)
{
    return cursor->table == 0 && object_is_program(object) && !object->bias &&
           range_has(object->extent, (uintptr_t)*slot);
}

int redirect_import(const struct object *object, const char *name, void *target)
{
    struct import_cursor cursor = imports_named(object, name);
    int result = -ENOENT;

    for (void **slot; (slot = import_next(object, &cursor));) {
        if (holds_own_stub(object, &cursor, slot))
            continue;
        result = redirect_word(object, slot, target);
        if (result)
            break;
    }
    return result;
}

void redirect_imports_to(const struct object *object, const struct object *owner)
{
    struct import_cursor cursor = {0};

    for (void **slot; (slot = import_next(object, &cursor));) {
        if (range_has(owner->extent, (uintptr_t)*slot))
            continue;
        const ElfW(Sym) *symbol = object_symbol(owner, cursor.name);
        /* A program may have its own copy of a variable, which is then the one in use. */
        if (!symbol || ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            continue;
        redirect_word(object, slot, object_find(owner, cursor.name));
    }
}

/* Whether a lazy slot that has not been called yet would be bound to this function. */
static bool would_bind_to(const struct object *caller, void *const *slot, const char *name,
                          const void *function)
{
    struct object owner;

    return range_has(caller->extent, (uintptr_t)*slot) && objects_find(name, NULL, &owner) &&
           object_find_version(&owner, name, import_version(caller, name)) == function;
}

/* A running program may have copied a slot that it takes addresses from, and compare the two later.
 * libc doesn't. And an object that was opened later may be bound in a scope of its own. */
static int rebind(const struct object *caller, bool is_permanent, bool keeps_addresses,
                  const struct redirection *list, size_t count)
{
    struct import_cursor cursor = {.table = keeps_addresses &&
                                            !object_symbol(caller, "__libc_start_main")};

    for (void **slot; (slot = import_next(caller, &cursor));) {
        for (const struct redirection *entry = list; entry < list + count; entry++) {
            bool may_be_lazy = is_permanent && cursor.table == 1;
            if (!*entry->original || (*slot != *entry->original && !may_be_lazy) ||
                strcmp(cursor.name, entry->name) != 0)
                continue;
            if (*slot != *entry->original &&
                !would_bind_to(caller, slot, entry->name, *entry->original))
                continue;
            int error = redirect_word(caller, slot, entry->target);
            if (error)
                return error;
        }
    }
    return 0;
}

static int rebind_all(const struct object *owner, bool keeps_addresses,
                      const struct redirection *list, size_t count)
{
    bool is_permanent = patches_are_live();

    for (struct object caller = {0}; object_next(&caller);) {
        int error = caller.map == owner->map || object_is_heapjam(&caller)
                        ? 0
                        : rebind(&caller, is_permanent, keeps_addresses, list, count);
        if (error)
            return error;
        is_permanent &= caller.map != patches_last_permanent();
    }
    return 0;
}

int redirect_callers(const struct object *owner, const struct redirection *list, size_t count)
{
    return rebind_all(owner, patches_are_live(), list, count);
}

static int replace_exports(const struct object *owner, bool keeps_addresses,
                           const struct redirection *list, size_t count)
{
    for (const struct redirection *entry = list; entry < list + count; entry++) {
        ElfW(Sym) *symbol = object_symbol(owner, entry->name);
        if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        *entry->original = object_find(owner, entry->name);
        /* What the host binds or looks up later would be left with the target for good. */
        if (keeps_addresses)
            continue;
        /* Unless the host replaces the function, in which case the owner must call the host's. */
        if (objects_find(entry->name, NULL, NULL) == *entry->original)
            redirect_import(owner, entry->name, *entry->original);
        ElfW(Addr) value = (uintptr_t)entry->target - owner->bias;
        int error = redirect_word(owner, &symbol->st_value, (void *)value);
        if (error)
            return error;
    }
    return rebind_all(owner, keeps_addresses, list, count);
}

int redirect_exports(const struct object *owner, const struct redirection *list, size_t count)
{
    return replace_exports(owner, patches_are_live(), list, count);
}

int redirect_everywhere(const struct object *owner, const struct redirection *list, size_t count)
{
    return replace_exports(owner, false, list, count);
}

int redirect_calls(const struct object *object, const struct call_site *sites, size_t count)
{
    struct range code = {page_start(sites->at), sites[count - 1].at + CALL_BYTES};
    int protection = protection_at(object, sites->at);

    if (protection < 0 || protection_at(object, code.end - 1) != protection)
        return -EFAULT;
    /* Every process does this as it starts, so there the protection is changed only once. */
    int writable = patches_are_live() ? 0 : PROT_WRITE;
    long error =
        writable ? SYSCALL(mprotect, code.start, code.end - code.start, protection | writable) : 0;
    for (const struct call_site *site = sites; site < sites + count && !error; site++) {
        uint32_t before, after;
        arch_encode_call(site->at, (uintptr_t)site->call->function, &before);
        error = arch_encode_call(site->at, (uintptr_t)site->call->target, &after)
                    ? patch_apply((struct patch){site->at + CALL_BYTES - sizeof after, before,
                                                 after, true, protection | writable})
                    : -ERANGE;
    }
    if (writable)
        SYSCALL(mprotect, code.start, code.end - code.start, protection);
    return (int)error;
}

int redirect_code(const struct object *owner, void *function, void *target)
{
    uint8_t jump[JUMP_MAX_BYTES];
    uintptr_t at = (uintptr_t)function;
    size_t bytes = arch_encode_jump(jump, &at, (uintptr_t)target);
    size_t span = at + bytes - page_start(at);
    int protection = protection_at(owner, at);
    long error = protection < 0 ? protection
                                : SYSCALL(mprotect, page_start(at), span, protection | PROT_WRITE);

    if (error)
        return (int)error;
    memcpy((void *)at, jump, bytes);
    arch_sync_code((struct range){at, at + bytes});
    SYSCALL(mprotect, page_start(at), span, protection);
    return 0;
}
