/* The heapjam program: finds the subcommand and runs it. */
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "report/commands/commands.h"
#include "report/display/display.h"

extern const struct command run_command, attach_command, report_command, top_command, diff_command,
    tune_command, exit_report_command;

static const struct command *const commands[] = {
    &run_command,  &attach_command, &report_command,      &top_command,
    &diff_command, &tune_command,   &exit_report_command, NULL,
};

static void print_help(FILE *stream)
{
    fputs("Usage: heapjam SUBCOMMAND [OPTION]... [ARGUMENT]...\n\n"
          "Shows what the allocator costs a program, at which lines, and what cures\n"
          "it.\n\n"
          "Subcommands:\n",
          stream);
    for (const struct command *const *command = commands; *command; command++) {
        if ((*command)->summary)
            fprintf(stream, "  %-8s %s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nOptions:\n"
          "  -h, --help     show this help\n"
          "  -V, --version  show the version\n\n"
          "Examples:\n"
          "  heapjam run -- ./server --port 8080\n"
          "  heapjam report -o report.html server.capture\n"
          "  heapjam diff before.json after.json\n\n"
          "See 'heapjam SUBCOMMAND --help' and 'man heapjam' for more.\n",
          stream);
}

static bool is_either(const char *argument, const char *one, const char *other)
{
    return strcmp(argument, one) == 0 || strcmp(argument, other) == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    if (is_either(argv[1], "-h", "--help")) {
        print_help(stdout);
        return 0;
    }
    if (is_either(argv[1], "-V", "--version")) {
        puts("heapjam " HEAPJAM_VERSION);
        return 0;
    }
    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp(argv[1], (*command)->name) == 0)
            return command_main(*command, argc - 1, argv + 1);
    }
    print_notice("'%s' is not a subcommand. To trace a program, use 'heapjam run -- COMMAND'",
                 argv[1]);
    fputs("Try 'heapjam --help'.\n", stderr);
    return STATUS_USAGE;
}

int main(int argc, char **argv)
{
    /* Only for the terminal's character set: numbers and messages are the same everywhere. */
    setlocale(LC_CTYPE, "");

    GError *error = NULL;
    int status = dispatch(argc, argv);
    if (status == 0 && !output_flush(stdout, "standard output", &error))
        return print_failure(error);
    return status;
}
