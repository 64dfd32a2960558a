/* What the subcommands share. */
#ifndef REPORT_COMMANDS_COMMANDS_H
#define REPORT_COMMANDS_COMMANDS_H

#include <glib.h>
#include <sys/types.h>

#include "report/analysis/analysis.h"
#include "report/formats/formats.h"
#include "report/symbols/symbols.h"

/* command.c: What the subcommands share: options, help and errors. A new subcommand is a file that
 * defines a `struct command`, and a row in main.c. */

/* Exactly one of flag, text, list, choice, number and real points to where the value goes. That
 * variable keeps its default unless the option is given. */
struct command_option {
    const char *name; /* without dashes */
    char letter;      /* or 0 */
    const char *value_name;
    const char *help;     /* one phrase; it is wrapped to fit */
    const char *variable; /* for `run`: the environment variable that gives its default, or NULL */

    bool *flag;
    const char **text;          /* any string but an empty one */
    GPtrArray **list;           /* of such strings, each once, in the order of their last mention */
    bool is_folder;             /* each such string must name one */
    int *choice;                /* an index into `choices`, matched in any letter case */
    const char *const *choices; /* ended by NULL */
    unsigned *number;           /* from `min` to `max` */
    unsigned min, max;
    double *real; /* finite, and 0 or more */

    /* If set, it returns the text that replaces "{}" in `help`, such as a list made from a
     * table. */
    const char *(*help_insert)(void);
};

struct command {
    const char *name;
    const char *summary;                  /* for the list of subcommands; NULL hides it */
    const char *operands;                 /* as the usage line shows them */
    const char *description;              /* whole lines of at most 80 columns */
    const char *examples;                 /* likewise, each indented by two spaces */
    const struct command_option *options; /* ended by a row with no name; --help is implied */
    int min_operands, max_operands;       /* a maximum of 0 means any number */
    bool takes_command;                   /* options end at the first operand */
    int usage_status;                     /* for bad usage; 0 means STATUS_USAGE */

    /* Returns the exit status. The operands are ended by NULL. */
    int (*run)(const struct command *self, char **operands);
};

/* The choices of a subcommand that has only these formats. */
enum {
    AS_TEXT,
    AS_JSON
};

extern const char *const text_or_json[];

/* A `help_insert` for --top: the number of stacks that a text report shows by default. */
const char *command_default_top(void);

/* Parses the arguments, of which the first is the subcommand's name, and runs it. */
int command_main(const struct command *command, int argc, char **argv);

/* Stores a value as if it was given with the option. Returns NULL, or for a bad value a description
 * of what the option takes, which the caller frees. */
char *command_option_store(const struct command_option *option, const char *value);

