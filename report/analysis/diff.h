/* The comparison that `heapjam diff` makes. */
#ifndef REPORT_ANALYSIS_DIFF_H
#define REPORT_ANALYSIS_DIFF_H

#include "report/analysis/compare.h"

enum change_kind {
    CHANGE_GREW,
    CHANGE_APPEARED,
    CHANGE_SHRANK,
    CHANGE_WENT,
    CHANGE_NONE,
    CHANGE_KINDS,
};

enum {
    CHANGE_PERCENT = 10 /* a smaller difference counts as no change */
};

extern const char *const change_names[CHANGE_KINDS];

struct change {
    struct stack_pair pair;
    enum change_kind kind;
    double before, after; /* the figures that were compared */
};

struct diff_side {
    const char *file; /* an interned string */
    struct report *report;
    uint64_t duration_ns;
};

struct diff {
    struct diff_side before, after;
    enum sort_key sort;
    bool by_rate;             /* whether figures were divided by their run's length */
    GArray *stacks, *holders; /* struct change, the largest difference first */
    GArray *kernel_stacks;    /* the same, or NULL unless both runs measured their system calls */
};

/* Whether the two differ by CHANGE_PERCENT of the first, or more. */
bool differs_significantly(double before, double after);

/* How the kernel's cost changed, if both runs measured it. It counts as unchanged while it matters
 * in neither. */
enum change_kind diff_kernel_change(const struct diff *diff);

/* Returns a struct change for each stack in either list, the largest difference first. */
GArray *diff_find_changes(const struct diff *diff, const GPtrArray *before, const GPtrArray *after);

#endif
