/* One traced run of a command, and its report. */
#include "report/launch/launch.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/common/command_line.h"
#include "report/analysis/analysis.h"
#include "report/display/display.h"

enum {
    /* Beside other processes, the short ones count from this many samples' time and share. */
    SHORT_SAMPLED_NS = 40 * MILLISECOND,
    SHORT_PERCENT = 2,
};

static void set_variable(struct trace *trace, const char *name, const char *value)
{
    trace->environment = value ? g_environ_setenv(trace->environment, name, value, TRUE)
                               : g_environ_unsetenv(trace->environment, name);
}

static bool set_preload(struct trace *trace, GError **error)
{
    g_autofree char *library = library_find_own(trace->options.release_stack, error);
    g_autofree char *own =
        library ? scratch_preloadable_path(&trace->scratch, library, error) : NULL;
    g_autofree char *allocator = NULL;
    if (!own ||
        (trace->options.allocator &&
         !(allocator = scratch_preloadable_path(&trace->scratch, trace->options.allocator, error))))
        return false;

    g_autofree char *first = g_strjoin(" ", own, allocator, NULL);
    g_autofree char *list =
        preload_list(first, g_environ_getenv(trace->environment, "LD_PRELOAD"), WITHOUT_HEAPJAM);
    set_variable(trace, "LD_PRELOAD", list);
    return true;
}

/* gcc's AddressSanitizer refuses to start unless it is the first library. It only has to come
 * before libc, since we pass every call on. The last mention of an option is the one
 * that counts. */
static void let_address_sanitizer_start(struct trace *trace)
{
    const char *present = g_environ_getenv(trace->environment, "ASAN_OPTIONS");
    g_autofree char *options = g_strconcat(present ? present : "", present && *present ? ":" : "",
                                           "verify_asan_link_order=0", NULL);
    set_variable(trace, "ASAN_OPTIONS", options);
}

static void set_pattern(struct trace *trace, const char *name, const char *folder, const char *rest)
{
    g_autoptr(GString) pattern = g_string_new(folder);
    g_string_replace(pattern, "%", "%%", 0);
    set_variable(trace, name, g_string_append(pattern, rest)->str);
}

static void set_settings(struct trace *trace)
{
    static const char *const unused[] = {VARIABLE_TOP, VARIABLE_FORMAT, VARIABLE_SORT,
                                         VARIABLE_RUN};
    for (size_t i = 0; i < G_N_ELEMENTS(unused); i++)
        set_variable(trace, unused[i], NULL);
    set_variable(trace, VARIABLE_QUIET, "1");
    set_variable(trace, VARIABLE_LOG, "off");
    set_pattern(trace, VARIABLE_RUN_FOLDER, trace->scratch.run_folder, "");
    set_pattern(trace, VARIABLE_CAPTURE, trace->scratch.captures, "/" SCRATCH_CAPTURE_PATTERN);
    let_address_sanitizer_start(trace);
}

bool trace_open(struct trace *trace, const struct trace_options *options, char **environment,
                GError **error)
{
    *trace = (struct trace){.options = *options, .obstacle = obstacle_find(options->command[0])};
    if (!scratch_create(&trace->scratch, error))
        return false;
    trace->environment = g_strdupv(environment);
    trace->ended = (struct ended_captures){.scratch = &trace->scratch,
                                           .use_debuginfod = options->use_debuginfod};
    kept_captures_init(&trace->kept, options->keep, trace->scratch.captures);
    live_captures_init(&trace->live, &trace->scratch, &trace->kept, &trace->ended);
    escapes_init(&trace->escapes, &trace->scratch);
    if (trace->escapes.table)
        trace->escapes.table->short_processes.parent = getpid();

    set_settings(trace);
    if (set_preload(trace, error))
        return true;
    trace_close(trace, false);
    return false;
}

