/* How the host was started, copied before it can change its title, directory or descriptors. */
#ifndef PRELOAD_BASE_INVOCATION_H
#define PRELOAD_BASE_INVOCATION_H

#include <limits.h>
#include <sys/types.h>

#include "collector/common/basics.h"

struct invocation {
    uint32_t command_bytes;
    dev_t stderr_device;
    ino_t stderr_inode;
    char program[64];
    char terminal[64]; /* "TERM=...", or empty */
    bool no_colour;
    bool keeps_frame_pointers; /* it has Java's flag for that */
    char directory[PATH_MAX];
    char executable[PATH_MAX]; /* as it was given to exec */
    char command[4096];
    char allocator_variables[2072]; /* one NAME=VALUE a line */
    char preload[1024];
};

extern HIDDEN struct invocation invocation;

void invocation_note(char **arguments, char **environment);

/* The first keeps only the program and its script, and so does this unless `is_whole`. */
void invocation_note_command(char **arguments, bool is_whole);

/* The value of a variable, or NULL. */
const char *environment_value(char *const environment[], const char *name);
bool environment_preloads_heapjam(char *const environment[]);

/* Whether descriptor 2 is still the stderr that the host was given, and not a file of its own. */
bool stderr_is_original(void);

/* Prints "heapjam: ", the message and a newline on the stderr that the host was given. Safe
 * anywhere. The line is dropped if stderr stays full for a quarter of a second. */
__attribute__((format(printf, 1, 2))) void warn(const char *format, ...);

#endif
