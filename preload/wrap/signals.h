/* Handlers for the signals that would end the host with no report. They stand in for the default
 * action only, and the host reads back the default: Python, for one, installs its own handler for
 * SIGINT only if it finds that. */
#ifndef PRELOAD_WRAP_SIGNALS_H
#define PRELOAD_WRAP_SIGNALS_H

void signals_watch(void);

#endif
