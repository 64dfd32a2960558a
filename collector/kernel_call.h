/* The system calls with which an allocator gets and returns memory. Captures store these numbers,
 * so a new one goes at the end. */
#ifndef COLLECTOR_KERNEL_CALL_H
#define COLLECTOR_KERNEL_CALL_H

enum kernel_call {
    KERNEL_MMAP,
    KERNEL_MUNMAP,
    KERNEL_MREMAP,
    KERNEL_MADVISE,
    KERNEL_MPROTECT,
    KERNEL_BRK,
    KERNEL_CALLS,
};

static inline const char *kernel_call_name(enum kernel_call call)
{
    static const char names[KERNEL_CALLS][sizeof "mprotect"] = {"mmap",    "munmap",   "mremap",
                                                                "madvise", "mprotect", "brk"};
    return names[call];
}

#endif
