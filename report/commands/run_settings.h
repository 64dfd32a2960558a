/* The options of `heapjam run` and `heapjam attach`, and the HEAPJAM_ variables that are their
 * defaults. */
#ifndef REPORT_COMMANDS_RUN_SETTINGS_H
#define REPORT_COMMANDS_RUN_SETTINGS_H

#include "report/commands/command.h"

/* An option that was not given is NULL, 0, false or negative. */
struct run_settings {
    unsigned top, depth;
    GPtrArray *logs;    /* patterns; an "off" cancels those before it */
    GPtrArray *ignored; /* globs */
    const char *format, *capture, *allocator;
    int sort, unwind;
    bool arguments, quiet, release_stack, wait, despite_seccomp;
    double fail_above, seconds;
};

extern struct run_settings run_settings;
extern const struct command_option run_options[], attach_options[];

/* Checks what the options gave and fills in the rest from the environment. A bad variable gets a
 * warning. Returns 0, or the exit status for a bad option. */
int run_settings_complete(const struct command *command);

/* This process's environment, with the settings that the library has to know. */
char **run_settings_environment(void);

#endif
