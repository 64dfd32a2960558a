/* What is known of an allocator's trouble, and the settings that may cure it. */
#ifndef REPORT_ALLOCATORS_REMEDY_H
#define REPORT_ALLOCATORS_REMEDY_H

#include "report/model/report.h"

#define MIB (UINT64_C(1) << 20)

struct symptoms {
    struct allocator allocator;
    const char *environment; /* the process's, as in struct process; never NULL */
    uint32_t threads, cpus;  /* of the process that had most threads */
    uint64_t peak_resident_bytes;
    bool cached_sizes_wait;  /* much of the waiting is for sizes that a thread cache takes */
    uint64_t uncached_bytes; /* the top of the size class above the cache that waited most, or 0 */
    GPtrArray *releases;     /* struct stack: those that gave back much memory, the most first */
};

/* An arena for each thread, and no fewer than the default. 0 if no threads have to share one. */
unsigned symptoms_arenas_wanted(const struct symptoms *symptoms);

/* The mean of the bytes that a stack's system calls gave back. */
uint64_t release_bytes_each(const struct stack *release);

/* A few environment variables that may make a program faster, or a change to the program. */
struct remedy {
    const char *name;
    char **settings; /* NAME=VALUE, to be added to the environment; ended by NULL */
    const char
        *environment; /* that it is added to, one NAME=VALUE a line; NULL for heapjam's own */
    const char *advice, *memory; /* interned sentences: what to do, and what memory it costs */
};

struct remedy remedy_new(const char *name, const char *environment);
void remedy_clear(struct remedy *remedy);

/* Appends a remedy with no settings to an array of struct remedy. The pointer lasts until the next
 * is added. */
struct remedy *remedy_add(GArray *remedies, const struct symptoms *symptoms, const char *name);

void remedy_set(struct remedy *remedy, const char *variable, const char *value);

/* The value that the program would see: the remedy's, or else its environment's, or else "". */
const char *remedy_value(const struct remedy *remedy, const char *variable);

/* Sets "KEY=VALUE" or "KEY:VALUE" in a variable that holds a list of them, and keeps the others. */
void remedy_set_in_list(struct remedy *remedy, const char *variable, const char *separator,
                        const char *item);

/* Words the advice as "Try SETTINGS" and `rest`, which ends the sentence. */
void remedy_try(struct remedy *remedy, const char *rest, const char *memory);

/* The settings as interned text, one NAME=VALUE a line. NULL if there are none. */
const char *remedy_lines(const struct remedy *remedy);

/* The value in such lines, as an interned string, or "". */
const char *lines_value(const char *lines, const char *variable);

#endif
