/* The kernel rewrites its coarse clock in the [vvar] mapping at each timer tick, so one load tells
 * whether there has been a tick. All of this is safe anywhere. */
#ifndef PRELOAD_BASE_COARSE_CLOCK_H
#define PRELOAD_BASE_COARSE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

#include "collector/common/basics.h"

/* CPU time as the ticks count it: the process's, the calling thread's, and that in user mode. */
#define CLOCK_PROCESS_TICKS ((clockid_t)(~0U << 3))
#define CLOCK_THREAD_TICKS ((clockid_t)(~0U << 3 | 4))
#define CLOCK_THREAD_USER_TICKS ((clockid_t)(~0U << 3 | 5))

typedef const volatile uint32_t clock_word __attribute__((aligned(1)));

struct coarse_clock {
    clock_word *word;   /* always readable; the clock's nanoseconds if there is a period */
    uint64_t period_ns; /* between ticks; 0 unless the clock was found */
    bool was_sought;
};

extern HIDDEN struct coarse_clock coarse_clock;

/* It reads /proc/self/maps, and holds a descriptor meanwhile. */
void coarse_clock_find(void);

/* Leaves a word that never changes. */
void coarse_clock_give_up(void);

/* False also once the process has entered another time namespace, where the word stands still. */
bool coarse_clock_is_running(void);

#endif
