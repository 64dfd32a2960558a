/* spawn COUNT PROGRAM [VARIABLE=VALUE...]: runs a program that many times, with only those
 * variables, and prints the nanoseconds that one run took. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "bench/bench.h"

int main(int argc, char **argv)
{
    if (argc < 3)
        error(2, 0, "usage: spawn COUNT PROGRAM [VARIABLE=VALUE...]");
    size_t count = count_argument(argv[1]);

    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (size_t i = 0; i < count; i++) {
        pid_t pid;
        int status = 0;
        int failure = posix_spawn(&pid, argv[2], NULL, NULL, (char *[]){argv[2], NULL}, argv + 3);
        if (failure || waitpid(pid, &status, 0) < 0 || status)
            error(1, failure, "%s failed", argv[2]);
    }
    printf("%.0f\n", (double)(clock_ns(CLOCK_MONOTONIC) - start) / (double)count);
    return 0;
}
