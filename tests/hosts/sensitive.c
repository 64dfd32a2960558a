/* sensitive SCENARIO: waits once for each letter on stdin, as on_demand does. Meanwhile it does
 * something that a debugger would disturb, and ends with status 99 if that goes wrong.
 * Link: -lm */
#include <errno.h>
#include <fenv.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "tests/support/force.h"

#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

enum {
    NOBODY = 65534,
    TRANSFER_BYTES = 4 << 20,
    STATUS_UNSUPPORTED = 77,
};

static const struct timespec an_hour = {.tv_sec = 3600};

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

/* The letter u changes its user first. */
static void serve(void)
{
    char letter;
    ssize_t bytes;

    while ((bytes = read(STDIN_FILENO, &letter, 1)) == 1) {
        CHECK(letter != 'u' ||
              (setgid(NOBODY) == 0 && setuid(NOBODY) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0));
        if (letter == 'm')
            free(malloc(1));
        else
            wait_here();
        CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    }
    CHECK(bytes == 0);
}

static int sockets[2];

static void *send_random_bytes(void *unused)
{
    static char bytes[TRANSFER_BYTES];

    for (;; sleep_us(1000)) {
        CHECK(getrandom(bytes, sizeof bytes, 0) == sizeof bytes);
        CHECK(write(sockets[0], bytes, sizeof bytes) == sizeof bytes);
    }
    return unused;
}

static void *receive_bytes(void *unused)
{
    static char bytes[TRANSFER_BYTES];

    for (;;)
        CHECK(recv(sockets[1], bytes, sizeof bytes, MSG_WAITALL) == sizeof bytes);
    return unused;
}

static void transfers(void)
{
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    thread_start(send_random_bytes, NULL);
    thread_start(receive_bytes, NULL);
    serve();
}

static void *sleep_in_call(void *call)
{
    const long *words = call;

    pthread_setname_np(pthread_self(), "sleeper");
    syscall(words[0], words[1], words[2], words[3], words[4], words[5], words[6]);
    if (errno == ENOSYS)
        _exit(STATUS_UNSUPPORTED);
    bool has_woken = true;
    CHECK(!has_woken);
    return NULL;
}

#define SLEEP_IN(...) (thread_start(sleep_in_call, (long[7]){__VA_ARGS__}), serve())

static void idles_in_io_uring(void)
{
    long ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});

    if (ring < 0)
        _exit(STATUS_UNSUPPORTED);
    SLEEP_IN(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS);
}

static void idles_in_epoll_pwait2(void)
{
    SLEEP_IN(SYS_epoll_pwait2, epoll_create1(0), (long)&(struct epoll_event){0}, 1, (long)&an_hour);
}

static void idles_in_futex(void)
{
    SLEEP_IN(SYS_futex, (long)&(int){0}, FUTEX_WAIT, 0, (long)&an_hour);
}

static void idles_in_nanosleep(void)
{
    SLEEP_IN(SYS_nanosleep, (long)&an_hour);
}

static atomic_bool is_checking;

/* It calls the allocator so often that it is the thread that heapjam's code runs on. */
static void *check_state(void *unused)
{
    static char signal_stack[64 << 10];
    sigset_t before, after;
    stack_t stack;
    int cancel_state;

    sigemptyset(&before);
    sigaddset(&before, SIGUSR1);
    CHECK(pthread_sigmask(SIG_SETMASK, &before, NULL) == 0 && raise(SIGUSR1) == 0);
    CHECK(sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL) == 0);
    CHECK(fesetround(FE_UPWARD) == 0);
    CHECK(pthread_cancel(pthread_self()) == 0); /* Any cancellation point ends it now. */
    for (is_checking = true;; sleep_us(POLL_US)) {
        errno = EDOM;
        free(NULL);
        CHECK(errno == EDOM && fegetround() == FE_UPWARD);
        CHECK(pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state) == 0 &&
              cancel_state == PTHREAD_CANCEL_ENABLE);
        CHECK(pthread_sigmask(SIG_BLOCK, NULL, &after) == 0 &&
              memcmp(&before, &after, sizeof(uint64_t)) == 0);
        CHECK(sigpending(&after) == 0 && sigismember(&after, SIGUSR1));
        CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_sp == signal_stack);
    }
    return unused;
}

static void keeps_its_state(void)
{
    pthread_attr_t small;
    pthread_t thread;

    CHECK(pthread_attr_init(&small) == 0 &&
          pthread_attr_setstacksize(&small, (size_t)PTHREAD_STACK_MIN + (16 << 10)) == 0);
    CHECK(pthread_create(&thread, &small, check_state, NULL) == 0);
    AWAIT(is_checking);
    serve();
    CHECK(pthread_tryjoin_np(thread, NULL) == EBUSY);
}

static void locks_its_memory(void)
{
    if (mlockall(MCL_CURRENT | MCL_FUTURE) != 0)
        _exit(STATUS_UNSUPPORTED);
    serve();
}

static void serve_in_handler(int number)
{
    (void)number;
    serve();
}

static void stays_in_a_handler(void)
{
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = serve_in_handler}, NULL) == 0);
    CHECK(raise(SIGUSR1) == 0);
}

static void ends_with_its_last_thread(void)
{
    serve();
    force_finish();
    pthread_exit(NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"plain", serve},
        {"transfers", transfers},
        {"idles-in-io_uring", idles_in_io_uring},
        {"idles-in-epoll_pwait2", idles_in_epoll_pwait2},
        {"idles-in-futex", idles_in_futex},
        {"idles-in-nanosleep", idles_in_nanosleep},
        {"keeps-its-state", keeps_its_state},
        {"locks-its-memory", locks_its_memory},
        {"stays-in-a-handler", stays_in_a_handler},
        {"ends-with-its-last-thread", ends_with_its_last_thread},
    };
    CHECK(argc == 2);
    force_init();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
