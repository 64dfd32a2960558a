/* Finds out which allocator the host uses, and is honest about what can't be seen of it. */
#include <errno.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/os.h"
#include "preload/probes/jemalloc.h"
#include "preload/probes/probe.h"
#include "preload/real.h"
#include "preload/session.h"
#include "preload/wrap/extras.h"

struct allocator allocator;

static const struct probe *const probes[] = {
    &glibc_probe, &jemalloc_probe, &tcmalloc_probe, &scudo_probe, &mimalloc_probe, &tbbmalloc_probe,
};

static const struct probe *chosen;
static bool is_surveyed;

void probe_falls_short(enum coverage coverage, const char *format, ...)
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

void probe_was_refused(int negative_errno)
{
    if (negative_errno == -ENOENT || negative_errno == -ENOEXEC)
        probe_falls_short(COVERAGE_NONE,
                          "This build of %s does not lock in the way that heapjam knows, or "
                          "another tool has hooked it, so its waits are unseen. Try another "
                          "build, or preload jemalloc after libheapjam.so.",
                          allocator.facts.name);
    else
        probe_falls_short(COVERAGE_NONE,
                          "The system refused to let %s's lock code be patched (%s), so its "
                          "waits are unseen. Run without the policy that forbids writable code "
                          "(MemoryDenyWriteExecute, PR_SET_MDWE, SELinux), or preload a shared "
                          "jemalloc after libheapjam.so, which needs no such change.",
                          allocator.facts.name, os_error(negative_errno));
}

static const struct probe *probe_for(const struct object *object)
{
    for (size_t i = 0; i < LENGTH(probes); i++)
        for (size_t k = 0; k < LENGTH(probes[i]->marks) && probes[i]->marks[k]; k++)
            if (object_symbol(object, probes[i]->marks[k]))
                return probes[i];
    return NULL;
}

static void choose(const struct probe *probe, const struct object *object)
{
    chosen = probe;
    allocator.object = *object;
    allocator.facts = (struct capture_allocator){.coverage = COVERAGE_FULL};
    struct text name = TEXT_IN(allocator.facts.name);
    text_add(&name, "%s", probe ? probe->name : "unknown");
}

static const char *name_of(const struct object *object)
{
    return object_is_program(object) ? "the program" : text_file_name(object->map->l_name);
}

static void note_unknown(const struct object *provider, bool hides_wrappers)
{
    choose(NULL, provider);
    if (object_is_program(provider))
        probe_falls_short(COVERAGE_NONE,
                          "The program defines its own malloc, whose locks heapjam cannot see; "
                          "only glibc's are watched. Link the program with a shared allocator, "
                          "such as glibc's or jemalloc, to trace it.");
    else
        probe_falls_short(COVERAGE_NONE,
                          "malloc comes from %s, for which heapjam has no probe; only glibc's "
                          "locks are watched. Run with glibc's malloc, jemalloc or tcmalloc to "
                          "see every wait.%s",
                          name_of(provider),
                          hides_wrappers ? " Put libheapjam.so first in LD_PRELOAD, too." : "");
}

/* `provider` is where malloc comes from, apart from us. It may only forward to the allocator. */
static void attach_behind(const struct object *provider, bool hides_wrappers)
{
    struct object object = *provider;
    while (!(object_symbol(&object, "malloc") && probe_for(&object)) && object_next(&object))
        continue;

    const struct probe *probe = probe_for(&object);
    bool is_provider = object.map == provider->map;
    if (!probe || object_is_program(&object) || (probe == &glibc_probe && !is_provider)) {
        note_unknown(provider, hides_wrappers);
        return;
    }
    choose(probe, &object);
    allocator.is_direct = is_provider && !hides_wrappers;
    probe->attach();

    if (!is_provider)
        probe_falls_short(COVERAGE_PARTIAL,
                          "malloc comes from %s, and any locks of its own are unseen. Run "
                          "without it to be sure of seeing every wait.",
                          name_of(provider));
    else if (hides_wrappers)
        probe_falls_short(COVERAGE_PARTIAL,
                          "%s was loaded before heapjam, so its calls and their sizes are "
                          "unseen. Put libheapjam.so first in LD_PRELOAD.",
                          name_of(provider));
    /* If this fails, the probe still sees the waits of those calls, and walks the stack itself. */
    if (probe != &glibc_probe && !hides_wrappers && allocator.facts.coverage != COVERAGE_NONE)
        extras_wrap(&object, is_provider);
}

void probes_attach(const struct object *heapjam)
{
    struct object libc, provider;

    if (!objects_find_libc(&libc) || !objects_find("malloc", NULL, &provider))
        return;
    bool hides_wrappers = provider.map != heapjam->map;
    if (!hides_wrappers)
        real_find(heapjam, "malloc", &provider);
    int error = glibc_watch(&libc);
    attach_behind(&provider, hides_wrappers);
    if (error && chosen == &glibc_probe)
        probe_was_refused(error);
}

void probes_configure(char **environment)
{
    if (chosen && chosen->configure)
        chosen->configure(environment);
}

void probes_prepare(void)
{
    struct object program = {0};
    struct linked_jemalloc linked;

    if (chosen == &jemalloc_probe || !object_next(&program) ||
        !jemalloc_find_linked(&program, &linked))
        return;
    /* With a prefix, it shares the process with the allocator that malloc means. */
    bool other_is_unseen =
        !object_is_program(&allocator.object) && allocator.facts.coverage != COVERAGE_FULL;
    allocator.is_direct &= chosen == &glibc_probe;
    choose(&jemalloc_probe, &program);
    jemalloc_attach_linked(&linked);
    if (other_is_unseen)
        probe_falls_short(
            COVERAGE_PARTIAL,
            "Beside this jemalloc the program uses malloc, not all of whose waits "
            "can be seen. Trace a program without jemalloc in the same way to see why.");
}

void probes_survey(const void *routine)
{
    if (is_surveyed || !session.collector || !chosen || !chosen->survey)
        return;
    is_surveyed = true;
    is_surveyed = chosen->survey(routine);
    session_describe();
}