void trace_sleep(struct trace *trace, int signal_fd, int timeout_ms)
{
    struct pollfd sources[] = {
        {.fd = signal_fd, .events = POLLIN},
        {.fd = trace ? trace->live.event_fd : -1, .events = POLLIN},
    };
    if (trace) {
        int due_ms = live_captures_timeout_ms(&trace->live);
        timeout_ms = timeout_ms < 0 ? due_ms : MIN(timeout_ms, due_ms);
    }
    poll(sources, G_N_ELEMENTS(sources), timeout_ms);
    if (trace) {
        live_captures_work(&trace->live);
        ended_captures_merge(&trace->ended);
        escapes_examine(&trace->escapes);
    }
}

int trace_reap(struct trace *trace, pid_t pid, struct rusage *usage)
{
    struct rusage used = {0};
    int status = 0;

    child_has_ended(pid, 0, &status);
    live_captures_note_status(&trace->live, pid, status, pid == trace->pid);
    wait4(pid, &status, 0, &used);
    trace->cpu_ns += timeval_ns(used.ru_utime) + timeval_ns(used.ru_stime);
    if (usage)
        *usage = used;
    return status;
}

void trace_finish(struct trace *trace)
{
    ended_captures_stop_merging(&trace->ended);
    live_captures_finish(&trace->live);
}

GPtrArray *trace_command_words(char **command, bool keeps_arguments)
{
    const char *script = command_line_script((const char *const *)command, g_strv_length(command));
    GPtrArray *words = g_ptr_array_new();

    for (char **word = command; *word; word++)
        if (keeps_arguments || word == command || *word == script)
            g_ptr_array_add(words, (void *)intern_or_empty(*word));
    return words;
}

void trace_close(struct trace *trace, bool leave)
{
    ended_captures_stop_merging(&trace->ended);
    live_captures_clear(&trace->live);
    kept_captures_clear(&trace->kept, leave);
    escapes_clear(&trace->escapes);
    scratch_close(&trace->scratch, leave);
    g_clear_pointer(&trace->environment, g_strfreev);
}

/* Merges a trace's captures into one report. */

static const char *no_room_text(const struct trace *trace, const char *shown)
{
    return intern_printf(
        "%s found no room in %s. A run's captures may take %s there, and each "
        "needs a limit on file size of at least %s, and address space to be mapped in",
        shown, trace->scratch.folder, words_bytes(trace->scratch.budget_bytes).text,
        words_bytes(sizeof(struct capture_table)).text);
}

/* Returns NULL, and sets `problem` unless it is set, if the file can't be read. */
static struct report *load_file(const struct trace *trace, const char *name,
                                struct input_reader *reader, const char **problem)
{
    struct capture_owner owner = scratch_capture_owner(name);
    g_autofree char *shown =
        owner.pid ? g_strdup_printf("the capture of %s (pid %d)", owner.program, owner.pid)
                  : g_strdup(name);
    int fd = scratch_capture_open(trace->scratch.captures, name);
    if (fd < 0) {
        *problem = *problem ? *problem : intern_printf("%s: %s", shown, g_strerror(errno));
        return NULL;
    }

    g_autoptr(GError) error = NULL;
    char byte;
    struct report *report =
        pread(fd, &byte, 1, 0) == 1 ? input_reader_load_fd(reader, fd, shown, true, &error) : NULL;
    close(fd);
    if (!report && !*problem)
        *problem = error ? intern_string(error->message) : no_room_text(trace, shown);
    return report;
}

static void add_missing(struct report *report, const char *program, const char *interpreter)
{
    struct missing_process missing = {intern_string(program), interpreter};
    g_array_append_val(report->missing, missing);
}

/* Returns how many of the files were of an allocator whose waits can't be seen. */
static unsigned merge_files(struct report *report, const struct trace *trace, GPtrArray *names,
                            struct input_reader *reader, const char **problem)
{
    unsigned unseen = 0;
    ptr_array_for_each(const char, name, names) {
        struct report *part = load_file(trace, name, reader, problem);
        if (!part) {
            struct capture_owner owner = scratch_capture_owner(name);
            add_missing(report, owner.program, NULL);
            continue;
        }
        unseen += part->allocator.coverage == COVERAGE_NONE;
        report_merge(report, part);
        report_free(part);
    }
    return unseen;
}

