/* A probe is the code that sees one allocator's waits. A new one is a file here, and a row in the
 * table in probes.c. */
#ifndef PRELOAD_PROBES_PROBE_H
#define PRELOAD_PROBES_PROBE_H

#include "collector/capture.h"
#include "collector/common/attributes.h"
#include "preload/loader/object.h"

struct probe {
    const char *name;
    const char *marks[2]; /* a library that exports one of these is this allocator */

    /* Hooks the locks of `allocator.object`, at startup: it must not call the allocator. */
    void (*attach)(void);

    /* Optional. Reads the allocator's settings from the environment. */
    void (*configure)(char **environment);

    /* Optional. Asks the allocator about itself, once, from outside it, before the host's first
     * thread. Returns false to be asked again, if `routine` starts a thread of the allocator's. */
    bool (*survey)(const void *routine);
};

/* The allocator that the report is about. */
struct allocator {
    struct capture_allocator facts;
    struct object object;
    bool is_direct; /* whether the wrappers forward straight to it */
};

extern HIDDEN struct allocator allocator;

extern HIDDEN const struct probe glibc_probe, jemalloc_probe, tcmalloc_probe, scudo_probe,
    mimalloc_probe, tbbmalloc_probe;

/* The steps of startup.h, in their order. */
void probes_attach(const struct object *heapjam);
void probes_configure(char **environment);
void probes_prepare(void);
void probes_survey(const void *routine);

/* Lowers the coverage, and adds to the note what is unseen, why, and what to do about it. */
__attribute__((format(printf, 2, 3))) void probe_falls_short(enum coverage coverage,
                                                             const char *format, ...);

/* The note for a hook that could not be put in. */
void probe_was_refused(int negative_errno);

/* glibc's locks are watched under any allocator: a host may use both. Returns 0 or -errno. */
int glibc_watch(const struct object *libc);
void glibc_note_arena_limit(unsigned limit);

#endif
