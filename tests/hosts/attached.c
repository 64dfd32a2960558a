/* attached SCENARIO: programs for `heapjam attach` to disturb. Each prints a line when it is ready,
 * checks itself until stdin ends, and then exits with 0. */
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/hosts/plugin.h"
#include "tests/support/force.h"

static atomic_bool is_over;
static const char *plugin_path;

static void say(const char *line)
{
    CHECK(write(STDOUT_FILENO, line, strlen(line)) == (ssize_t)strlen(line));
}

/* Any interruption makes it fail. */
static void await_end_of_input(void)
{
    char letter;
    CHECK(read(STDIN_FILENO, &letter, 1) == 0);
}

static FRAME void use_blocks(void)
{
    unsigned char *blocks[8];

    errno = EDOM;
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        CHECK((blocks[i] = memset(malloc(1500 + 100 * i), (int)i, 64)));
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        CHECK(blocks[i][63] == i);
        free(blocks[i]);
    }
    CHECK(errno == EDOM);
}

static void *contend(void *unused)
{
    while (!is_over) {
        for (unsigned i = 0; i < 1000; i++)
            use_blocks();
        sleep_us(500);
    }
    return unused;
}

static void *fork_children(void *unused)
{
    for (int status; !is_over; sleep_us(3000)) {
        pid_t child = fork();
        if (!child) {
            use_blocks();
            _exit(7);
        }
        CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 7);
    }
    return unused;
}

static void *open_plugins(void *unused)
{
    for (; !is_over; sleep_us(1000)) {
        void *plugin = dlopen(plugin_path, RTLD_LAZY);
        CHECK(plugin);
        ((plugin_function *)dlsym(plugin, "plugin_run"))(use_blocks);
        CHECK(dlclose(plugin) == 0);
    }
    return unused;
}

static atomic_uint signals_taken;
static atomic_bool stops_sending;

static void count_signal(int number)
{
    (void)number;
    signals_taken++;
}

/* Each must arrive, and only once. */
static void *send_signals(void *threads)
{
    for (unsigned sent = 0; !stops_sending; sleep_us(500)) {
        CHECK(pthread_kill(((pthread_t *)threads)[sent % 3], SIGRTMIN) == 0);
        sent++;
        AWAIT(signals_taken >= sent);
        CHECK(signals_taken == sent);
    }
    return NULL;
}

static void busy(void)
{
    pthread_t signalled[3] = {pthread_self()};

    CHECK(sigaction(SIGRTMIN,
                    &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
                    NULL) == 0);
    signalled[1] = thread_start(contend, NULL);
    signalled[2] = thread_start(contend, NULL);
    pthread_t sender = thread_start(send_signals, signalled);
    pthread_t forker = thread_start(fork_children, NULL);
    pthread_t opener = thread_start(open_plugins, NULL);
    say("ready\n");
    await_end_of_input();
    /* The sender ends first: it would wait for ever for a signal to a thread that has ended. */
    stops_sending = true;
    thread_join(sender);
    is_over = true;
    thread_join(forker);
    thread_join(opener);
    thread_join(signalled[1]);
    thread_join(signalled[2]);
}

static void reads(void)
{
    say("ready\n");
    await_end_of_input();
}

static void filtered(void)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);

    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow}) == 0);
    reads();
}

static atomic_bool is_held, may_go_on;
static void *_Atomic block_in_other_arena;

static ssize_t hold_second_arena(void *cookie, const char *bytes, size_t size)
{
    (void)cookie;
    if (memmem(bytes, size, "Arena 1:", strlen("Arena 1:"))) {
        is_held = true;
        AWAIT(may_go_on);
    }
    return (ssize_t)size;
}

static void *print_statistics(void *unused)
{
    block_in_other_arena = malloc(5000);
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = hold_second_arena});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return unused;
}

static _Atomic pid_t waiter;

static void *free_in_held_arena(void *unused)
{
    AWAIT(is_held);
    waiter = gettid();
    free(block_in_other_arena);
    return unused;
}

/* Under glibc, a thread waits for an arena from before "ready" until stdin ends. */
static void stuck(void)
{
    pthread_t holder = thread_start(print_statistics, NULL);
    pthread_t thread = thread_start(free_in_held_arena, NULL);

    AWAIT(waiter && thread_is_in_futex(waiter));
    say("ready\n");
    await_end_of_input();
    may_go_on = true;
    thread_join(thread);
    thread_join(holder);
}

static void *call_allocator_without_locks(void *unused)
{
    for (; !is_over; sleep_us(1000)) {
        void *volatile nothing = NULL;
        free(nothing);
    }
    return unused;
}

/* The same under any allocator, while another thread goes on. */
static void stuck_beside_a_worker(void)
{
    force_init();
    pthread_t worker = thread_start(call_allocator_without_locks, NULL);
    force.while_blocked = reads;
    FORCE_MALLOC();
    is_over = true;
    thread_join(worker);
}

/* It opens a library, whose constructor may do anything, while other threads allocate. */
static void in_a_constructor(void)
{
    pthread_t thread = thread_start(contend, NULL);

    CHECK(dlopen(plugin_path, RTLD_NOW));
    is_over = true;
    thread_join(thread);
}

static void *read_in_a_thread(void *unused)
{
    reads();
    return unused;
}

static void loses_its_main_thread(void)
{
    thread_start(read_in_a_thread, NULL);
    pthread_exit(NULL);
}

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void *wait_for_each_letter(__attribute__((unused)) void *unused)
{
    say("ready\n");
    for (int letter; (letter = getchar()) != EOF;) {
        if (letter == 'm')
            free(malloc(1));
        else
            wait_here();
        say("ok\n");
    }
    exit(0);
}

static void waits_without_its_main_thread(void)
{
    force_init();
    thread_start(wait_for_each_letter, NULL);
    pthread_exit(NULL);
}

static void executes(void)
{
    say("ready\n");
    await_end_of_input();
    execlp("sleep", "sleep", "1000", NULL);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"busy", busy},
        {"reads", reads},
        {"filtered", filtered},
        {"stuck", stuck},
        {"stuck-beside-a-worker", stuck_beside_a_worker},
        {"in-a-constructor", in_a_constructor},
        {"loses-its-main-thread", loses_its_main_thread},
        {"waits-without-its-main-thread", waits_without_its_main_thread},
        {"executes", executes},
    };
    plugin_path = argc > 2 ? argv[2] : NULL;
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
