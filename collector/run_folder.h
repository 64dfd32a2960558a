/* The files that `heapjam run` shares with the processes that it traces. */
#ifndef COLLECTOR_RUN_FOLDER_H
#define COLLECTOR_RUN_FOLDER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "collector/capture.h"
#include "collector/common/basics.h"

/* The room that all captures of one `heapjam run` may take together. The command keeps this struct
 * in a file in the folder of VARIABLE_RUN_FOLDER, and each traced process maps it. A process takes
 * from it as its capture grows, and the command gives that back when it removes the capture. */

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

/* The programs that the processes of one `heapjam run` have started, so that it can say which of
 * them escaped tracing. The command keeps this struct in a file in the folder of
 * VARIABLE_RUN_FOLDER. Each traced process maps it at its start: by the time of an exec it may have
 * a seccomp filter, another root or no descriptors. */

#define EXEC_NOTES_FILE "execs"

enum {
    EXEC_NOTE_BITS = 11,
    EXEC_NOTES_MAX = 1 << EXEC_NOTE_BITS,
    EXEC_NOTES_TEXT_BYTES = 400 << 10,
};

enum exec_trouble {
    EXEC_UNTROUBLED,
    EXEC_LACKS_VARIABLES,
    EXEC_CANNOT_REACH_FOLDER, /* as with another root, or a /dev/shm of its own */
    EXEC_LOST_CAPTURE,        /* the program says so itself, when it can't create one */
};

/* One for all starts of a program in the same way. Its text is the path as it was given and then
 * the folders to look in, as in PATH, each ended by a zero byte. */
struct exec_note {
    _Atomic uint64_t key;    /* a hash of the rest; 0 while the note is free */
    _Atomic uint32_t text;   /* its offset plus one; 0 until the rest is written */
    _Atomic uint32_t starts; /* an exec that fails takes its own back */
    uint32_t trouble;
};

/* A process with one thread leaves a capture only if it has used this much CPU time, or if its
 * allocator is costly. */
#define RECORDED_CPU_NS (100 * MILLISECOND)

/* The others add their figures here as they exit. */
struct short_processes {
    struct capture_tally tallies[ROLE_END - ROLE_KERNEL];
    struct capture_allocator allocator; /* the command's own */
    int32_t parent;                     /* of the command */
    _Atomic uint32_t count;
    _Atomic uint32_t unsampled; /* 1 if the calls of one of them could not be sampled */
    _Atomic uint64_t cpu_ns, system_ns, minor_faults, peak_resident_bytes;
};

struct exec_notes {
    struct short_processes short_processes;
    _Atomic uint32_t written; /* notes */
    _Atomic uint32_t dropped; /* starts that found no room */
    _Atomic uint64_t text_bytes;
    struct exec_note notes[EXEC_NOTES_MAX];
    char text[EXEC_NOTES_TEXT_BYTES];
};

#endif
