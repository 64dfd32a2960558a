/* A report: captures with names put to them, ranked. Every format and subcommand works on this.
 *
 * All strings are valid UTF-8, come from report_string() and live as long as the program, so equal
 * strings are the same pointer. They may hold control characters. Unknown ones are NULL. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "collector/capture.h"

enum sort_key {
    SORT_COUNT,
    SORT_WAIT,
};

struct module {
    const char *path;
    const char *build_id; /* in hexadecimal */
};

struct frame {
    const char *function; /* demangled */
    const char *symbol;
    const char *file;
    unsigned line;
    bool inlined;
    bool tail_call;
    const struct module *module;
    uint64_t offset;
};

struct size_range {
    bool known;
    uint64_t min, max;
    uint64_t count, wait_ns;
};

/* A waiter's stack or a holder's. See enum sum for the times. */
struct stack {
    const char *operation;
    bool truncated;
    uint64_t count, wait_ns, max_wait_ns;
    uint64_t foreign_ns, wake_ns, long_ns, preempted_ns;
    GArray *size_classes; /* struct size_range, by size */
    GPtrArray *frames;    /* const struct frame; the first one called the allocator */
};

struct process {
    uint32_t pid, threads, cpus;
    const char *host;
    GPtrArray *command; /* strings */
    const char *ending; /* "exit", "signal", "exec", "running" or "unknown" */
    uint64_t start_realtime_ns, duration_ns, cpu_ns;
};

struct allocator {
    const char *name, *version, *note;
    enum coverage coverage;
    uint32_t arena_limit, arena_default;
    uint64_t thread_cache_max;
};

struct totals {
    uint64_t count, wait_ns, max_wait_ns;
    uint64_t unattributed_count, unattributed_ns;
    uint64_t unfinished_count, unfinished_ns;
    uint64_t handoff_ns; /* waiting that no holder is charged for */
    uint64_t wake_count, wake_ns;
};

struct lock {
    const char *name; /* its address, where no name is certain */
    uint64_t count, wait_ns, max_wait_ns, unfinished_count;
    uint32_t threads, allocating_threads;
};

/* The threads that bore one name. */
struct thread_group {
    const char *name;
    uint32_t threads;
    uint64_t count, wait_ns;
};

struct interval {
    uint64_t count, wait_ns;
};

struct finding {
    const char *id;
    const char *text; /* the evidence, and then the advice */
    const char *evidence, *advice;
};

struct report {
    GArray *processes;  /* struct process */
    GPtrArray *modules; /* const struct module */
    struct allocator allocator;
    GPtrArray *remarks; /* strings: what else the reader must know to trust the report */
    struct totals totals;
    uint64_t histogram[HISTOGRAM_BUCKETS];
    GPtrArray *stacks;    /* struct stack, ranked */
    GPtrArray *holders;   /* struct stack, by the waiting that they caused */
    GArray *size_classes; /* struct size_range, by size */
    GArray *locks;        /* struct lock, by time */
    GArray *threads;      /* struct thread_group, by time */
    GArray *timeline;     /* struct interval, from the start of the run */
    uint64_t interval_ns;
    GArray *findings; /* struct finding */
    bool release_stack;
    uint64_t deferred_frees;
    enum sort_key sort;
};

#endif
