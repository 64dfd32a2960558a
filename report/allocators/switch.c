/* The remedy of preloading another allocator. */
#include "report/allocators/allocators.h"

#include "report/display/display.h"

enum {
    SWITCH_EXTRA_BYTES = 32 << 20
};

void remedy_switch(struct remedy *remedy, const struct allocator_descriptor *allocator,
                   const char *library, const char *preload)
{
    g_autofree char *list = preload_list(library, preload, WITHOUT_HEAPJAM_OR_ALLOCATORS);

    remedy_set(remedy, "LD_PRELOAD", list);
    /* The program did not use this allocator, so settings for it were not chosen for this run. */
    if (allocator->restore_defaults)
        allocator->restore_defaults(remedy);
}

/* Only a libc's malloc is usually beaten. But glibc's keeps a large block at no cost and touches
 * none of it, where the others take a lock, or a mapping, or clear it. */
void remedy_try_allocator(struct remedy *remedy, const struct symptoms *symptoms,
                          enum strength strength)
{
    static const char *const choices[][4] = {
        [GOOD_AT_SHARING] = {"mimalloc", "tcmalloc", "jemalloc"},
        [GOOD_AT_CALLS] = {"tcmalloc", "mimalloc", "jemalloc"},
        [GOOD_AT_KEEPING_PAGES] = {"tcmalloc"},
    };
    const struct allocator_descriptor *present = symptoms->descriptor;
    const char *name = symptoms->allocator.name;

    remedy->memory = intern_string(MEMORY_OF_NONE);
    if (!symptoms->is_main ||
        !(present->is_libc || preload_has_allocator(symptoms->process->preload))) {
        remedy->advice = intern_printf("%s is linked in, so a preload may not safely replace it; "
                                       "`heapjam tune` shows whether anything helps.",
                                       name);
        return;
    }
    if (!present->is_libc || (!present->has_one_lock &&
                              (strength == GOOD_AT_KEEPING_PAGES ? symptoms->has_sparse_blocks
                                                                 : symptoms->has_large_blocks))) {
        remedy->advice = intern_printf("No allocator is usually better than %s at this; `heapjam "
                                       "tune` times those that are installed.",
                                       name);
        return;
    }
    strength = present->has_one_lock ? GOOD_AT_SHARING : strength;
    const struct allocator_descriptor *best = allocator_descriptor_named(choices[strength][0]);
    remedy->advice = intern_printf("Try another allocator: install %s, and preload %s.",
                                   package_words(best, present), best->name);
    remedy->memory = intern_printf(
        "Another allocator may keep more memory: allow for %s, where it now takes at most %s.",
        words_bytes(2 * symptoms->peak_resident_bytes + SWITCH_EXTRA_BYTES).text,
        words_bytes(symptoms->peak_resident_bytes).text);
    for (const char *const *each = choices[strength]; symptoms->is_local && *each; each++) {
        g_autofree char *library = library_find_allocator(*each, present, NULL);
        if (library) {
            remedy_switch(remedy, allocator_descriptor_named(*each), library,
                          symptoms->process->preload);
            /* It would stop a program of the system's own libc, such as a launcher. */
            const char *limit = present->loader ? ", and only for programs that use that" : "";
            remedy_try(remedy, intern_printf(", in place of %s's malloc%s.", name, limit),
                       remedy->memory);
            return;
        }
    }
}
