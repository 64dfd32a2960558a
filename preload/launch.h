/* How the host was started, copied before it can change its title, directory or descriptors. */
#ifndef PRELOAD_LAUNCH_H
#define PRELOAD_LAUNCH_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "collector/common/attributes.h"

struct launch {
    uint32_t command_bytes;
    dev_t stderr_device;
    ino_t stderr_inode;
    char program[64];
    char terminal[64]; /* "TERM=...", or empty */
    bool no_colour;
    char directory[PATH_MAX];
    char executable[PATH_MAX]; /* as it was given to exec */
    char command[4096];
};

extern HIDDEN struct launch launch;

void launch_note(char **arguments, char **environment);
void launch_note_command(char **arguments);

/* The value of a variable, or NULL. */
const char *environment_value(char **environment, const char *name);

/* Whether descriptor 2 is still the stderr that the host was given, and not a file of its own. */
bool launch_has_stderr(void);

/* Prints "heapjam: ", the message and a newline on that stderr. Safe anywhere. */
__attribute__((format(printf, 1, 2))) void warn(const char *format, ...);

#endif
