/* Reports and their stacks: creating them, the keys by which stacks are matched, and the time that
 * a report covers. */
#include "report/model/model.h"

#include <string.h>

#include "collector/common/kernel_cost.h"
#include "collector/hash.h"

/* What a thread was doing in the allocator. */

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

/* Creates and frees reports and stacks, and makes the keys by which stacks are matched. */

const char *const finding_ids[FINDING_KINDS] = {
    [FINDING_FEW_ARENAS] = "few-arenas",
    [FINDING_ABOVE_THREAD_CACHE] = "above-thread-cache",
    [FINDING_CROSS_THREAD_FREE] = "cross-thread-free",
    [FINDING_LONG_HOLDER] = "long-holder",
    [FINDING_PREEMPTED_HOLDER] = "preempted-holder",
    [FINDING_HEAP_TRIMMING] = "heap-trimming",
    [FINDING_MMAP_PER_BLOCK] = "mmap-per-block",
    [FINDING_EAGER_PURGE] = "eager-purge",
    [FINDING_SMALL_THREAD_CACHES] = "small-thread-caches",
    [FINDING_SHARED_MANUAL_ARENA] = "shared-manual-arena",
};

static const char *const ending_names[PROCESS_ENDING_OTHER] = {
    [PROCESS_EXITED] = "exit",
    [PROCESS_SIGNALLED] = "signal",
    [PROCESS_EXECUTED] = "exec",
    [PROCESS_RUNNING] = "running",
    [PROCESS_ENDED_ABRUPTLY] = "unknown",
};

static void process_clear(void *item)
{
    struct process *process = item;
    g_ptr_array_unref(process->command);
}

static void stack_destroy(void *stack)
{
    stack_free(stack);
}

