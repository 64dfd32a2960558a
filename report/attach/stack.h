/* The frames on the stack of a target's stopped thread. */
#ifndef REPORT_ATTACH_STACK_H
#define REPORT_ATTACH_STACK_H

#include <elfutils/libdwfl.h>

#include "report/arch/thread.h"
#include "report/attach/target.h"

struct stack_walker {
    const struct target *target;
    Dwfl *modules;
    Elf *own_elf; /* heapjam's, which tells libdw the CPU */
    const thread_registers *registers;
    /* The piece of memory that was read last. It is no larger than a page. */
    bool has_piece;
    uint64_t piece;
    uint8_t bytes[4096];
};

/* From then on, libdw can also read a deleted module from the target's memory. Whatever this
 * returns, call stack_walker_close() after dwfl_end(). */
bool stack_walker_open(struct stack_walker *walker, const struct target *target, Dwfl *modules,
                       GError **error);
void stack_walker_close(struct stack_walker *walker);

/* Calls `visit` for each frame, innermost first, until that returns other than DWARF_CB_OK. */
void stack_walk(struct stack_walker *walker, const thread_registers *registers,
                int (*visit)(Dwfl_Frame *frame, void *context), void *context);

#endif
