/* unwrapped SCENARIO: waits once where no allocation function was called. */
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

static void *exit_with_a_cached_block(void *unused)
{
    bool enabled = true;
    if (mallctl)
        CHECK(mallctl("thread.tcache.enabled", NULL, NULL, &enabled, sizeof enabled) == 0);
    free(malloc(mallctl ? force.bytes : 500));
    force_begin();
    return unused;
}

static void in_thread_exit(void)
{
    thread_join(thread_start(exit_with_a_cached_block, NULL));
    force_end();
}

static FRAME void in_fork(void)
{
    force_begin();
    pid_t child = fork();
    if (!child)
        _exit(0);
    force_end();
    CHECK(waitpid(child, NULL, 0) == child);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"thread-exit", in_thread_exit},
        {"fork", in_fork},
    };
    force_init();
    force.hold_ms = 20;
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    force_print();
    return 0;
}
