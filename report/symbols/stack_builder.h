/* Turns the stacks of one capture into those of a report. */
#ifndef REPORT_SYMBOLS_STACK_BUILDER_H
#define REPORT_SYMBOLS_STACK_BUILDER_H

#include "collector/reader.h"
#include "report/model/report.h"
#include "report/symbols/symbolizer.h"

struct stack_builder;

/* Both pointers must outlive the builder. The process ran for at least `duration_ns`. */
struct stack_builder *stack_builder_new(struct symbolizer *symbolizer,
                                        const struct capture *capture, uint64_t duration_ns);
void stack_builder_free(struct stack_builder *builder);

/* A new stack with its operation and frames, from the allocator's caller outwards. */
struct stack *stack_builder_build(struct stack_builder *builder, const struct capture_stack *from,
                                  enum operation operation);

/* Adds the modules to a report that has its stacks, and remarks on any names that are missing. */
void stack_builder_add_modules(struct stack_builder *builder, struct report *report);

#endif
