#include "preload/elf/redirect.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "preload/base/memory.h"
#include "preload/elf/imports.h"
#include "preload/elf/symbols.h"

/* The protection that the loader gave to an address, or -EFAULT. */
static int protection_at(const struct object *object, uintptr_t address)
{
    if (range_has(object_read_only_data(object), address))
        return PROT_READ;
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, address);
    return segment ? segment_protection(segment) : -EFAULT;
}

/* Code stays executable throughout: a policy that forbids writable code then refuses the first
 * step, when nothing has changed yet. */
static int overwrite(const struct object *object, uintptr_t at, const void *bytes, size_t size)
{
    int protection = protection_at(object, at);
    if (protection < 0)
        return protection;
    bool is_read_only = !(protection & PROT_WRITE);
    size_t span = at + size - page_start(at);
    long error =
        is_read_only ? SYSCALL(mprotect, page_start(at), span, protection | PROT_WRITE) : 0;
    if (error)
        return (int)error;
    /* Another thread may be calling through a slot. */
    if (size == sizeof at && at % sizeof at == 0)
        __atomic_store_n((uintptr_t *)at, *(const uintptr_t *)bytes, __ATOMIC_RELEASE);
    else
        memcpy((void *)at, bytes, size);
    if (protection & PROT_EXEC)
        arch_sync_code((struct range){at, at + size});
    if (is_read_only)
        SYSCALL(mprotect, page_start(at), span, protection);
    return 0;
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
        result = overwrite(object, (uintptr_t)slot, &target, sizeof target);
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
        void *function = object_find(owner, cursor.name);
        overwrite(object, (uintptr_t)slot, &function, sizeof function);
    }
}

static int rebind_callers(const struct object *caller, const struct object *owner,
                          const struct redirection *list, size_t count)
{
    struct import_cursor cursor = {0};

    for (void **slot; (slot = import_next(caller, &cursor));) {
        if (!range_has(owner->extent, (uintptr_t)*slot))
            continue;
        for (const struct redirection *entry = list; entry < list + count; entry++) {
            if (*slot != *entry->original || strcmp(cursor.name, entry->name) != 0)
                continue;
            int error = overwrite(caller, (uintptr_t)slot, &entry->target, sizeof entry->target);
            if (error)
                return error;
        }
    }
    return 0;
}

int redirect_exports(const struct object *owner, const struct redirection *list, size_t count)
{
    for (const struct redirection *entry = list; entry < list + count; entry++) {
        ElfW(Sym) *symbol = object_symbol(owner, entry->name);
        if (!symbol || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
            continue;
        *entry->original = object_find(owner, entry->name);
        /* Unless the host replaces the function, in which case the owner must call the host's. */
        if (objects_find(entry->name, NULL, NULL) == *entry->original)
            redirect_import(owner, entry->name, *entry->original);
        ElfW(Addr) value = (uintptr_t)entry->target - owner->bias;
        int error = overwrite(owner, (uintptr_t)&symbol->st_value, &value, sizeof value);
        if (error)
            return error;
    }
    for (struct object caller = {0}; object_next(&caller);) {
        int error = caller.map == owner->map ? 0 : rebind_callers(&caller, owner, list, count);
        if (error)
            return error;
    }
    return 0;
}

static int rewrite_calls(struct range code, const struct call_redirection *list, size_t count)
{
    int changed = 0;

    for (uintptr_t at = code.start, callee; (at = arch_next_call(at, code.end, &callee)); at++) {
        for (size_t i = 0; i < count; i++) {
            if (callee != (uintptr_t)list[i].function)
                continue;
            if (!arch_retarget_call(at, (uintptr_t)list[i].target))
                return -ERANGE;
            changed++;
        }
    }
    return changed;
}

int redirect_calls(const struct object *object, struct range code,
                   const struct call_redirection *list, size_t count)
{
    if (!count || code.end <= code.start)
        return 0;
    int protection = protection_at(object, code.start);
    if (protection < 0 || protection_at(object, code.end - 1) != protection)
        return -EFAULT;

    size_t span = code.end - page_start(code.start);
    long error = SYSCALL(mprotect, page_start(code.start), span, protection | PROT_WRITE);
    if (error)
        return (int)error;
    int changed = rewrite_calls(code, list, count);
    arch_sync_code(code);
    SYSCALL(mprotect, page_start(code.start), span, protection);
    return changed;
}

int redirect_code(const struct object *owner, void *function, void *target)
{
    uint8_t jump[JUMP_MAX_BYTES];
    uintptr_t at = (uintptr_t)function;
    size_t bytes = arch_encode_jump(jump, &at, (uintptr_t)target);
    return overwrite(owner, at, jump, bytes);
}