static int by_start(const void *left, const void *right)
{
    const struct process *a = left, *b = right;
    return ASCENDING(a->start_realtime_ns, b->start_realtime_ns);
}

static void note_environment(struct process *process, char **environment)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autofree char *preload =
        preload_list(NULL, g_environ_getenv(environment, "LD_PRELOAD"), WITHOUT_HEAPJAM);

    for (char **setting = environment; *setting; setting++)
        if (setting_concerns_allocator(*setting))
            g_string_append_printf(lines, "%s\n", *setting);
    process->environment = intern_string(lines->str);
    process->preload = intern_string(preload);
}

/* The command, as a process with the figures of all those that were too short for a capture. Any
 * traced process may have written anything to those. */
static struct report *report_of_short_processes(const struct trace *trace,
                                                struct short_processes *sum)
{
    static const struct capture_name names[CAPTURE_NAMES];
    static const uint16_t held_locks[LENGTH(sum->tallies)];
    uint64_t duration_ns = trace->end_ns - trace->start_ns;
    struct capture_allocator allocators[CAPTURE_ALLOCATORS] = {
        {.flags = sum->allocator.flags,
         .thread_cache_max = (uint32_t)sum->allocator.thread_cache_max}};
    struct capture_process process = {
        .pid = (uint32_t)trace->pid,
        .threads = 1,
        .cpus = g_get_num_processors(),
        .ending = ENDING_EXIT,
        .flags = sum->unsampled ? 0 : PROCESS_IS_SAMPLED,
        .start_realtime_ns = realtime_ns() - (monotonic_ns() - trace->start_ns),
        .sampled_ns = duration_ns,
        .cpu_ns = sum->count ? sum->cpu_ns : trace->cpu_ns,
        .system_ns = sum->system_ns,
        .minor_faults = sum->minor_faults,
        .peak_resident_bytes = sum->peak_resident_bytes,
        .page_bytes = (uint32_t)getpagesize(),
    };

    memcpy(allocators->name, sum->allocator.name, sizeof allocators->name - 1);
    memcpy(allocators->version, sum->allocator.version, sizeof allocators->version - 1);
    memcpy(allocators->settings, sum->allocator.settings, sizeof allocators->settings - 1);
    g_strlcpy(process.host, g_get_host_name(), sizeof process.host);
    for (size_t i = 0; i < LENGTH(sum->tallies); i++)
        memcpy(&sum->tallies[i], &(struct capture_tally){.role = (uint8_t)(ROLE_KERNEL + i)},
               offsetof(struct capture_tally, max_ns));
    struct symbolizer *symbolizer = symbolizer_new(&(struct symbolizer_options){0});
    struct report *report = report_of_capture(&(struct capture){.process = &process,
                                                                .tallies = sum->tallies,
                                                                .tally_count = LENGTH(sum->tallies),
                                                                .held_locks = held_locks,
                                                                .names = names,
                                                                .allocators = allocators},
                                              0, symbolizer);
    symbolizer_free(symbolizer);
    g_ptr_array_extend_and_steal(
        report_only_process(report)->command,
        trace_command_words(trace->options.command, trace->options.keeps_arguments));
    process_find_script(report_only_process(report));
    report_describe_process(report);
    note_environment(report_only_process(report), trace->environment);
    report_add_findings(report);
    if (sum->count > 1 && report->cpu.time_ns >= SHORT_SAMPLED_NS)
        strings_add(report->remarks,
                    "%s with one thread were too short for a capture. They are added up as pid %d, "
                    "with no stacks.",
                    intern_printf("%s processes", words_count(sum->count).text), trace->pid);
    return report;
}

/* Every report has a process, so they count if there is no other. They are then the whole run,
 * unless a program has gone unseen. */
