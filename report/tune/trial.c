/* Runs the command or the server once, and measures it. */
#include "report/tune/tune.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "report/display/display.h"

bool trial_time(struct runner *runner, char **environment, struct trial *trial)
{
    uint64_t start_ns = monotonic_ns();
    pid_t pid = runner_start(runner, runner->command, environment,
                             runner->load ? runner->server_streams : runner->streams);

    if (pid < 0)
        return false;
    *trial = (struct trial){0};
    if (runner->trace) {
        runner->trace->pid = pid;
        runner->trace->start_ns = start_ns;
    }
    if (runner->load) {
        server_measure(runner, pid, trial);
    } else {
        runner_finish(runner, pid, start_ns, runner->timeout_ns, trial);
        trial->wait_status = runner_reap(runner, pid, trial);
        g_autofree char *output = output_take(runner->streams[STDERR_FILENO]);
        trial->ending = text_with_last_line(child_describe_ending(trial->wait_status), output);
    }
    trial->whole_ns = monotonic_ns() - start_ns;
    return !runner_is_stopped(runner);
}

/* Reads the captures in a child process. A command's peak memory starts at its parent's size, so
 * reading debug information in this process would inflate the figure of every later run. */
static void diagnose(struct runner *runner, struct trace *trace, struct diagnosis *diagnosis)
{
    struct diagnosis *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t pid = shared == MAP_FAILED ? -1 : fork();
    if (pid == 0) {
        diagnosis_make(shared, trace);
        _exit(0);
    }
    if (pid > 0) {
        if (!runner_wait(runner, pid, 0))
            kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        if (shared->valid)
            *diagnosis = *shared;
    }
    if (shared != MAP_FAILED)
        munmap(shared, sizeof *shared);
    if (!diagnosis->valid && !runner->stop_signal) {
        print_notice("cannot make a report of the traced run. See what 'heapjam run' says");
        runner->failure_status = STATUS_FAILED;
    }
}

bool trial_trace(struct runner *runner, char **environment, bool release_stack, struct trial *trial,
                 struct diagnosis *diagnosis)
{
    struct trace trace;
    struct trace_options options = {.command = runner->command, .release_stack = release_stack};
    GError *error = NULL;
    if (!trace_open(&trace, &options, environment, &error)) {
        runner->failure_status = print_failure(error);
        return false;
    }
    runner->trace = &trace;
    bool has_run = trial_time(runner, trace.environment, trial);
    runner->trace = NULL;
    if (has_run) {
        trace.end_ns = trace.start_ns + trial->whole_ns;
        trace_finish(&trace);
        diagnose(runner, &trace, diagnosis);
    }
    trace_close(&trace, false);
    return !runner_is_stopped(runner);
}
