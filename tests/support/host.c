#include "tests/support/host.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

void check_failed(const char *file, int line, const char *condition)
{
    /* No stream: a failing host may hold an allocator lock. */
    char text[512];
    snprintf(text, sizeof text, "%s:%d: check failed: %s\n", file, line, condition);
    syscall(SYS_write, STDERR_FILENO, text, strlen(text));
    for (;;)
        syscall(SYS_exit_group, 99);
}

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

void sleep_us(unsigned microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000L};
    while (syscall(SYS_nanosleep, &left, &left))
        continue;
}

static void read_text(const char *path, char *text, size_t room)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(file >= 0);
    ssize_t bytes = read(file, text, room - 1);
    CHECK(bytes > 0);
    close(file);
    text[bytes] = 0;
}

bool thread_is_in_futex(pid_t thread)
{
    return thread_futex_word(thread) != NULL;
}

/* Under qemu-user the kernel has x86-64's numbers, and the emulator has locks of its own. Those are
 * in memory that it doesn't let us read. */
static bool is_emulated_futex(long number, const int *word)
{
    enum {
        FUTEX_ON_X86_64 = 202
    };
    int saved_errno = errno;
    bool is_ours = number == FUTEX_ON_X86_64 && getenv("QEMU_LD_PREFIX") &&
                   syscall(SYS_rt_sigprocmask, -1, word, NULL, sizeof(uint64_t)) && errno == EINVAL;
    errno = saved_errno;
    return is_ours;
}

const int *thread_futex_word(pid_t thread)
{
    char text[64], *arguments;
    snprintf(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    read_text(text, text, sizeof text);
    long number = strtol(text, &arguments, 10);
    const int *word = (const int *)strtoul(arguments, NULL, 16);
    return number == SYS_futex || is_emulated_futex(number, word) ? word : NULL;
}

size_t resident_bytes(void)
{
    char text[256];
    read_text("/proc/self/smaps_rollup", text, sizeof text);
    const char *field = strstr(text, "Rss:");
    CHECK(field);
    return strtoul(field + strlen("Rss:"), NULL, 10) << 10;
}

pthread_t thread_start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

void *thread_join(pthread_t thread)
{
    void *result;
    CHECK(pthread_join(thread, &result) == 0);
    return result;
}

void *do_nothing(void *unused)
{
    return unused;
}

void become_threaded(void)
{
    thread_join(thread_start(do_nothing, NULL));
}

void use_one_cpu(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET((size_t)sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
}

unsigned number_argument(int argc, char **argv, int index, unsigned fallback)
{
    return index < argc ? (unsigned)strtoul(argv[index], NULL, 10) : fallback;
}

void scenario_run(const char *name, const struct scenario *scenarios, size_t count)
{
    CHECK(name);
    size_t i = 0;
    while (i < count && strcmp(scenarios[i].name, name) != 0)
        i++;
    CHECK(i < count);
    scenarios[i].run();
}
