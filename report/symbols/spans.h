/* Address ranges, sorted once and then searched. */
#ifndef REPORT_SYMBOLS_SPANS_H
#define REPORT_SYMBOLS_SPANS_H

#include <glib.h>
#include <stdint.h>

struct span {
    uint64_t start, end;
    const void *item;
    unsigned rank; /* among spans with the same start, searches find the highest */
};

GArray *spans_new(void);

/* Leaves out what is empty, or starts at 0, where the linker puts the code that it discarded. */
void spans_add(GArray *spans, struct span span);

void spans_sort(GArray *spans);

/* The last span that starts at or before the address, though it may end before it, or NULL. */
const struct span *spans_before(const GArray *spans, uint64_t address);

/* The same, but only if it covers the address. */
const struct span *spans_find(const GArray *spans, uint64_t address);

#endif
