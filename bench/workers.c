/* workers COUNT: starts that many processes with an idle second thread, and ends them when all are
 * running. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/bench.h"

static void *idle(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void wait_until_closed(int fd)
{
    for (char byte; read(fd, &byte, 1) > 0;)
        continue;
}

int main(int argc, char **argv)
{
    int started[2], released[2];
    if (argc != 2 || pipe(started) != 0 || pipe(released) != 0)
        error(2, 0, "usage: workers COUNT");

    for (size_t count = count_argument(argv[1]); count; count--) {
        pid_t pid = fork();
        if (pid < 0)
            error(1, 0, "cannot start a worker");
        if (pid == 0) {
            pthread_t thread;
            pthread_create(&thread, NULL, idle, NULL);
            close(started[1]);
            close(released[1]);
            wait_until_closed(released[0]);
            return 0;
        }
    }
    close(started[1]);
    wait_until_closed(started[0]);
    close(released[1]);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
