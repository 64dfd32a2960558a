/* Starts the user's command, and waits for it and for signals. */
#ifndef REPORT_LAUNCH_CHILD_H
#define REPORT_LAUNCH_CHILD_H

#include <glib.h>
#include <stdbool.h>
#include <sys/signalfd.h>
#include <sys/types.h>

/* As env(1) has them. */
enum {
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* From here on these signals and SIGCHLD are only delivered through signals_read(), and a closed
 * pipe is an error, not a death. Children start as this process did. The list ends with 0.
 * Returns a descriptor to poll, or -1 after printing why. */
int signals_take(const int *signals);

/* Returns false if none is pending. */
bool signals_read(int fd, struct signalfd_siginfo *info);

/* Ends this process as the signal does by default, but with no core dump. */
G_GNUC_NORETURN void signals_die(int signal_number);

/* Returns the pid, or else prints why not and returns minus the exit status for that. With
 * `streams`, those are its stdin, stdout and stderr, and it has a session of its own. It is killed
 * if this process is. */
pid_t child_start(char *const *command, char *const *environment, const int streams[3]);

/* "exited with status 3" or "was killed by SIGSEGV", as a shared string. */
const char *child_fate(int wait_status);

#endif
