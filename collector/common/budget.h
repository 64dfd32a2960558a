/* The room that all captures of one `heapjam run` may take together. The command keeps this struct
 * in a file in the folder of VARIABLE_RUN_FOLDER, and each traced process maps it. A process takes
 * from it as its capture grows, and the command gives that back when it removes the capture. */
#ifndef COLLECTOR_COMMON_BUDGET_H
#define COLLECTOR_COMMON_BUDGET_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define BUDGET_FILE "budget"

struct budget {
    _Atomic uint64_t bytes_left;
};

static inline bool budget_take(struct budget *budget, uint64_t bytes)
{
    uint64_t left = budget->bytes_left;
    do {
        if (left < bytes)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->bytes_left, &left, left - bytes));
    return true;
}

#endif
