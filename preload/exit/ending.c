/* Every way to exit ends in libc's _exit(), after the handlers, the destructors and the last flush,
 * so that is where we report. The other threads would have died there too. Left running while the
 * report is made, they could print, crash on what was destroyed, or exit with another status. */
#include "preload/exit/ending.h"

#include <stdlib.h>

#include "preload/elf/redirect.h"
#include "preload/exit/helper.h"
#include "preload/exit/reporter.h"
#include "preload/libc/glibc.h"
#include "preload/state/session.h"

static struct object heapjam;
static bool exit_is_redirected;

static bool try_to_take_turn(void)
{
    int self = (int)SYSCALL(gettid);
    int owner = 0;
    return atomic_compare_exchange_strong(&session.ending_thread, &owner, self) || owner == self;
}

/* The first thread to end the process decides its status, as it would have without us. */
static bool take_turn(void)
{
    uint64_t deadline = session_now() + HELPER_LIMIT_NS + SECOND;
    while (!try_to_take_turn()) {
        if (session_now() > deadline)
            return false;
        os_sleep(MILLISECOND);
    }
    return true;
}

/* Each thread that parks passes the signal on, so none has to be listed. */
static void call_to_park(void)
{
    SYSCALL(kill, session.pid, LIBC_UNBLOCKABLE_SIGNAL);
    SYSCALL(kill, session.pid, LIBC_UNBLOCKABLE_SIGNAL);
}

static void park(int number)
{
    (void)number;
    call_to_park();
    for (;;)
        os_sleep(HELPER_LIMIT_NS);
}

static void report(enum ending ending)
{
    session_sample(session_now());
    session_process()->ending = ending;
    helper_run(ending);
}

static void report_exit(bool is_last_act)
{
    if (!session_is_ours())
        return;
    signal_mask mask = os_block_signals();
    if (take_turn() && session_process()->ending != ENDING_EXIT) {
        if (is_last_act) {
            arch_set_signal(LIBC_UNBLOCKABLE_SIGNAL, park);
            call_to_park();
        }
        report(ENDING_EXIT);
    }
    if (!is_last_act)
        os_restore_signals(mask);
}

static _Noreturn void redirected_exit(int status)
{
    report_exit(true);
    for (;;)
        SYSCALL(exit_group, status);
}

/* Where code can't be changed, these see most exits. */

static void on_exit_handler(void)
{
    report_exit(false);
}

void ending_exit(void)
{
    if (!exit_is_redirected)
        report_exit(true);
}

void ending_attach(const struct object *self)
{
    struct object libc;

    heapjam = *self;
    if (libc_find(&libc))
        exit_is_redirected = !redirect_code(&libc, object_find(&libc, "_exit"), redirected_exit);
}

void ending_prepare(void)
{
    reporter_locate(&heapjam);
    if (!exit_is_redirected) {
        atexit(on_exit_handler);
        at_quick_exit(on_exit_handler);
    }
}

void ending_exec(void)
{
    signal_mask mask = os_block_signals();
    if (take_turn())
        report(ENDING_EXEC);
    os_restore_signals(mask);
}

void ending_exec_failed(void)
{
    if (session.collector && session.ending_thread == SYSCALL(gettid)) {
        session_process()->ending = ENDING_NONE;
        session.ending_thread = 0;
    }
}

/* If another thread has the turn, it is reporting already. */
void ending_signal(void)
{
    if (session_is_ours() && try_to_take_turn() && session_process()->ending == ENDING_NONE)
        report(ENDING_SIGNAL);
}
