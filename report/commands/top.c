/* heapjam top: a live view of a running host. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/commands/commands.h"
#include "report/commands/watch.h"

#define INTERVAL_MIN_SECONDS 0.1
#define INTERVAL_MAX_SECONDS 86400.0

enum {
    START_WAIT_US = 2 * G_USEC_PER_SEC,
    START_POLL_US = 50 * 1000,
};

static struct {
    double interval;
    unsigned updates, top;
    int format, sort;
    bool holders;
} settings = {.interval = 1};

/* Returns false if the kind has no rows. */
static bool print_rows(const struct watch *watch, enum stack_kind kind)
{
    g_autoptr(GArray) rows = watch_rows(watch, kind);
    if (rows->len)
        puts(watch_column_names(kind));
    for (unsigned i = 0; i < MIN(rows->len, settings.top ? settings.top : TOP_IN_LOG); i++)
        puts(watch_row_text(watch, &g_array_index(rows, struct watch_row, i),
                            isatty(STDOUT_FILENO)));
    return rows->len;
}

static void print_snapshot(const struct watch *watch)
{
    g_autoptr(GPtrArray) heading = watch_heading(watch);
    ptr_array_for_each(const char, line, heading)
        puts(line);
    if (!print_rows(watch, watch->kind))
        puts(watch_idle_text(watch));
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (!stack_lists[kind].is_of_waits)
            print_rows(watch, kind);
    putchar('\n');
}

/* The JSON has line breaks only between its values. */
static void print_json_line(const struct watch *watch)
{
    char *text = NULL;
    size_t bytes;
    FILE *memory = open_memstream(&text, &bytes);
    if (!memory)
        g_error("out of memory");

    report_rank(watch->now, watch->sort);
    json_report_write(memory, watch->now);
    fclose(memory);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        fputs(line + strspn(line, " "), stdout);
    putchar('\n');
    free(text);
}

static void print_updates(struct watch *watch, void (*print)(const struct watch *))
{
    do {
        print(watch);
        if (!output_flush(stdout, "standard output", &watch->error) || watch->updates_left == 1)
            return;
        /* The wait may load symbols. */
        watch_end_update(watch);
        follower_wait(&watch->follower, watch->interval_us);
    } while (watch_update(watch));
}

static void print_ending(const struct watch *watch)
{
    struct report *report = watch->follower.latest;
    struct text_options options = text_options_for(stdout, settings.top);
    puts(watch->follower.end >= FOLLOW_FILE_REMOVED
             ? "The host's capture is gone. This was the last reading of it."
             : "The host has ended.");
    if (report_only_process(report) && !report->findings->len)
        report_add_findings(report);
    report_rank(report, watch->sort);
    text_write_summary(stdout, report, &options);
}

static void show(struct watch *watch)
{
    bool as_json = settings.format == AS_JSON;

    watch_begin_update(watch);
    if (!watch->follower.end &&
        (as_json || !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && watch_on_screen(watch))))
        print_updates(watch, as_json ? print_json_line : print_snapshot);
    if (watch->follower.end && as_json && watch->now)
        print_json_line(watch);
    watch_end_update(watch);
    if (watch->follower.end && !as_json && !watch->error)
        print_ending(watch);
}

/* A capture has its size before it has its header. */
static bool is_yet_to_be_made(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char first = 0;

    if (fd < 0)
        return errno == ENOENT;
    bool is_blank = pread(fd, &first, 1, 0) >= 0 && !first;
    close(fd);
    return is_blank;
}

/* A host that was started just before us may not have made its capture yet. */
static bool await_capture(const char *path)
{
    for (unsigned waited_us = 0; waited_us < START_WAIT_US && is_yet_to_be_made(path);
         waited_us += START_POLL_US)
        g_usleep(START_POLL_US);
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static int run(const struct command *self, char **paths)
{
    if (settings.interval < INTERVAL_MIN_SECONDS || settings.interval > INTERVAL_MAX_SECONDS)
        return command_usage_error(self, "--interval takes %g to %g seconds, not %g",
                                   INTERVAL_MIN_SECONDS, INTERVAL_MAX_SECONDS, settings.interval);
    if (!await_capture(paths[0])) {
        print_notice("%s is not a capture file. Start the host with HEAPJAM_CAPTURE=FILE, or with "
                     "'heapjam run --capture FILE'; the file appears with its second thread, or "
                     "once its allocator is busy",
                     paths[0]);
        return STATUS_FAILED;
    }

    struct input_reader *reader = input_reader_new(symbol_places());
    struct watch watch = {
        .interval_us = (int64_t)(settings.interval * G_USEC_PER_SEC),
        .updates_left = settings.updates,
        .sort = (enum sort_key)settings.sort,
        .kind = settings.holders ? STACK_HOLDER : STACK_WAITER,
    };
    if (follower_open(&watch.follower, reader, paths[0], &watch.error))
        show(&watch);
    follower_close(&watch.follower);
    input_reader_free(reader);
    return watch.error ? print_failure(watch.error) : 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch a running program's waits and its allocator's system calls",
    .operands = "CAPTURE",
    .description =
        "Shows the waits a second, the allocator's system calls and the hottest stacks of\n"
        "a program that is running with a capture file, until it ends. Keys: q quits,\n"
        "s changes the order, h shows holders, c only system calls, u only CPU time,\n"
        "space pauses, and the arrows pick the stack to show in full. Into a pipe or a\n"
        "file it prints plain snapshots. As JSON, each update is a report on one line.\n",
    .examples = "  heapjam run --capture server.capture -- ./server &\n"
                "  heapjam top server.capture\n"
                "  heapjam top --interval 10 --updates 6 server.capture > minute.txt\n",
    .options =
        (const struct command_option[]){
            {"format", 'f', "FORMAT", "text (default), or json: a line for each update",
             .choice = &settings.format, .choices = text_or_json},
            {"interval", 'i', "SECONDS", "time between updates (default: 1)",
             .real = &settings.interval},
            {"updates", 0, "N", "stop after N updates", .number = &settings.updates, .min = 1,
             .max = INT_MAX},
            {"sort", 's', "KEY", "rank stacks by count (default) or by wait time (wait)",
             .choice = &settings.sort, .choices = sort_names},
            {"top", 'n', "N", "stacks in a plain snapshot (default: {})",
             .help_insert = command_default_top, .number = &settings.top, .min = 1, .max = INT_MAX},
            {"holders", 0, NULL, "show the stacks that held the locks", .flag = &settings.holders},
            DEBUG_DIR_OPTION,
            SYSROOT_OPTION,
            {0},
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
