/* Handlers for the signals that would end the host with no report. They stand in for the default
 * action only, and the host reads back the default: Python, for one, installs its own handler for
 * SIGINT only if it finds that. */
#ifndef PRELOAD_EXIT_SIGNALS_H
#define PRELOAD_EXIT_SIGNALS_H

#include <signal.h>

/* Installs a handler for each of those signals whose action is the default. */
void signals_watch(void);

/* The handler to install when the host asks for `handler`. */
sighandler_t signals_for_kernel(int number, sighandler_t handler);

/* What the host may see of an installed handler or action. */
sighandler_t signals_for_host(sighandler_t handler);
void signals_action_for_host(struct sigaction *action);

#endif
