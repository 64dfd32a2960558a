#include "preload/state/allocator.h"

#include <errno.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/base/os.h"

struct allocator allocator;

void allocator_limit_coverage(enum coverage coverage, const char *format, ...)
{
    struct capture_allocator *facts = &allocator.facts;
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

void allocator_note_hook_failure(int negative_errno)
{
    if (negative_errno == -ENOENT || negative_errno == -ENOEXEC)
        allocator_limit_coverage(COVERAGE_NONE,
                                 "This build of %s does not lock in the way that heapjam knows, or "
                                 "another tool has hooked it, so its waits are unseen. Try another "
                                 "build, or preload jemalloc after libheapjam.so.",
                                 allocator.facts.name);
    else
        allocator_limit_coverage(
            COVERAGE_NONE,
            "The system refused to let %s's lock code be patched (%s), so its "
            "waits are unseen. Run without the policy that forbids writable code "
            "(MemoryDenyWriteExecute, PR_SET_MDWE, SELinux), or preload a shared "
            "jemalloc after libheapjam.so, which needs no such change.",
            allocator.facts.name, os_error(negative_errno));
}
