/* heapjam top: a live view of a running host. */
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/analysis/rank.h"
#include "report/commands/command.h"
#include "report/commands/output.h"
#include "report/commands/symbol_places.h"
#include "report/commands/top_screen.h"
#include "report/display/terminal.h"
#include "report/formats/text_summary.h"
#include "report/load/input_reader.h"

#define INTERVAL_MIN_SECONDS 0.1
#define INTERVAL_MAX_SECONDS 86400.0

enum {
    START_WAIT_US = 2 * G_USEC_PER_SEC,
    START_POLL_US = 50 * 1000,
};

static struct {
    double interval;
    unsigned updates, top;
    int sort;
    bool holders;
} settings = {.interval = 1, .top = TOP_IN_LOG};

/* Returns false if the role has no rows. */
static bool print_rows(const struct watch *watch, enum role role)
{
    g_autoptr(GArray) rows = watch_rows(watch, role);
    g_autofree char *column_names = watch_column_names(role);
    if (rows->len)
        puts(column_names);
    for (unsigned i = 0; i < MIN(rows->len, settings.top); i++) {
        g_autofree char *text =
            watch_row_text(watch, &g_array_index(rows, struct watch_row, i), isatty(STDOUT_FILENO));
        puts(text);
    }
    return rows->len;
}

static void print_snapshot(const struct watch *watch)
{
    g_autoptr(GPtrArray) heading = watch_heading(watch);
    for (unsigned i = 0; i < heading->len; i++)
        puts(heading->pdata[i]);
    if (!print_rows(watch, watch->role))
        puts(watch_idle_text(watch));
    print_rows(watch, ROLE_KERNEL);
    putchar('\n');
}

static void print_snapshots(struct watch *watch)
{
    do {
        print_snapshot(watch);
        if (!output_flush(stdout, "standard output", &watch->error) || watch->updates_left == 1)
            return;
        g_usleep((gulong)watch->interval_us);
    } while (watch_update(watch));
}

static void print_ending(struct watch *watch)
{
    struct text_options options = {.colour = stream_has_colour(stdout),
                                   .columns = stream_columns(stdout)};
    puts(watch_is_live(watch) ? "The host's capture is gone. This was the last reading of it."
                              : "The host has ended.");
    report_rank(watch->now, watch->sort);
    text_write_summary(stdout, watch->now, &options);
}

static void show(struct watch *watch)
{
    watch->host_ended = !watch_is_live(watch);
    if (!watch->host_ended &&
        !(isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && watch_on_screen(watch)))
        print_snapshots(watch);
    if (watch->host_ended)
        print_ending(watch);
}

/* A host that was started just before us may not have made its capture yet. */
static bool await_capture(const char *path)
{
    struct stat file;
    for (unsigned waited_us = 0; waited_us < START_WAIT_US; waited_us += START_POLL_US) {
        if (stat(path, &file) == 0 && (file.st_size || !S_ISREG(file.st_mode)))
            break;
        g_usleep(START_POLL_US);
    }
    return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static int run(const struct command *self, char **paths)
{
    if (settings.interval < INTERVAL_MIN_SECONDS || settings.interval > INTERVAL_MAX_SECONDS)
        return command_usage_error(self, "--interval takes %g to %g seconds, not %g",
                                   INTERVAL_MIN_SECONDS, INTERVAL_MAX_SECONDS, settings.interval);
    if (!await_capture(paths[0])) {
        print_message("%s is not a capture file. Start the host with HEAPJAM_CAPTURE=FILE, or with "
                      "'heapjam run --capture FILE'; the file appears with its second thread",
                      paths[0]);
        return STATUS_FAILED;
    }

    struct watch watch = {
        .path = paths[0],
        .reader = input_reader_new(symbol_places()),
        .interval_us = (int64_t)(settings.interval * G_USEC_PER_SEC),
        .updates_left = settings.updates,
        .sort = (enum sort_key)settings.sort,
        .role = settings.holders ? ROLE_HOLDER : ROLE_WAITER,
        .earlier = report_new(),
    };
    watch.now = input_reader_load(watch.reader, watch.path, &watch.error);
    if (watch.now) {
        show(&watch);
        report_free(watch.now);
    }
    report_free(watch.earlier);
    input_reader_free(watch.reader);
    return watch.error ? print_failure(watch.error) : 0;
}

const struct command top_command = {
    .name = "top",
    .summary = "watch a running program's waits and its allocator's system calls",
    .operands = "CAPTURE",
    .description =
        "Shows the waits a second, the allocator's system calls and the hottest stacks of\n"
        "a program that is running with a capture file, until it ends. Keys: q quits,\n"
        "s changes the order, h shows holders, c shows only the system calls, space\n"
        "pauses, and the arrows pick the stack to show in full. Into a pipe or a file it\n"
        "prints plain snapshots.\n",
    .examples = "  heapjam run --capture server.capture -- ./server &\n"
                "  heapjam top server.capture\n"
                "  heapjam top --interval 10 --updates 6 server.capture > minute.txt\n",
    .options =
        (const struct command_option[]){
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
