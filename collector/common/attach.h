/* What `heapjam attach` and its code in the host say to each other. Both are of one build.
 *
 * heapjam stops no thread and adds none. Through /proc/PID/mem it writes a stub into the unused end
 * of a page of code, and points the import slots of some functions, the triggers, at it. The next
 * thread to call one makes a visit: it maps memory, waits until heapjam has written the library
 * there, runs that, and goes on to the function. A visit takes no heap and waits for no lock, so
 * any call will do.
 *
 * heapjam has no atomic operations there, so each field has one writer at a time. */
#ifndef COLLECTOR_COMMON_ATTACH_H
#define COLLECTOR_COMMON_ATTACH_H

#define ATTACH_TRIGGERS 33
#define ATTACH_STUB_MAGIC 0x6a706568 /* "hepj" */
#define ATTACH_TARGETS_OFFSET 96
#define ATTACH_STUB_SECTION ".attach_stub"

#ifndef __ASSEMBLER__
#include <assert.h>
#include <stdatomic.h>
#include <stddef.h>

#include "collector/common/basics.h"

#define ATTACH_LIBRARY "libheapjam-attach.so"
#define ATTACH_TLS_FUNCTION "heapjam_find_thread_data" /* for the library's TLS descriptors */
#define ATTACH_FILE_NAME "heapjam-capture"

/* A visit waits for heapjam until a deadline, which heapjam keeps this far ahead. */
#define ATTACH_PATIENCE_NS UINT64_C(200000000)

enum {
    ATTACH_THREADS_MAX = 1 << 15,
    /* The first triggers allocate, and the next are the allocator's other functions. */
    ATTACH_ALLOCATING_TRIGGERS = 10,
    ATTACH_ALLOCATOR_TRIGGERS = 18,
    /* These two may install a seccomp filter. */
    ATTACH_PRCTL_TRIGGER = ATTACH_ALLOCATOR_TRIGGERS + 1,
    ATTACH_SYSCALL_TRIGGER,
    PATCHES_MAX = 1 << 15,
};

/* Starts the stub and its data, which stay for good: a thread may be on its way to them. */
struct attach_mark {
    uint32_t magic;
    uint32_t bytes;    /* of what it starts */
    uint32_t checksum; /* of the library, as another build of heapjam needs its own */
    uint32_t stride;   /* of the stub: the size of each trigger's entry point */
    uint64_t data;     /* of the stub: the address of its data */
};

/* In the unused end of a page of data, or else of the first stack. */
struct attach_data {
    struct attach_mark mark;

    /* By heapjam. */
    _Atomic uint64_t deadline_ns; /* in real time, which no namespace shifts */
    _Atomic uint32_t requested;   /* visits */
    int32_t pid;                  /* as the host knows it; its children make no visit */
    uint64_t page_bytes, image_bytes;
    struct attach_control *control;
    void (*_Atomic visit)(struct attach_data *data, unsigned trigger, uintptr_t ip, uintptr_t sp,
                          uintptr_t fp); /* NULL until the library is there */

    /* By the host. */
    _Atomic int64_t image;     /* the library's memory, or -errno */
    _Atomic uint32_t answered; /* the last request */
    _Atomic int32_t visitor;   /* the pid, during a visit */
    _Atomic uint32_t callers;  /* the threads that may be making a system call in the stub */
    _Atomic bool is_closed;    /* since the host installed a seccomp filter; by either side */

    /* Where each trigger goes on to. The library patches those that it wraps. */
    uintptr_t targets[ATTACH_TRIGGERS];
};

static_assert(offsetof(struct attach_data, targets) == ATTACH_TARGETS_OFFSET, "the stub uses it");

struct patch {
    uintptr_t at;
    uintptr_t before, after;
    bool is_call;   /* it changes 32 bits of an instruction, and not a pointer */
    int protection; /* of its page, which is put back afterwards */
};

/* Either side may undo these, the latest first, where `after` is still in place. */
struct patch_journal {
    _Atomic uint64_t count;
    struct patch list[PATCHES_MAX];
};

/* By heapjam. */
struct attach_request {
    struct range writable; /* the library's data, and the control block */
    uintptr_t libunwind;   /* its segments, not yet relocated; or 0 */
    uint32_t number;       /* of the attachment */
    uint32_t accepted;     /* that number, once heapjam has opened and sized the table's file */
    uint64_t elapsed_ns;   /* since the attachment began, as of then */
    uint32_t depth, unwind;
    bool exact, arguments;
    bool needs_descriptor; /* heapjam may not open the host's mappings */
    bool may_query;        /* no lock of an allocator's seems to be stuck */
};

/* By the host. */
struct attach_reply {
    _Atomic uint32_t offered; /* the attachment's number, once the next two are set */
    int32_t table_fd;
    uintptr_t table;
    _Atomic uint32_t begun, ended; /* likewise; it has ended early if there is an error */
    bool has_seen_call;            /* of the allocator */
    bool needs_query;              /* a visit from outside the allocator would name its locks */
    char error[128];
};

/* It follows the library in memory. */
struct attach_control {
    volatile struct attach_request request;
    struct attach_reply reply;
    struct patch_journal journal;
};

#endif
#endif
