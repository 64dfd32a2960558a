/* Reports and their stacks: creating them, the keys by which stacks are matched, and the time that
 * a report covers. */
#include "report/model/model.h"

#include <string.h>

#include "collector/common/cpu_cost.h"
#include "collector/hash.h"

#include "collector/common/command_line.h"

/* Continues the collector's table of operations. */
static const struct operation_facts extra_operations[OP_REPORTED_COUNT] = {
    [OP_FORK] = {"fork", OPERATION_MAINTAINS},
    [OP_THREAD_EXIT] = {"thread exit", 0},
    [OP_BACKGROUND] = {"background", 0},
    [OP_INTERNAL] = {"internal", 0},
};

static const struct operation_facts *facts_of(unsigned operation)
{
    return operation < OP_COUNT ? &operations[operation] : &extra_operations[operation];
}

const char *operation_label(unsigned operation)
{
    return intern_string(facts_of(operation)->name);
}

unsigned operation_with_label(const char *label)
{
    for (unsigned operation = OP_NONE + 1; operation < OP_REPORTED_COUNT; operation++)
        if (strcmp(label, facts_of(operation)->name) == 0)
            return operation;
    return OP_NONE;
}

unsigned operation_flags(unsigned operation)
{
    return facts_of(operation)->flags;
}

const char *const finding_ids[FINDING_KINDS] = {
    [FINDING_FEW_ARENAS] = "few-arenas",
    [FINDING_ABOVE_THREAD_CACHE] = "above-thread-cache",
    [FINDING_SINGLE_LOCK] = "single-lock",
    [FINDING_CROSS_THREAD_FREE] = "cross-thread-free",
    [FINDING_LONG_HOLDER] = "long-holder",
    [FINDING_PREEMPTED_HOLDER] = "preempted-holder",
    [FINDING_HEAP_TRIMMING] = "heap-trimming",
    [FINDING_MMAP_PER_BLOCK] = "mmap-per-block",
    [FINDING_EAGER_PURGE] = "eager-purge",
    [FINDING_SMALL_THREAD_CACHES] = "small-thread-caches",
    [FINDING_SHARED_MANUAL_ARENA] = "shared-manual-arena",
    [FINDING_ALLOCATOR_WORK] = "allocator-work",
    [FINDING_COSTLY_SETTING] = "costly-setting",
    [FINDING_COSTLY_CALL] = "costly-call",
    [FINDING_NO_ROOM_FOR_ARENAS] = "no-room-for-arenas",
    [FINDING_CPU_LIMIT] = "cpu-limit",
};

enum finding_kind finding_kind_of(const struct finding *finding)
{
    enum finding_kind kind = 0;
    while (kind < FINDING_KINDS && strcmp(finding->id, finding_ids[kind]) != 0)
        kind++;
    return kind;
}

static const char *const ending_names[PROCESS_ENDING_OTHER] = {
    [PROCESS_EXITED] = "exit",
    [PROCESS_SIGNALLED] = "signal",
    [PROCESS_EXECUTED] = "exec",
    [PROCESS_RUNNING] = "running",
    [PROCESS_ENDED_ABRUPTLY] = "unknown",
};

bool set_error(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error, g_error_new_valist(REPORT_ERROR, 0, format, arguments));
    va_end(arguments);
    return false;
}

static void process_clear(void *process)
{
    fields_clear(process_fields, process);
}

static void stack_destroy(void *stack)
{
    stack_free(stack);
}

/* Faster than g_bytes_hash(), which takes a byte at a time. */
static guint bytes_hash(const void *bytes)
{
    size_t size, at = 0;
    const char *data = g_bytes_get_data((GBytes *)bytes, &size);
    uint64_t hash = size, word;

    for (; at + sizeof word <= size; at += sizeof word) {
        memcpy(&word, data + at, sizeof word);
        hash = hash_add(hash, word);
    }
    for (; at < size; at++)
        hash = hash_add(hash, (uint8_t)data[at]);
    return hash_slot(hash, 32);
}

