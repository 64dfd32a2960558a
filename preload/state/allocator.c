#include "preload/state/allocator.h"

#include <errno.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/base/os.h"
#include "preload/elf/path.h"

struct allocator allocators[CAPTURE_ALLOCATORS];
_Atomic unsigned allocator_count;
struct wrapped_allocator wrapped_allocator;

struct allocator *allocator_add(const char *name, const struct object *object)
{
    unsigned index = allocator_count;
    if (index == CAPTURE_ALLOCATORS)
        return NULL;

    struct allocator *allocator = &allocators[index];
    struct text text = TEXT_IN(allocator->facts.name);
    text_add(&text, "%s", name);
    text = TEXT_IN(allocator->facts.module);
    if (object->map && object->map->l_name[0] == '/')
        text_add(&text, "%s", object->map->l_name);
    else if (object->map)
        object_real_path(object, &text);
    allocator->facts.coverage = COVERAGE_FULL;
    allocator->index = index;
    allocator->object = *object;
    allocator_count = index + 1;
    return allocator;
}

const struct allocator *allocator_at(uintptr_t address)
{
    for (unsigned i = 0, count = allocator_count; i < count; i++)
        if (range_has(allocators[i].code, address))
            return &allocators[i];
    return NULL;
}

void allocator_note_setting(struct allocator *allocator, const char *key, int64_t value)
{
    char list[sizeof allocator->facts.settings] = {0};
    struct text text = TEXT_IN(list);

    for (const char *item = allocator->facts.settings; *item;) {
        size_t length = strcspn(item, ",");
        if (strncmp(item, key, strlen(key)) != 0 || item[strlen(key)] != ':') {
            text_add_bytes(&text, item, length);
            text_add(&text, ",");
        }
        item += length + (item[length] == ',');
    }
    text_add(&text, "%s:%s%lu", key, value < 0 ? "-" : "",
             value < 0 ? -(uint64_t)value : (uint64_t)value);
    if (!text.cut)
        memcpy(allocator->facts.settings, list, sizeof list);
}

void allocator_limit_coverage(struct allocator *allocator, enum coverage coverage,
                              const char *format, ...)
{
    struct capture_allocator *facts = &allocator->facts;
    struct text note = {facts->note, sizeof facts->note, strlen(facts->note), false};
    va_list arguments;

    if (coverage < facts->coverage)
        facts->coverage = (uint16_t)coverage;
    if (note.length)
        text_add(&note, " ");
    va_start(arguments, format);
    text_add_list(&note, format, arguments);
    va_end(arguments);
}

void allocator_note_hook_failure(struct allocator *allocator, int negative_errno)
{
    if (negative_errno == -ENOENT || negative_errno == -ENOEXEC)
        allocator_limit_coverage(allocator, COVERAGE_NONE,
                                 "This build of %s does not lock in the way that heapjam knows, or "
                                 "another tool has hooked it, so its waits are unseen. Try another "
                                 "build, or preload jemalloc after libheapjam.so.",
                                 allocator->facts.name);
    else
        allocator_limit_coverage(
            allocator, COVERAGE_NONE,
            "The system refused to let %s's lock code be patched (%s), so its "
            "waits are unseen. Run without the policy that forbids writable code "
            "(MemoryDenyWriteExecute, PR_SET_MDWE, SELinux), or preload a shared "
            "jemalloc after libheapjam.so, which needs no such change.",
            allocator->facts.name, os_error(negative_errno));
}
