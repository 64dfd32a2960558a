/* Borrows one of a target's threads, to call functions there. The others go on running.
 *
 * The thread's state is put on its own stack, as for a signal handler, and each function returns
 * through that frame. So if heapjam dies at any point, the thread finishes the call and goes on. */
#ifndef REPORT_ATTACH_BORROW_H
#define REPORT_ATTACH_BORROW_H

#include "report/arch/thread.h"
#include "report/attach/code.h"

enum {
    BORROWED_DATA_BYTES = 256
};

struct borrowed {
    const struct target *target;
    pid_t thread;
    struct thread_state saved;
    struct system_call call; /* that it was stopped in */
    bool is_asleep;
    uint64_t trampoline, frame;
    uint64_t data;   /* room on its stack, for the calls' arguments */
    bool is_changed; /* a function has been called */
    bool is_let_go;  /* a call took too long or was cut short, and it returns by itself */
};

/* Looks for a thread at a safe point for a few seconds, and leaves that one stopped. */
bool borrow_thread(struct borrowed *borrowed, struct target *target, struct target_code *code,
                   uint64_t trampoline, GError **error);

/* Returns false if the call did not finish. `result` gets that of the last system call that it
 * made, or -errno. */
bool borrowed_call(struct borrowed *borrowed, uint64_t function,
                   const uint64_t arguments[CALL_ARGUMENTS_MAX], long *result);

void borrowed_return(struct borrowed *borrowed);

#endif
