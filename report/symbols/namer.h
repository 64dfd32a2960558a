/* Turns the stacks of one capture into those of a report. */
#ifndef REPORT_SYMBOLS_NAMER_H
#define REPORT_SYMBOLS_NAMER_H

#include "collector/reader.h"
#include "report/symbols/symbolizer.h"

struct namer;

/* Both arguments must outlive the namer. */
struct namer *namer_new(struct symbolizer *symbolizer, const struct capture *capture);
void namer_free(struct namer *namer);

/* A new stack with its operation and frames, from the allocator's caller outwards. */
struct stack *namer_stack(struct namer *namer, const struct capture_stack *from,
                          enum operation operation);

/* Adds the modules to the report, with remarks on those that stacks needed and could not get. */
void namer_describe(struct namer *namer, struct report *report);

#endif
