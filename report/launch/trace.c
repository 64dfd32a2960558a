#include "report/launch/trace.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "collector/common/command_line.h"
#include "collector/common/variables.h"
#include "report/launch/libraries.h"
#include "report/launch/scratch_captures.h"
#include "report/model/intern.h"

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
    g_autofree char *list = preload_list(first, trace->environment, WITHOUT_HEAPJAM);
    if (!trace->obstacle.preload_breaks_it)
        set_variable(trace, "LD_PRELOAD", list);
    return true;
}

/* gcc's AddressSanitizer refuses to start unless it is the first library. It only has to come
 * before libc, since we pass every call on. The last mention of an option is the one that counts.
 */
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
    siginfo_t info = {0};
    int status = 0;

    if (waitid(P_PID, (id_t)pid, &info, WEXITED | WNOWAIT) == 0) {
        status = info.si_code == CLD_EXITED ? W_EXITCODE(info.si_status, 0) : info.si_status;
        live_captures_note_status(&trace->live, pid, status, pid == trace->pid);
    }
    wait4(pid, &status, 0, usage);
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