GHashTable *bytes_table_new(void)
{
    return g_hash_table_new_full(bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
}

void *array_append_zeroed(GArray *array)
{
    g_array_set_size(array, array->len + 1);
    return array->data + (size_t)(array->len - 1) * g_array_get_element_size(array);
}

void *array_item_with_key(GArray *array, GHashTable *index, GBytes *key)
{
    size_t number = GPOINTER_TO_UINT(g_hash_table_lookup(index, key)); /* the index plus one */

    if (number) {
        g_bytes_unref(key);
        return array->data + (number - 1) * g_array_get_element_size(array);
    }
    g_hash_table_insert(index, key, GUINT_TO_POINTER(array->len + 1));
    return array_append_zeroed(array);
}

struct report *report_new(void)
{
    struct report *report = g_new0(struct report, 1);

    report->allocator = allocator_unknown();
    fields_init(report_fields, report);
    g_array_set_clear_func(report->processes, process_clear);
    report->modules = g_ptr_array_new();
    report->kernel.page_bytes = SMALLEST_PAGE_BYTES; /* for a file that doesn't say */
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        report->stacks[kind] = g_ptr_array_new_with_free_func(stack_destroy);
    report->stack_index = bytes_table_new();
    report->detail = KEY_SITES;
    return report;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    fields_clear(report_fields, report);
    g_ptr_array_unref(report->modules);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        g_ptr_array_unref(report->stacks[kind]);
    g_hash_table_unref(report->stack_index);
    g_free(report);
}

void report_add_hint(struct report *report, const char *hint)
{
    if (!hint)
        return;
    g_ptr_array_add(report->remarks, (void *)hint);
    g_ptr_array_add(report->hints, (void *)hint);
}

void process_set_ending(struct process *process, enum process_ending ending)
{
    process->ending = ending;
    process->ending_name = intern_string(ending_names[ending]);
}

void process_set_ending_by_name(struct process *process, const char *name)
{
    process->ending_name = name = name ? name : intern_string(ending_names[PROCESS_EXITED]);
    process->ending = 0;
    while (process->ending < PROCESS_ENDING_OTHER &&
           strcmp(name, ending_names[process->ending]) != 0)
        process->ending++;
}

void report_add_gap(struct report *report, const char *gap)
{
    const char *note = report->allocator.note;
    report->allocator.note = note ? intern_printf("%s %s", note, gap) : intern_string(gap);
    report->allocator.coverage = MIN(report->allocator.coverage, COVERAGE_PARTIAL);
}

void report_add_untraced(struct report *report, const char *gap)
{
    array_append_zeroed(report->missing);
    report_add_gap(report, gap);
}

struct stack *stack_new(enum stack_kind kind, const char *operation)
{
    struct stack *stack = g_new0(struct stack, 1);
    stack->kind = kind;
    stack->operation = operation;
    stack->operation_id = operation_with_label(operation);
    fields_init(stack_fields, stack);
    stack->frames = g_ptr_array_new();
    return stack;
}

void stack_free(struct stack *stack)
{
    fields_clear(stack_fields, stack);
    g_ptr_array_unref(stack->frames);
    g_free(stack);
}

struct frame_key {
    uintptr_t identity, position, library;
};

static uintptr_t position_of(const struct frame *frame, enum key_detail detail)
{
    if (detail != KEY_FUNCTIONS && frame->file)
        return (uintptr_t)frame->place;
    return detail == KEY_SITES && frame->module ? frame->offset : 0;
}

static const char *script_of(const struct frame *frame)
{
    return frame->file ? intern_string(path_basename(frame->file)) : NULL;
}

/* A named frame is identified by its function and its library's name without the version. So it
 * still matches after the program is renamed or the library upgraded, while the same function in
 * two plugins does not. An unnamed frame has only an offset, which is valid within one build.
 * Generated code has its script for a library, and its address changes with every compilation. */
static struct frame_key key_of(const struct frame *frame, enum key_detail detail)
{
    const struct module *module = frame->module;

    if (frame->function)
        return (struct frame_key){
            .identity = (uintptr_t)frame->function,
            .position = position_of(frame, detail),
            .library = (uintptr_t)(module ? module->library : script_of(frame)),
        };
    if (module && module->build_id)
        return (struct frame_key){.identity = (uintptr_t)module->build_id,
                                  .position = frame->offset};
    return (struct frame_key){.identity = (uintptr_t)frame->label};
}

GBytes *stack_key(const struct stack *stack, enum key_detail detail)
{
    struct frame_key *key = g_new(struct frame_key, (size_t)stack->frames->len + 2);
    size_t count = 2;

    key[0] = (struct frame_key){.identity = (uintptr_t)stack->operation,
                                .position = stack->kind << 1 | stack->truncated,
                                .library = (uintptr_t)stack->call};
    key[1] =
        (struct frame_key){.identity = detail == KEY_FUNCTIONS ? 0 : (uintptr_t)stack->program};
    ptr_array_for_each(const struct frame, frame, stack->frames) {
        /* A bare address means nothing in another process. */
        if (frame->module || frame->function || detail == KEY_SITES)
            key[count++] = key_of(frame, detail);
    }
    return g_bytes_new_take(key, count * sizeof *key);
}

enum {
    /* A tool that holds JSON's numbers as doubles, such as jq, rounds a start by less than this. */
    START_TOLERANCE_NS = 2000
};

static uint64_t origin_ns(const struct process *process)
{
    return saturated_difference(process->start_realtime_ns, process->window_offset_ns);
}

const char *process_program(const struct process *process)
{
    const char *word = process->command->len ? process->command->pdata[0] : "";
    const char *colon = strchr(word, ':');

    /* A title, such as "nginx: worker process", which may have been cut after its first word. */
    if (colon && colon != word && (colon[1] == ' ' || !colon[1]))
        word = intern_printf("%.*s", (int)(colon - word), word);
    return path_basename(word);
}

const char *process_name(const struct process *process)
{
    const char *name = process->script ? path_basename(process->script) : process_program(process);
    return intern_string(*name ? name : "unnamed program");
}

void process_find_script(struct process *process)
{
    process->script = intern_string(
        command_line_script((const char *const *)process->command->pdata, process->command->len));
}

const char *report_only_program(const struct report *report)
{
    const char *name = report->processes->len ? process_name(report_process_at(report, 0)) : NULL;

    array_for_each(const struct process, process, report->processes)
        if (process_name(process) != name)
            return NULL;
    return name;
}

bool process_is_same(const struct process *one, const struct process *other)
{
    uint64_t a = origin_ns(one), b = origin_ns(other);
    return a && b && one->pid == other->pid && one->host == other->host &&
           MAX(a, b) - MIN(a, b) < START_TOLERANCE_NS;
}

uint64_t process_end_offset_ns(const struct process *process)
{
    return saturated_sum(process->window_offset_ns, process->duration_ns);
}

struct process *report_only_process(const struct report *report)
{
    return report->processes->len == 1 ? (void *)report->processes->data : NULL;
}

bool reports_are_of_one_process(const struct report *one, const struct report *other)
{
    return report_only_process(one) && report_only_process(other) &&
           process_is_same(report_only_process(one), report_only_process(other));
}

bool report_is_window(const struct report *report)
{
    array_for_each(const struct process, process, report->processes)
        if (!process->window_offset_ns)
            return false;
    return report->processes->len;
}

uint64_t report_start_ns(const struct report *report)
{
    uint64_t earliest = 0;
    array_for_each(const struct process, process, report->processes) {
        uint64_t start = process->start_realtime_ns;
        if (start && (!earliest || start < earliest))
            earliest = start;
    }
    return earliest;
}

uint64_t report_end_ns(const struct report *report)
{
    uint64_t latest = 0;
    array_for_each(const struct process, process, report->processes)
        if (process->start_realtime_ns)
            keep_max(&latest, saturated_sum(process->start_realtime_ns, process->duration_ns));
    return latest;
}

uint64_t report_waiting_ns(const struct report *report)
{
    const struct totals *totals = &report->totals;
    return saturated_difference(saturated_sum(totals->wait_ns, totals->unfinished_ns),
                                totals->carried_ns);
}

static int by_process_and_start(const void *left, const void *right)
{
    const struct process *a = left, *b = right;

    if (a->host != b->host)
        return g_strcmp0(a->host, b->host);
    return a->pid != b->pid ? ASCENDING(a->pid, b->pid)
                            : ASCENDING(a->start_realtime_ns, b->start_realtime_ns);
}

struct process_count report_count_processes(const struct report *report)
{
    guint count = report->processes->len;
    g_autoptr(GArray) sorted = g_array_sized_new(FALSE, FALSE, sizeof(struct process), count);
    struct process_count sum = {0};
    uint64_t covered_ns = 0;
    uint32_t threads = 0;

    g_array_append_vals(sorted, report->processes->data, count);
    g_array_sort(sorted, by_process_and_start);
    for (guint i = 0; i < count; i++) {
        const struct process *process = &g_array_index(sorted, struct process, i);
        if (!i || !process_is_same(process - 1, process)) {
            sum.processes++;
            covered_ns = threads = 0;
        }
        sum.overlaps |= process->window_offset_ns < covered_ns;
        sum.threads += saturated_difference(process->threads, threads);
        threads = MAX(threads, process->threads);
        keep_max(&covered_ns, process_end_offset_ns(process));
    }
    return sum;
}
