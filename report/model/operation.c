#include "report/model/operation.h"

#include <string.h>

#include "report/model/intern.h"

/* Continues the collector's table of operations. */
static const struct operation_facts extra_operations[OP_REPORTED_COUNT] = {
    [OP_FORK] = {"fork", OPERATION_MAINTAINS},
    [OP_THREAD_EXIT] = {"thread exit", 0},
    [OP_BACKGROUND] = {"background", 0},
    [OP_INTERNAL] = {"internal", 0},
};

static const struct operation_facts *facts_of(unsigned operation)
{
    return operation < OP_COUNT ? &operations[operation] : &extra_operations[operation];
}

const char *operation_label(unsigned operation)
{
    return intern_string(facts_of(operation)->name);
}

unsigned operation_with_label(const char *label)
{
    for (unsigned operation = OP_NONE + 1; operation < OP_REPORTED_COUNT; operation++)
        if (strcmp(label, facts_of(operation)->name) == 0)
            return operation;
    return OP_NONE;
}

unsigned operation_flags(unsigned operation)
{
    return facts_of(operation)->flags;
}
