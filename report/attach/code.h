/* The code that a target has loaded: where libc's functions are, and what a thread is inside. */
#ifndef REPORT_ATTACH_CODE_H
#define REPORT_ATTACH_CODE_H

#include "report/arch/thread.h"
#include "report/attach/target.h"

/* Addresses in the target. */
struct libc_functions {
    uint64_t errno_location, pthread_create, pthread_detach, dlopen, dlsym, dlerror;
    uint64_t memfd_create, mmap, close;
    uint64_t signal_return;
};

struct target_code;

/* Returns NULL if libc lacks one of those. */
struct target_code *target_code_open(const struct target *target, struct libc_functions *libc,
                                     GError **error);
void target_code_free(struct target_code *code);

/* For a thread that ptrace has stopped: whether its whole stack shows that it holds no lock of the
 * allocator, the loader or libc that starting a thread needs. `is_asleep` says that it was in a
 * system call that only waits. It is false at first for a module that has not been met yet. */
bool target_code_is_safe_point(struct target_code *code, pid_t thread,
                               const thread_registers *registers, bool is_asleep);

/* Reads the modules that have been met since, which may take long. Returns false if there were
 * none. */
bool target_code_catch_up(struct target_code *code);

#endif