static GArray *array_of(size_t item_bytes)
{
    return g_array_new(FALSE, TRUE, (guint)item_bytes);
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

struct report *report_new(void)
{
    struct report *report = g_new0(struct report, 1);
    report->processes = array_of(sizeof(struct process));
    g_array_set_clear_func(report->processes, process_clear);
    report->modules = g_ptr_array_new();
    report->allocators = array_of(sizeof(struct allocator));
    report->allocator = allocator_unknown();
    report->remarks = g_ptr_array_new();
    report->missing = array_of(sizeof(struct missing_process));
    report->stacks = g_ptr_array_new_with_free_func(stack_destroy);
    report->holders = g_ptr_array_new_with_free_func(stack_destroy);
    report->kernel.page_bytes = SMALLEST_PAGE_BYTES; /* for a file that doesn't say */
    report->kernel_calls = array_of(sizeof(struct kernel_calls));
    report->kernel_stacks = g_ptr_array_new_with_free_func(stack_destroy);
    report->size_classes = array_of(sizeof(struct size_range));
    report->locks = array_of(sizeof(struct lock));
    report->threads = array_of(sizeof(struct thread_group));
    report->timeline = array_of(sizeof(struct waits));
    report->findings = array_of(sizeof(struct finding));
    report->stack_index = bytes_table_new();
    report->holder_index = bytes_table_new();
    report->kernel_index = bytes_table_new();
    report->detail = KEY_SITES;
    return report;
}

void report_free(struct report *report)
{
    if (!report)
        return;
    g_array_unref(report->processes);
    g_ptr_array_unref(report->modules);
    g_array_unref(report->allocators);
    g_ptr_array_unref(report->remarks);
    g_array_unref(report->missing);
    g_ptr_array_unref(report->stacks);
    g_ptr_array_unref(report->holders);
    g_array_unref(report->kernel_calls);
    g_ptr_array_unref(report->kernel_stacks);
    g_array_unref(report->size_classes);
    g_array_unref(report->locks);
    g_array_unref(report->threads);
    g_array_unref(report->timeline);
    g_array_unref(report->findings);
    g_hash_table_unref(report->stack_index);
    g_hash_table_unref(report->holder_index);
    g_hash_table_unref(report->kernel_index);
    g_free(report);
}

void process_set_ending(struct process *process, enum process_ending ending)
{
    process->ending = ending;
    process->ending_name = intern_string(ending_names[ending]);
}

void process_set_ending_by_name(struct process *process, const char *name)
{
    process->ending_name = name;
    process->ending = 0;
    while (process->ending < PROCESS_ENDING_OTHER &&
           strcmp(name, ending_names[process->ending]) != 0)
        process->ending++;
}

GPtrArray *report_stacks(const struct report *report, enum role role)
{
    if (role >= ROLE_KERNEL)
        return report->kernel_stacks;
    return role == ROLE_HOLDER ? report->holders : report->stacks;
}

struct waits report_events(const struct report *report, enum role role)
{
    if (role >= ROLE_KERNEL)
        return (struct waits){report->kernel.count, report->kernel.time_ns};
    return (struct waits){report->totals.count, report->totals.wait_ns};
}

struct waits report_unattributed(const struct report *report, enum role role)
{
    if (role >= ROLE_KERNEL)
        return (struct waits){report->kernel.unattributed_count, report->kernel.unattributed_ns};
    if (role == ROLE_WAITER)
        return (struct waits){report->totals.unattributed_count, report->totals.unattributed_ns};
    return (struct waits){0};
}

struct stack *stack_new(const char *operation)
{
    struct stack *stack = g_new0(struct stack, 1);
    stack->operation = operation;
    stack->operation_id = operation_with_label(operation);
    stack->size_classes = array_of(sizeof(struct size_range));
    stack->locks = array_of(sizeof(struct held_lock));
    stack->frames = g_ptr_array_new();
    return stack;
}

void stack_free(struct stack *stack)
{
    g_array_unref(stack->size_classes);
    g_array_unref(stack->locks);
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
    struct frame_key *key = g_new(struct frame_key, (size_t)stack->frames->len + 1);
    size_t count = 1;

    key[0] = (struct frame_key){.identity = (uintptr_t)stack->operation,
                                .position = stack->truncated,
                                .library = (uintptr_t)stack->call};
    for (guint i = 0; i < stack->frames->len; i++) {
        const struct frame *frame = stack->frames->pdata[i];
        /* A bare address means nothing in another process. */
        if (frame->module || frame->function || detail == KEY_SITES)
            key[count++] = key_of(frame, detail);
    }
    return g_bytes_new_take(key, count * sizeof *key);
}

/* Which process a report is of, and which part of its life. */

enum {
    /* A tool that holds JSON's numbers as doubles, such as jq, rounds a start by less than this. */
    START_TOLERANCE_NS = 2000
};

static uint64_t origin_ns(const struct process *process)
{
    return saturated_difference(process->start_realtime_ns, process->window_offset_ns);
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
    for (guint i = 0; i < report->processes->len; i++)
        if (!report_process_at(report, i)->window_offset_ns)
            return false;
    return report->processes->len;
}

uint64_t report_start_ns(const struct report *report)
{
    uint64_t earliest = 0;
    for (guint i = 0; i < report->processes->len; i++) {
        uint64_t start = report_process_at(report, i)->start_realtime_ns;
        if (start && (!earliest || start < earliest))
            earliest = start;
    }
    return earliest;
}

uint64_t report_end_ns(const struct report *report)
{
    uint64_t latest = 0;
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = report_process_at(report, i);
        if (process->start_realtime_ns)
            keep_max(&latest, saturated_sum(process->start_realtime_ns, process->duration_ns));
    }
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
    if (a->pid != b->pid)
        return a->pid < b->pid ? -1 : 1;
    return (a->start_realtime_ns > b->start_realtime_ns) -
           (a->start_realtime_ns < b->start_realtime_ns);
}

struct process_census report_census(const struct report *report)
{
    guint count = report->processes->len;
    g_autoptr(GArray) sorted = g_array_sized_new(FALSE, FALSE, sizeof(struct process), count);
    struct process_census census = {0};
    uint64_t covered_ns = 0;
    uint32_t threads = 0;

    g_array_append_vals(sorted, report->processes->data, count);
    g_array_sort(sorted, by_process_and_start);
    for (guint i = 0; i < count; i++) {
        const struct process *process = &g_array_index(sorted, struct process, i);
        if (!i || !process_is_same(process - 1, process)) {
            census.processes++;
            covered_ns = threads = 0;
        }
        census.overlaps |= process->window_offset_ns < covered_ns;
        census.threads += saturated_difference(process->threads, threads);
        threads = MAX(threads, process->threads);
        keep_max(&covered_ns, process_end_offset_ns(process));
    }
    return census;
}