static void add_short_processes(struct trace *trace, struct report *report, bool is_any_unseen)
{
    struct short_processes sum =
        trace->escapes.table ? trace->escapes.table->short_processes : (struct short_processes){0};
    uint64_t sampled_ns = sum.tallies[ROLE_CPU - ROLE_KERNEL].sums[SUM_WAIT_NS];
    g_autoptr(GPtrArray) escaped = escapes_remarks(&trace->escapes, NULL, NULL);
    bool is_unknown = !trace->seen && (is_any_unseen || escaped->len || !*sum.allocator.name);

    if (trace->seen && (sampled_ns < SHORT_SAMPLED_NS ||
                        !cpu_cost_reaches(sampled_ns, report_cpu_ns(report), SHORT_PERCENT)))
        return;
    if (is_unknown)
        sum = (struct short_processes){0};
    struct report *part = report_of_short_processes(trace, &sum);
    if (is_unknown)
        part->allocator.coverage = g_array_index(part->allocators, struct allocator, 0).coverage =
            COVERAGE_NONE;
    report_merge(report, part);
    report_free(part);
    trace->seen += !is_unknown;
}

/* A process with one thread that is killed, or not traced, may have been busy in an allocator of
 * its own. Starting and ending a process takes some time that none of them counts. */
static void check_cpu_time(const struct trace *trace, struct report *report, uint64_t recorded_ns)
{
    const struct short_processes *sum = trace->escapes.table
                                            ? &trace->escapes.table->short_processes
                                            : &(struct short_processes){0};
    uint64_t unknown_ns = saturated_difference(
        trace->cpu_ns, saturated_sum(recorded_ns, sum->unsampled ? 0 : sum->cpu_ns));

    if (!report->cpu.measured ||
        unknown_ns < trace->cpu_ns / 2 + RECORDED_CPU_NS + sum->count * MILLISECOND)
        return;
    report->cpu.measured = false;
    strings_add(
        report->remarks,
        "Of the run's %s of CPU time, %s went to processes whose allocator was not sampled.",
        words_duration(trace->cpu_ns).text, words_duration(unknown_ns).text);
}

struct report *trace_report(struct trace *trace, struct input_reader *reader)
{
    struct report *report = report_new();
    const char *problem = NULL;

    g_autoptr(GPtrArray) live = scratch_capture_list(trace->scratch.captures);
    g_autoptr(GPtrArray) ended = ended_captures_list(&trace->ended);
    unsigned found = MAX(trace->live.count, live->len + trace->ended.count);
    trace->unseen = merge_files(report, trace, live, reader, &problem) + trace->ended.unseen;
    merge_files(report, trace, ended, reader, &problem);
    g_array_sort(report->processes, by_start);
    trace->seen = report->processes->len;
    unsigned lost = found - MIN(found, trace->seen);

    while (report->missing->len < lost)
        add_missing(report, NULL, NULL);
    uint64_t recorded_ns = report_cpu_ns(report);
    add_short_processes(trace, report, found || trace->obstacle.text);
    check_cpu_time(trace, report, recorded_ns);
    if (trace->obstacle.text) {
        trace->unseen++;
        add_missing(report, trace->options.command[0], trace->obstacle.interpreter);
        report_add_gap(report, trace->obstacle.text);
    }
    if (lost) {
        trace->unseen += lost;
        report_add_gap(report, intern_printf("%s could not be read: %s.",
                                             words_count_of(lost, "capture").text,
                                             problem ? problem : "another program removed files"));
    }
    g_autoptr(GPtrArray) out_of_reach = escapes_lost(&trace->escapes);
    ptr_array_for_each(const char, program, out_of_reach)
        add_missing(report, program, NULL);
    trace->unseen += out_of_reach->len;
    if (out_of_reach->len)
        report_add_gap(report, intern_printf("%s could leave no capture in %s.",
                                             words_count_of(out_of_reach->len, "program").text,
                                             trace->scratch.folder));
    if (!trace->seen && !trace->unseen)
        report_add_gap(report,
                       "No traced process started a second thread or was busy for long. A child "
                       "that is static, setuid or started without LD_PRELOAD is not traced.");
    return report;
}
