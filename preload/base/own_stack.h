/* Stacks of our own, for work that needs more than the host may have left. */
#ifndef PRELOAD_BASE_OWN_STACK_H
#define PRELOAD_BASE_OWN_STACK_H

#include "preload/base/valgrind.h"

/* The stack is 16-byte aligned, and no other thread is on it. Signals must be blocked: a handler
 * that ran there might never return. */
static inline void own_stack_call(void (*function)(void *), void *argument, char *stack,
                                  size_t bytes)
{
    uintptr_t id =
        arch_ask_valgrind(VALGRIND_REGISTER_STACK, (uintptr_t)stack, (uintptr_t)stack + bytes);
    arch_ask_valgrind(VALGRIND_DISABLE_ERRORS, 1, 0);
    arch_call_on_stack(function, argument, stack + bytes);
    arch_ask_valgrind(VALGRIND_DISABLE_ERRORS, (uintptr_t)-1, 0);
    arch_ask_valgrind(VALGRIND_DEREGISTER_STACK, id, 0);
}

#endif
