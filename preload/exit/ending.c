/* Sees the host end.
 *
 * Every way to exit ends in libc's _Exit(), after the handlers, the destructors and the last flush,
 * so that is where we report. */
#include "preload/exit/exit.h"

#include <stdlib.h>

#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/state/state.h"

#define UNTHREADED_COST_NS (100 * MILLISECOND)

static struct object heapjam;
static bool exit_is_redirected;

static bool wants_report(void)
{
    return !settings.quiet || *settings.log;
}

static bool owns_capture(void)
{
    return session.is_mapped && !*settings.run_folder;
}

bool ending_has_output(void)
{
    return wants_report() || owns_capture();
}

/* The first thread to end the process decides its status, as it would without us. Any other waits
 * here to be killed, or for an exec to fail. Returns false if neither happens in time. */
static bool become_ending_thread(uint64_t start_ns)
{
    int self = (int)SYSCALL(gettid);

    for (;;) {
        int owner = 0;
        if (atomic_compare_exchange_strong(&session.ending_thread, &owner, self) || owner == self)
            return true;
        if (os_clock_ns(CLOCK_MONOTONIC) > start_ns + ENDING_LIMIT_NS - 100 * MILLISECOND)
            return false;
        os_sleep(MILLISECOND);
    }
}

static void note_ending(enum ending ending)
{
    search_at_ending();
    session_sample(session_now());
    cpus_sample(session_process());
    session_process()->ending = ending;
}

/* Signals must be blocked. */
static void report(enum ending ending, bool is_last_act)
{
    struct report_job job = {.start_ns = os_clock_ns(CLOCK_MONOTONIC),
                             .is_last_act = is_last_act,
                             .compacts = ending != ENDING_EXEC && owns_capture()};

    if (!become_ending_thread(job.start_ns))
        return;
    /* There was a report already if an exit handler made it, or a signal came just before
     * an exec. */
    enum ending earlier = session_process()->ending;
    if (earlier != ENDING_NONE && (earlier != ENDING_EXEC || ending == ENDING_SIGNAL))
        return;
    note_ending(ending);
    /* A process with one thread is silent unless its allocator is costly. */
    if (session.has_begun_early && session_process()->threads == 1 &&
        !table_cpu_matters(UNTHREADED_COST_NS))
        return;
    if (wants_report() || job.compacts)
        helper_run(job);
}

void ending_die(int number)
{
    signal_mask only = SIGNAL_BIT(number);

    arch_default_signal(number);
    SYSCALL(tgkill, SYSCALL(getpid), SYSCALL(gettid), number);
    SYSCALL(rt_sigprocmask, SIG_UNBLOCK, &only, NULL, sizeof only);
}

void ending_signal(int number)
{
    if (session_is_ours()) {
        int none = 0;
        atomic_compare_exchange_strong(&session.fatal_signal, &none, number);
        number = session.fatal_signal;
        report(ENDING_SIGNAL, true);
    }
    ending_die(number);
}

/* Without our handlers, a signal that was sent before this point would have killed the process. */
static void report_unless_killed(enum ending ending, bool is_last_act)
{
    if (ending == ENDING_EXIT && is_last_act)
        exec_note_unrecorded_exit();
    if (!session_is_ours())
        return;
    if (!ending_has_output()) {
        note_ending(ending);
        return;
    }
    /* Unblocking makes this thread take a signal that is waiting for another one to be
     * scheduled. */
    os_restore_signals(os_block_signals());
    signal_mask mask = os_block_signals();
    if (!session.fatal_signal)
        report(ending, is_last_act);
    if (session.fatal_signal)
        ending_signal(session.fatal_signal);
    if (!is_last_act)
        os_restore_signals(mask);
}

static ARCH_ALIGNS_STACK _Noreturn void redirected_exit(int status)
{
    report_unless_killed(ENDING_EXIT, true);
    for (;;)
        arch_syscall(SYS_exit_group, status, 0, 0, 0, 0, 0); /* the host's own call */
}

/* Where code can't be changed, these two see most exits. */

static void on_exit_handler(void)
{
    report_unless_killed(ENDING_EXIT, false);
}

ARCH_ALIGNS_STACK void ending_exit(void)
{
    if (!exit_is_redirected)
        report_unless_killed(ENDING_EXIT, true);
}

void ending_exec(void)
{
    report_unless_killed(ENDING_EXEC, false);
}

void ending_exec_failed(void)
{
    if (!session_is_ours() || (session.ending_thread && session.ending_thread != SYSCALL(gettid)))
        return;
    session_process()->ending = ENDING_NONE;
    session.ending_thread = 0;
}

void ending_attach(const struct object *self)
{
    heapjam = *self;
    exit_is_redirected = !redirect_code(libc_object(), libc_symbol("_Exit"), redirected_exit);
}

/* Go's runtime calls exit_group itself. Its bridge to C exports this name from the program. */
static void explain_go(void)
{
    struct object program = {0};

    if (!object_next(&program) || !object_symbol(&program, "_cgo_topofstack"))
        return;
    session_add_flags(PROCESS_EXITS_UNSEEN);
    if (wants_report())
        warn(
            "%s is a Go program, which exits without libc, so no report can be made as it ends; %s",
            invocation.program,
            *settings.capture ? "read its capture with 'heapjam report'"
                              : "use 'heapjam run', or set " VARIABLE_CAPTURE);
}

void ending_prepare(void)
{
    if (wants_report())
        reporter_locate(&heapjam);
    explain_go();
    if (!exit_is_redirected) {
        atexit(on_exit_handler);
        libc_at_quick_exit(on_exit_handler);
    }
}
