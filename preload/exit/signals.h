/* Handlers for the signals that would end the host with no report. They stand in for the default
 * action only, and the host reads back the default: Python, for one, installs its own handler for
 * SIGINT only if it finds that. */
#ifndef PRELOAD_EXIT_SIGNALS_H
#define PRELOAD_EXIT_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

bool signals_is_watched(int number);

/* Installs a handler for each of those signals whose action is the default. */
void signals_watch(void);

/* Before a seccomp filter is installed: takes the handlers out for good, unless it allows all that
 * they need to let the host die of its signal. */
void signals_leave_if_forbidden(void);

/* The handler to install when the host asks for `handler`. */
sighandler_t signals_for_kernel(int number, sighandler_t handler);

/* What the host may see of an installed handler or action. */
sighandler_t signals_for_host(sighandler_t handler);
void signals_action_for_host(struct sigaction *action);

enum signal_target {
    TO_OTHERS,
    TO_THIS_PROCESS, /* and perhaps to others */
    TO_THIS_THREAD,
    TO_ANOTHER_THREAD,
};

struct sending {
    int number; /* 0 if there is nothing to do afterwards */
    bool is_fatal;
    struct sigaction stand_in;
};

/* These go around a call that sends a signal. One that kills the sender's process never returns
 * without heapjam, and so must not return while another thread is on its way to our handler. */
void signals_before_sending(struct sending *sending, int number, enum signal_target target);
void signals_after_sending(const struct sending *sending, bool was_sent);

#endif
