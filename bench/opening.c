/* opening [LIBRARY...]: starts a thread, opens the libraries one by one, and prints its peak
 * resident memory in kB. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "bench/bench.h"

static void *do_nothing(void *unused)
{
    return unused;
}

/* getrusage() would give the peak of the program that this one replaced. */
static void print_peak(void)
{
    static const char key[] = "VmHWM:";
    FILE *status = fopen("/proc/self/status", "r");
    char line[256];

    while (status && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0)
            printf("%lu\n", strtoul(line + strlen(key), NULL, 10));
    if (!status || fclose(status))
        error(1, 0, "cannot read the process's status");
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
        error(1, 0, "cannot start a thread");
    for (int i = 1; i < argc; i++)
        if (!dlopen(argv[i], RTLD_NOW))
            error(1, 0, "%s", dlerror());
    print_peak();
    return 0;
}