/* Prints the message and where to find help. Returns the command's status for bad usage. */
int command_usage_error(const struct command *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* --debug-dir and --sysroot, for every subcommand that names stacks. */

extern struct symbol_settings {
    GPtrArray *debug_dirs;
    const char *sysroot;
} symbol_settings;

/* Rows for a table of options. */
/* clang-format off */
#define DEBUG_DIR_OPTION \
    {"debug-dir", 0, "DIR", \
     "look for unstripped programs and debug files in DIR, by build id; may be repeated", \
     .list = &symbol_settings.debug_dirs, .is_folder = true}
#define SYSROOT_OPTION \
    {"sysroot", 0, "DIR", "look for the traced program's files under DIR, as its root folder", \
     .text = &symbol_settings.sysroot, .is_folder = true}
/* clang-format on */

/* What those options gave, for input_reader_new(). */
const struct symbolizer_options *symbol_places(void);

/* output.c: Writing a report where the user asked for it. Errors name the file, the cause and the
 * cure. */

/* Writes to an open stream and flushes it. A terminal gets no binary format. `name` is for
 * messages, and its ending may ask for gzip. `top` is as in struct text_options. */
bool output_to_stream(FILE *out, const char *name, const struct format *format,
                      const struct report *report, unsigned top, GError **error);

/* What the -o options and --format ask for. */
struct outputs {
    const GPtrArray *paths; /* a NULL among them is standard output */
    const char *format;     /* a valid name, or NULL */
    unsigned top;
};

/* --format decides for a single output. Of several, it decides only for those whose endings name
 * no format. */
const struct format *outputs_format(const struct outputs *outputs, const char *path);

/* Writes every output that it can, and a file with two names only once. Returns false, after
 * printing why, if any failed. Unless `written` is NULL, the others' paths are added to it. */
bool outputs_write(const struct outputs *outputs, const struct report *report, GPtrArray *written);

/* Sets the error for a file from errno, and returns false. */
bool output_failed(const char *name, GError **error);

/* Fails if anything written to the stream so far was lost. */
bool output_flush(FILE *out, const char *name, GError **error);

/* Whether both paths lead to one existing file. */
bool is_same_file(const char *one, const char *other);

/* gate.c: The gates of `run`, `attach` and `diff`. Each returns 0, STATUS_ABOVE_LIMIT, or
 * STATUS_OWN_FAILURE if it could not see, and prints its reason. `ignored` has the globs of
 * --ignore, or is NULL. */

#define IGNORE_HELP                                                                                \
    "leave a program, a script or an unseen allocator out of the gates; it may be a glob, and "    \
    "may be repeated"

/* Fails if more than `limit` threads were waiting on average, in the whole run or in a part. */
int gate_on_limit(const struct report *report, double limit, const GPtrArray *ignored);

/* Fails if that figure grew by more than `limit`, for the whole run or for a program. */
int gate_on_growth(const struct report *before, const struct report *after, double limit,
                   const GPtrArray *ignored);

/* Fails if the verdict is `limit` or worse. */
int gate_on_severity(const struct report *report, enum severity limit, const GPtrArray *ignored);

/* Fails if PART_WHOLE_COST rose by this many percentage points, for the whole run or a program. */
int gate_on_rise(const struct report *before, const struct report *after, double points,
                 const GPtrArray *ignored);

/* Of two gates' statuses: a limit that was reached goes before what could not be seen. */
static inline int gate_status_of_both(int one, int other)
{
    return one && other ? MIN(one, other) : MAX(one, other);
}

/* run_settings.c: The options of `heapjam run` and `heapjam attach`, and the HEAPJAM_ variables
 * that are their defaults. */

/* An option that was not given is NULL, 0, false or negative. */
struct run_settings {
    unsigned top, depth;
    GPtrArray *logs;    /* patterns; an "off" cancels those before it */
    GPtrArray *ignored; /* globs */
    const char *format, *capture, *allocator;
    int sort, unwind, fail_on; /* the last counts from SEVERITY_MODERATE */
    bool arguments, quiet, release_stack, wait, tree, despite_seccomp;
    double fail_above, seconds;
};

extern struct run_settings run_settings;
extern const struct command_option run_options[], attach_options[];

/* Checks what the options gave and fills in the rest from the environment. A bad variable gets a
 * warning. Returns 0, or the exit status for a bad option. */
int run_settings_complete(const struct command *command);

/* This process's environment, with the settings that the library has to know. */
char **run_settings_environment(void);

/* run_output.c: The log and the summary that `run` and `attach` end with, as run_settings
 * has them. */

/* Checks the paths before tracing, which may be hard to repeat. Returns false after
 * printing why. */
bool run_output_check(const char *program);

/* Sets `path` to the logs that were written, if any, as a list to show. Returns false, after
 * printing why, if writing one failed. */
bool run_output_log(const struct report *report, pid_t pid, const char *program, char **path);

/* `log` is that list, or NULL. */
void run_output_summary(const struct report *report, const char *log);

/* Returns the exit status that the gates call for: 0, 124 or 125. It prints its reason even
 * under --quiet. */
int run_output_gate(const struct report *report);

#endif
