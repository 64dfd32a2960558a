/* What the subcommands share: options, help and errors. A new subcommand is a file that defines a
 * `struct command`, and a row in main.c. */
#ifndef REPORT_COMMANDS_COMMAND_H
#define REPORT_COMMANDS_COMMAND_H

#include <glib.h>
#include <stdbool.h>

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

/* A `help_insert` for --top: the number of stacks that a text report shows by default. */
const char *command_default_top(void);

/* Parses the arguments, of which the first is the subcommand's name, and runs it. */
int command_main(const struct command *command, int argc, char **argv);

/* Stores a value as if it was given with the option. Returns NULL, or for a bad value a description
 * of what the option takes, which the caller frees. */
char *command_option_store(const struct command_option *option, const char *value);

/* Prints the message and where to find help. Returns the command's status for bad usage. */
int command_usage_error(const struct command *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
