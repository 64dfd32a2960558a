/* Creates and frees reports and stacks, and makes the keys by which stacks are matched. */
#include "report/model/report.h"

#include <string.h>

#include "collector/common/kernel_cost.h"
#include "collector/hash.h"
#include "report/model/operation.h"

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

const struct allocator *report_allocator(const struct report *report, const char *label)
{
    for (guint i = 0; i < report->allocators->len; i++)
        if (g_array_index(report->allocators, struct allocator, i).label == label)
            return &g_array_index(report->allocators, struct allocator, i);
    return &report->allocator;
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
