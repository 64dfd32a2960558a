/* What is known of the runtimes that generate code. */
#include "report/symbols/internal.h"

#include <string.h>

#include "collector/common/command_line.h"
#include "report/system/system.h"

enum {
    RUNTIME_JAVA,
    RUNTIME_NODE,
    RUNTIME_PYTHON,
};

static const struct runtime {
    const char *files[3];    /* patterns for the names of its modules */
    const char *interpreter; /* a function that stands in a stack for one of the program's */
    const char *advice;
} runtimes[] = {
    [RUNTIME_JAVA] =
        {{"java", "libjvm.so", "libjava.so"},
         NULL,
         "Java methods have no names here. Start java with -XX:+UnlockDiagnosticVMOptions "
         "-XX:+DumpPerfMapAtExit " JAVA_FRAME_POINTERS ". For a JVM that is still running, run "
         "'jcmd PID Compiler.perfmap' before the report is made."},
    [RUNTIME_NODE] = {{"node", "nodejs", "libnode.so*"},
                      "Builtins_InterpreterEntryTrampoline",
                      "JavaScript functions have no names here. Start node with --perf-basic-prof "
                      "--interpreted-frames-native-stack."},
    [RUNTIME_PYTHON] = {{"python3*", "libpython3*"},
                        "_PyEval_EvalFrameDefault",
                        "Python functions are missing from these stacks. Start Python 3.12 or "
                        "later with -X perf, or with PYTHONPERFSUPPORT=1."},
};

/* Python's map needs no such sign: it is there before the program starts. */
static const char *const map_flags[] = {"+DumpPerfMapAtExit", "--perf-basic-prof",
                                        "--perf_basic_prof"};

/* What starts the name of a JavaScript function, with the sign of the compiler that made it. */
#define V8_KIND "^(?:JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[~^+*]?'?"

/* The group "function" gives the name, and "file" and "line" the place. The first match counts. */
static const char *const name_patterns[] = {
    /* py::Pool.fill:/srv/pool.py */
    "^py::(?<function>[^:]*):(?<file>.*)$",
    /* JS:*fill /srv/pool.js:12:3, where both parts may have spaces */
    V8_KIND "(?|(?<function>.*?) (?:file://)?(?<file>(?:/|node:).*)|(?<function>.*) (?<file>\\S*))"
            ":(?<line>\\d+):\\d+$",
    /* WebAssembly, and functions without a script */
    V8_KIND "(?<function>.*?)(?:-liftoff|-turbofan)? ?$",
    /* byte[] shop.Pool.fill(int, java.lang.String) */
    "^\\S+ (?<function>[^\\s(]+\\.[^\\s(]+\\(.*\\))$",
};

/* The JVM gives the classes that it makes a number and an address: Pool$$Lambda$14/0x00007f2c. */
#define JAVA_CLASS_NUMBERS "(?:(?<=\\$\\$Lambda)\\$\\d+)?[/+]0x[0-9a-f]{8,}"

static const GRegex *compiled(GRegex **regex, const char *pattern)
{
    if (!*regex)
        *regex = g_regex_new(pattern, 0, 0, NULL);
    return *regex;
}

static const char *group_of(const GMatchInfo *match, const char *name)
{
    g_autofree char *text = g_match_info_fetch_named(match, name);
    return intern_string(text);
}

void runtime_describe_frame(struct frame *frame)
{
    static GRegex *names[G_N_ELEMENTS(name_patterns)], *class_numbers;
    g_autofree char *name = g_regex_replace_literal(compiled(&class_numbers, JAVA_CLASS_NUMBERS),
                                                    frame->symbol, -1, 0, "", 0, NULL);

    frame->function = frame->symbol;
    for (size_t i = 0; name && i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GMatchInfo) match = NULL;
        if (!g_regex_match(compiled(&names[i], name_patterns[i]), name, 0, &match))
            continue;
        const char *function = group_of(match, "function"), *line = group_of(match, "line");
        frame->function = function ? function : intern_string("(anonymous)");
        frame->file = group_of(match, "file");
        frame->line = line ? (unsigned)MIN(g_ascii_strtoull(line, NULL, 10), INT32_MAX) : 0;
        return;
    }
}

static bool is_loaded(const struct runtime *runtime, const struct report *report)
{
    ptr_array_for_each(const struct module, module, report->modules) {
        const char *name = path_basename(module->path);
        for (size_t j = 0; j < G_N_ELEMENTS(runtime->files) && runtime->files[j]; j++)
            if (g_pattern_match_simple(runtime->files[j], name))
                return true;
    }
    return false;
}

/* With a NULL function: whether any frame is of generated code. */
static bool has_frame(const GPtrArray *stacks, const char *function)
{
    ptr_array_for_each(const struct stack, stack, stacks)
        ptr_array_for_each(const struct frame, frame, stack->frames)
            if (function ? frame->function == function : !frame->module)
                return true;
    return false;
}

/* An interpreter doesn't count in the stacks of system calls, which every process makes. */
const char *runtime_advice(const struct report *report)
{
    const GPtrArray *stacks =
        report->stacks[report->stacks[STACK_WAITER]->len ? STACK_WAITER : STACK_CPU];

    for (size_t i = 0; i < G_N_ELEMENTS(runtimes); i++) {
        const struct runtime *runtime = &runtimes[i];
        if (is_loaded(runtime, report) &&
            (has_frame(report->stacks[STACK_WAITER], NULL) ||
             has_frame(report->stacks[STACK_KERNEL], NULL) ||
             has_frame(report->stacks[STACK_CPU], NULL) ||
             (runtime->interpreter && has_frame(stacks, intern_string(runtime->interpreter)))))
            return intern_string(runtime->advice);
    }
    return NULL;
}

/* The flag may also have come from a variable or a file, which the capture doesn't show. */
const char *runtime_warning(const struct report *report)
{
    const struct process *process = &g_array_index(report->processes, struct process, 0);

    if (!is_loaded(&runtimes[RUNTIME_JAVA], report) || process->keeps_frame_pointers ||
        g_ptr_array_find(process->command, intern_string(JAVA_FRAME_POINTERS), NULL))
        return NULL;
    return intern_string(
        "Java stacks skip some compiled methods unless java is started with " JAVA_FRAME_POINTERS
        ".");
}

static bool mentions_map_flag(pid_t pid, const char *file)
{
    size_t size = 0;
    g_autofree char *text = proc_read_bytes(pid, file, &size);

    for (size_t i = 0; i < G_N_ELEMENTS(map_flags); i++)
        if (memmem(text, size, map_flags[i], strlen(map_flags[i])))
            return true;
    return false;
}

bool runtime_was_asked_for_map(pid_t pid)
{
    return mentions_map_flag(pid, "cmdline") || mentions_map_flag(pid, "environ");
}
