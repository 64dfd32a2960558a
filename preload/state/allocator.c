/* The process's allocators, and what can and can't be seen of each. */
#include "preload/state/state.h"

#include <errno.h>
#include <string.h>

#include "preload/libc/libc.h"

struct allocator allocators[CAPTURE_ALLOCATORS];
_Atomic unsigned allocator_count;
struct wrapped_allocator wrapped_allocator;

static struct allocator *find_unloaded(const char *name, const char *module)
{
    /* The first never changes, but may have been given another name once it was recognised. */
    if (allocators[0].is_unloaded)
        return &allocators[0];
    for (struct allocator *each = allocators; each < allocators + allocator_count; each++)
        if (each->is_unloaded && strcmp(each->facts.name, name) == 0 &&
            strcmp(each->facts.module, module) == 0)
            return each;
    return NULL;
}

struct allocator *allocator_add(const char *name, const struct object *object)
{
    char module[sizeof allocators->facts.module] = {0};
    struct text text = TEXT_IN(module);
    unsigned index = allocator_count;

    if (object->map)
        object_path(object, &text);
    struct allocator *allocator = find_unloaded(name, module);
    if (allocator) {
        allocator->object = *object;
        allocator->has_settings = allocator->is_unloaded = false;
        allocator->facts.flags &= (uint16_t)~ALLOCATOR_IS_SPARE;
        return allocator;
    }
    if (index == CAPTURE_ALLOCATORS)
        return NULL;

    allocator = &allocators[index];
    text = TEXT_IN(allocator->facts.name);
    text_add(&text, "%s", name);
    memcpy(allocator->facts.module, module, sizeof module);
    allocator->facts.coverage = COVERAGE_FULL;
    allocator->index = index;
    allocator->object = *object;
    allocator_count = index + 1;
    return allocator;
}

void allocator_set_code(struct allocator *allocator, struct range code)
{
    uintptr_t bias = code.end ? allocator->object.bias : 0;

    __atomic_store_n(&allocator->code.start, code.start, __ATOMIC_RELAXED);
    /* Release pairs with the acquire in allocator_at(), which never sees it with the old start. */
    __atomic_store_n(&allocator->code.end, code.end, __ATOMIC_RELEASE);
    allocator->facts.code_start = code.start - bias;
    allocator->facts.code_end = code.end - bias;
}

const char *allocator_module_name(const struct allocator *allocator)
{
    return object_is_program(&allocator->object) ? "the program"
                                                 : text_file_name(allocator->facts.module);
}

bool allocator_has_own_library(const struct allocator *allocator)
{
    const char *file = allocator_module_name(allocator);
    return strncmp(file, "lib", strlen("lib")) == 0 &&
           strncmp(file + strlen("lib"), allocator->facts.name, strlen(allocator->facts.name)) == 0;
}

bool allocator_is_loaded(const struct allocator *allocator)
{
    const struct object *object = &allocator->object;

    /* Another object may have been given the same addresses. */
    return libc_object_at((uintptr_t)object->dynamic - 1) == object->map &&
           object->map->l_ld == object->dynamic;
}

void allocator_note_unloaded(struct allocator *allocator)
{
    __atomic_store_n(&allocator->code.end, 0, __ATOMIC_RELAXED);
    allocator->is_unloaded = true;
}

void allocators_start_again(void)
{
    for (struct allocator *each = allocators; each < allocators + allocator_count; each++) {
        allocator_note_unloaded(each);
        each->facts.coverage = COVERAGE_FULL;
        each->facts.flags = ALLOCATOR_IS_SPARE;
        each->facts.note[0] = 0;
    }
}

const struct allocator *allocator_at(uintptr_t address)
{
    for (unsigned i = 0, count = allocator_count; i < count; i++)
        if (address < __atomic_load_n(&allocators[i].code.end, __ATOMIC_ACQUIRE) &&
            address >= __atomic_load_n(&allocators[i].code.start, __ATOMIC_RELAXED))
            return &allocators[i];
    return NULL;
}

bool allocator_note_setting(struct allocator *allocator, const char *key, int64_t value)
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
    if (text.cut || strcmp(list, allocator->facts.settings) == 0)
        return false;
    memcpy(allocator->facts.settings, list, sizeof list);
    return true;
}

void allocator_limit_coverage(struct allocator *allocator, enum coverage coverage,
                              const char *format, ...)
{
    struct capture_allocator *facts = &allocator->facts;
    size_t earlier = strlen(facts->note);
    struct text note = {facts->note, sizeof facts->note, earlier, false};
    va_list arguments;

    if (coverage < facts->coverage)
        facts->coverage = (uint16_t)coverage;
    if (note.length)
        text_add(&note, " ");
    va_start(arguments, format);
    text_add_list(&note, format, arguments);
    va_end(arguments);
    if (earlier && note.length > earlier &&
        memmem(facts->note, earlier, facts->note + earlier + 1, note.length - earlier - 1))
        facts->note[earlier] = 0;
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
