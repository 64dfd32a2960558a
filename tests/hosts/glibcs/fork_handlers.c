/* One thread waits for the lock of the fork handlers, whose code is next to malloc's in glibc 2.31.
 */
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/support/host.h"

static atomic_bool is_in_handler;
static pid_t waiter;

static void stall(void)
{
    if (!atomic_exchange(&is_in_handler, true))
        AWAIT(thread_is_in_futex(waiter));
}

static void *fork_once(void *unused)
{
    pid_t child = fork();
    if (!child)
        syscall(SYS_exit_group, 0);
    CHECK(waitpid(child, NULL, 0) == child);
    return unused;
}

int main(void)
{
    waiter = gettid();
    CHECK(pthread_atfork(stall, NULL, NULL) == 0);
    pthread_t first = thread_start(fork_once, NULL);
    AWAIT(is_in_handler);
    fork_once(NULL);
    thread_join(first);
    return 0;
}
