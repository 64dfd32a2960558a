#include "report/model/operation.h"

#include <string.h>

#include "collector/reader.h"
#include "report/model/intern.h"

static const char *const extra_names[OP_REPORTED_COUNT] = {
    [OP_FORK] = "fork",
    [OP_THREAD_EXIT] = "thread exit",
    [OP_BACKGROUND] = "background",
    [OP_INTERNAL] = "internal",
};

static const char *name_of(unsigned operation)
{
    return operation < OP_COUNT ? operation_name(operation) : extra_names[operation];
}

const char *operation_label(unsigned operation)
{
    return intern_string(name_of(operation));
}

unsigned operation_with_label(const char *label, unsigned end)
{
    for (unsigned operation = OP_NONE + 1; operation < end; operation++)
        if (strcmp(label, name_of(operation)) == 0)
            return operation;
    return OP_NONE;
}

bool operation_visits_whole_heap(unsigned operation)
{
    return operation >= OP_MALLOC_TRIM && operation <= OP_FORK;
}
