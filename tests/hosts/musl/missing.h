/* What the hosts use and musl lacks. The functions are NULL. */
#include <signal.h>
#include <unistd.h>

#pragma weak getcontext
#pragma weak makecontext
#pragma weak swapcontext

#define MISSING __attribute__((weak))
#define M_TOP_PAD (-2)
#define sysv_signal __sysv_signal

struct mallinfo {
    size_t arena;
};
MISSING struct mallinfo mallinfo(void), mallinfo2(void);
MISSING void *pvalloc(size_t bytes);
MISSING int execveat(), malloc_info(), malloc_stats(), malloc_trim(), mallopt();
sighandler_t __sysv_signal(int number, sighandler_t handler);

static inline void closefrom(int first)
{
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close((int)fd);
}
