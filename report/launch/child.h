/* Starts the user's command, and waits for it and for signals. */
#ifndef REPORT_LAUNCH_CHILD_H
#define REPORT_LAUNCH_CHILD_H

#include <glib.h>
#include <stdbool.h>
#include <sys/signalfd.h>
#include <sys/types.h>

/* The same exit statuses as env(1) uses. */
enum {
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
};

/* Blocks SIGCHLD and these signals (a list ended by 0), which signals_read() then delivers, and
 * ignores SIGPIPE and SIGXFSZ. Children get the original mask and handlers back. Returns a
 * descriptor to poll, or -1 after printing why. */
int signals_block(const int *signals);

/* Returns false if none is pending. */
bool signals_read(int fd, struct signalfd_siginfo *info);

/* Ends this process as the signal does by default, but with no core dump. */
G_GNUC_NORETURN void signals_exit_by(int signal_number);

/* Returns the child's pid. On failure it prints why, and returns the negated exit status. If
 * `streams` is not NULL, the child gets them as stdin, stdout and stderr, and a session of its own.
 * The child is killed if this process dies. */
pid_t child_start(char *const *command, char *const *environment, const int streams[3]);

/* "exited with status 3" or "was killed by SIGSEGV", as an interned string. */
const char *child_describe_ending(int wait_status);

#endif
