/* The table of a report's fields, and the arithmetic that goes by it. */
#include "report/model/model.h"

#include <string.h>

/* A row for a member of a struct. More designators may follow. */
/* clang-format off */
#define NAMED(name, owner, member, how, ...) \
    {name, offsetof(struct owner, member), \
     _Generic(((struct owner *)0)->member, const char *: FIELD_STRING, bool: FIELD_BOOL, \
              uint32_t: FIELD_U32, uint64_t: FIELD_U64, GPtrArray *: FIELD_STRINGS, \
              GArray *: FIELD_LIST, default: FIELD_STRUCT), \
     .rule = (how), __VA_ARGS__}
#define FIRST(owner, member, ...) NAMED(#member, owner, member, RULE_FIRST, __VA_ARGS__)
#define KEY(owner, member, ...) NAMED(#member, owner, member, RULE_KEY, __VA_ARGS__)
#define SUM(owner, member, ...) NAMED(#member, owner, member, RULE_SUM, __VA_ARGS__)
#define GAUGE(owner, member, ...) NAMED(#member, owner, member, RULE_GAUGE, __VA_ARGS__)
#define MAXIMUM(owner, member, ...) NAMED(#member, owner, member, RULE_MAXIMUM, __VA_ARGS__)
#define COMMON(owner, member, ...) NAMED(#member, owner, member, RULE_COMMON, __VA_ARGS__)
#define VARIABLES(name, owner, member) {name, offsetof(struct owner, member), .type = FIELD_VARIABLES}
#define SPECIAL(name) {name, .type = FIELD_SPECIAL}
/* clang-format on */

#define ITEMS(type, table) .fields = (table), .item_bytes = sizeof(struct type)
#define ONLY(kind) .only = 1u << (kind)
#define ONLY_IN_LIST .only = ~0u

const struct field process_totals_fields[] = {
    SUM(process_totals, count),
    SUM(process_totals, wait_ns),
    MAXIMUM(process_totals, max_wait_ns),
    GAUGE(process_totals, unfinished_ns),
    GAUGE(process_totals, carried_ns),
    SUM(process_totals, long_ns),
    SUM(process_totals, kernel_cost_ns),
    SUM(process_totals, cpu_cost_ns),
    SUM(process_totals, locking_ns),
    VARIABLES("unseen_allocators", process_totals, unseen_allocators),
    VARIABLES("unmeasured_allocators", process_totals, unmeasured_allocators),
    {0},
};

const struct field process_fields[] = {
    FIRST(process, pid),
    SUM(process, duration_ns),
    FIRST(process, threads),
    FIRST(process, host),
    NAMED("ending", process, ending_name, RULE_FIRST),
    FIRST(process, exits_unseen),
    FIRST(process, start_realtime_ns, FIELD_ZERO_IS_NULL),
    SUM(process, cpu_ns, FIELD_ZERO_IS_NULL),
    FIRST(process, cpu_age_ns),
    FIRST(process, window_offset_ns, FIELD_ZERO_IS_NULL),
    FIRST(process, cpus, FIELD_ZERO_IS_NULL),
    VARIABLES("allocator_environment", process, environment),
    FIRST(process, preload),
    FIRST(process, cpu_quota, FIELD_ZERO_IS_NULL),
    SUM(process, throttled_periods),
    SUM(process, others_cpu_ns),
    SUM(process, failed_heaps),
    FIRST(process, executable),
    FIRST(process, script),
    FIRST(process, command),
    SUM(process, totals, .fields = process_totals_fields),
    {0},
};

static const struct field missing_process_fields[] = {
    FIRST(missing_process, program),
    FIRST(missing_process, interpreter),
    {0},
};

const struct field allocator_fields[] = {
    FIRST(allocator, name, FIELD_REQUIRED),
    COMMON(allocator, version),
    FIRST(allocator, note),
    COMMON(allocator, prefix),
    COMMON(allocator, arena_limit, FIELD_ZERO_IS_NULL),
    COMMON(allocator, arena_default, FIELD_ZERO_IS_NULL),
    COMMON(allocator, limit_set_by_mallopt),
    COMMON(allocator, thread_cache_max, FIELD_ZERO_IS_NULL),
    SPECIAL("coverage"),
    KEY(allocator, label, ONLY_IN_LIST),
    COMMON(allocator, module, ONLY_IN_LIST),
    COMMON(allocator, settings, ONLY_IN_LIST),
    COMMON(allocator, sampled, ONLY_IN_LIST),
    SUM(allocator, count, ONLY_IN_LIST),
    SUM(allocator, wait_ns, ONLY_IN_LIST),
    {0},
};

const struct field finding_fields[] = {
    KEY(finding, id, FIELD_REQUIRED),
    FIRST(finding, text, FIELD_REQUIRED),
    FIRST(finding, evidence),
    FIRST(finding, advice),
    FIRST(finding, pid, FIELD_ZERO_IS_NULL),
    SUM(finding, wait_ns),
    SUM(finding, gain_ns),
    VARIABLES("environment", finding, environment),
    FIRST(finding, memory),
    FIRST(finding, measure),
    KEY(finding, allocator),
    KEY(finding, program),
    {0},
};

const struct field totals_fields[] = {
    SUM(totals, count, FIELD_REQUIRED | FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(totals, wait_ns, FIELD_REQUIRED | FIELD_LOADED, .sum = SUM_WAIT_NS),
    MAXIMUM(totals, max_wait_ns, FIELD_LOADED),
    SUM(totals, unattributed_count, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_EVENTS),
    SUM(totals, unattributed_ns, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_WAIT_NS),
    GAUGE(totals, unfinished_count),
    GAUGE(totals, unfinished_ns),
    GAUGE(totals, carried_count),
    GAUGE(totals, carried_ns),
    SUM(totals, handoff_ns),
    SUM(totals, wake_count),
    SUM(totals, wake_ns),
    SUM(totals, sampled_count),
    SUM(totals, ready_ns),
    {0},
};

const struct field kernel_calls_fields[] = {
    KEY(kernel_calls, call, FIELD_REQUIRED),
    SUM(kernel_calls, count, FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(kernel_calls, time_ns, FIELD_LOADED | FIELD_RANKS, .sum = SUM_WAIT_NS),
    NAMED("released_bytes", kernel_calls, returned_bytes, RULE_SUM, FIELD_LOADED,
          .sum = SUM_RETURNED_BYTES),
    {0},
};

const struct field kernel_fields[] = {
    SUM(kernel_totals, count, FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(kernel_totals, time_ns, FIELD_LOADED, .sum = SUM_WAIT_NS),
    NAMED("released_bytes", kernel_totals, returned_bytes, RULE_SUM, FIELD_LOADED,
          .sum = SUM_RETURNED_BYTES),
    SUM(kernel_totals, minor_faults),
    SUM(kernel_totals, system_ns),
    GAUGE(kernel_totals, peak_resident_bytes),
    GAUGE(kernel_totals, start_resident_bytes),
    FIRST(kernel_totals, page_bytes),
    MAXIMUM(kernel_totals, max_ns, FIELD_LOADED),
    SUM(kernel_totals, unattributed_count, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_EVENTS),
    SUM(kernel_totals, unattributed_ns, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_WAIT_NS),
    COMMON(kernel_totals, measured),
    SPECIAL("cost_ns"),
    SUM(kernel_totals, calls, ITEMS(kernel_calls, kernel_calls_fields)),
    {0},
};

const struct field cpu_fields[] = {
    COMMON(cpu_totals, measured),
    SUM(cpu_totals, samples, FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(cpu_totals, time_ns, FIELD_LOADED, .sum = SUM_WAIT_NS),
    SPECIAL("share"),
    SUM(cpu_totals, locking_ns, FIELD_LOADED, .sum = SUM_LOCKING_NS),
    SUM(cpu_totals, system_ns, FIELD_LOADED, .sum = SUM_SYSTEM_NS),
    MAXIMUM(cpu_totals, max_ns, FIELD_LOADED),
    MAXIMUM(cpu_totals, supported),
    SUM(cpu_totals, unattributed_count, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_EVENTS),
    SUM(cpu_totals, unattributed_ns, FIELD_LOADED | FIELD_STACKLESS, .sum = SUM_WAIT_NS),
    {0},
};

/* An unknown size has bounds of 0, which are null in JSON. */
const struct field size_range_fields[] = {
    KEY(size_range, min),
    KEY(size_range, max),
    SUM(size_range, count, FIELD_REQUIRED | FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(size_range, wait_ns, FIELD_LOADED, .sum = SUM_WAIT_NS),
    {0},
};

const struct field lock_fields[] = {
    KEY(lock, name, FIELD_REQUIRED),
    SUM(lock, count),
    SUM(lock, wait_ns, FIELD_RANKS),
    MAXIMUM(lock, max_wait_ns),
    GAUGE(lock, unfinished_count),
    GAUGE(lock, unfinished_ns),
    NAMED("arena_plus_one", lock, arena, RULE_FIRST, FIELD_ZERO_IS_NULL),
    GAUGE(lock, threads),
    GAUGE(lock, allocating_threads),
    KEY(lock, allocator),
    KEY(lock, program),
    {0},
};

const struct field thread_group_fields[] = {
    KEY(thread_group, name, FIELD_REQUIRED), GAUGE(thread_group, threads), SUM(thread_group, count),
    SUM(thread_group, wait_ns, FIELD_RANKS), KEY(thread_group, program),   {0},
};

const struct field waits_fields[] = {
    SUM(waits, count),
    SUM(waits, wait_ns),
    {0},
};

/* These are members of the report itself, and an object of their own in JSON. */
static const struct field timeline_fields[] = {
    FIRST(report, interval_ns),
    NAMED("intervals", report, timeline, RULE_FIRST, ITEMS(waits, waits_fields)),
    {0},
};

const struct field report_fields[] = {
    FIRST(report, processes, ITEMS(process, process_fields)),
    SPECIAL("window"),
    NAMED("missing_processes", report, missing, RULE_GAUGE,
          ITEMS(missing_process, missing_process_fields)),
    FIRST(report, allocator, FIELD_REQUIRED, .fields = allocator_fields),
    SUM(report, allocators, ITEMS(allocator, allocator_fields)),
    SPECIAL("verdict"),
    GAUGE(report, remarks),
    GAUGE(report, hints),
    GAUGE(report, findings, ITEMS(finding, finding_fields)),
    MAXIMUM(report, release_stack),
    SUM(report, deferred_frees),
    SUM(report, totals, FIELD_REQUIRED, .fields = totals_fields),
    SUM(report, kernel, .fields = kernel_fields),
    SUM(report, cpu, .fields = cpu_fields),
    SUM(report, size_classes, ITEMS(size_range, size_range_fields)),
    SUM(report, locks, ITEMS(lock, lock_fields)),
    SUM(report, threads, ITEMS(thread_group, thread_group_fields)),
    {"timeline", 0, FIELD_STRUCT, .fields = timeline_fields},
    {0},
};

static const struct field held_lock_fields[] = {
    KEY(held_lock, name, FIELD_REQUIRED),
    SUM(held_lock, count),
    SUM(held_lock, wait_ns, FIELD_RANKS),
    {0},
};

const struct field stack_fields[] = {
    SUM(stack, count, FIELD_REQUIRED | FIELD_LOADED, .sum = SUM_EVENTS),
    SUM(stack, wait_ns, FIELD_REQUIRED | FIELD_LOADED, .sum = SUM_WAIT_NS),
    MAXIMUM(stack, max_wait_ns, FIELD_LOADED),
    SUM(stack, foreign_ns, FIELD_LOADED, ONLY(STACK_WAITER), .sum = SUM_FOREIGN_NS),
    SUM(stack, wake_ns, FIELD_LOADED, ONLY(STACK_HOLDER), .sum = SUM_WAKE_NS),
    SUM(stack, long_ns, FIELD_LOADED, ONLY(STACK_HOLDER), .sum = SUM_LONG_NS),
    SUM(stack, preempted_ns, FIELD_LOADED, ONLY(STACK_HOLDER), .sum = SUM_PREEMPTED_NS),
    SUM(stack, kernel_ns, FIELD_LOADED, ONLY(STACK_HOLDER), .sum = SUM_KERNEL_NS),
    FIRST(stack, call, FIELD_REQUIRED, ONLY(STACK_KERNEL)),
    NAMED("released_bytes", stack, returned_bytes, RULE_SUM, FIELD_LOADED, ONLY(STACK_KERNEL),
          .sum = SUM_RETURNED_BYTES),
    FIRST(stack, truncated),
    FIRST(stack, operation),
    FIRST(stack, allocator),
    FIRST(stack, program),
    SUM(stack, locks, ONLY(STACK_HOLDER), ITEMS(held_lock, held_lock_fields)),
    SUM(stack, size_classes, ITEMS(size_range, size_range_fields)),
    {0},
};

const struct field module_fields[] = {
    FIRST(module, path, FIELD_REQUIRED),
    FIRST(module, build_id),
    {0},
};

const struct field frame_fields[] = {
    FIRST(frame, function), FIRST(frame, symbol),
    FIRST(frame, file),     FIRST(frame, line, FIELD_ZERO_IS_NULL),
    FIRST(frame, inlined),  FIRST(frame, tail_call),
    FIRST(frame, offset),   {0},
};

#define VALUE(type, field, item) (*(type *)field_place(field, item))

/* A string counts as its address, which is enough to tell interned ones apart. */
uint64_t field_get(const struct field *field, const void *item)
{
    if (field->type == FIELD_STRING)
        return (uintptr_t)VALUE(const char *, field, item);
    if (field->type == FIELD_BOOL)
        return VALUE(bool, field, item);
    return field->type == FIELD_U32 ? VALUE(uint32_t, field, item) : VALUE(uint64_t, field, item);
}

void field_set(const struct field *field, void *item, uint64_t value)
{
    if (field->type == FIELD_STRING)
        VALUE(const char *, field, item) = (const char *)(uintptr_t)value;
    else if (field->type == FIELD_BOOL)
        VALUE(bool, field, item) = value;
    else if (field->type == FIELD_U32)
        VALUE(uint32_t, field, item) = (uint32_t)MIN(value, UINT32_MAX);
    else
        VALUE(uint64_t, field, item) = MIN(value, INT64_MAX);
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tables of fields nest */
void fields_init(const struct field *fields, void *item)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->type == FIELD_STRINGS)
            VALUE(GPtrArray *, field, item) = g_ptr_array_new();
        else if (field->type == FIELD_LIST)
            VALUE(GArray *, field, item) = g_array_new(FALSE, TRUE, (guint)field->item_bytes);
        else if (field->type == FIELD_STRUCT)
            fields_init(field->fields, field_place(field, item));
    }
}

void fields_clear(const struct field *fields, void *item)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->type == FIELD_STRINGS)
            g_ptr_array_unref(VALUE(GPtrArray *, field, item));
        else if (field->type == FIELD_LIST)
            g_array_unref(VALUE(GArray *, field, item));
        else if (field->type == FIELD_STRUCT)
            fields_clear(field->fields, field_place(field, item));
    }
}

static void add_value(const struct field *field, void *into, uint64_t value)
{
    uint64_t own = field_get(field, into);

    if (field->rule == RULE_COMMON)
        field_set(field, into, own == value ? own : 0);
    else
        field_set(field, into,
                  field->rule == RULE_MAXIMUM ? MAX(own, value) : saturated_sum(own, value));
}

void fields_add(const struct field *fields, void *into, const void *from)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->rule == RULE_FIRST || field->rule == RULE_KEY)
            continue;
        if (field->type == FIELD_STRINGS)
            g_ptr_array_extend(VALUE(GPtrArray *, field, into), VALUE(GPtrArray *, field, from),
                               NULL, NULL);
        else if (field->type == FIELD_LIST)
            g_array_append_vals(VALUE(GArray *, field, into), VALUE(GArray *, field, from)->data,
                                VALUE(GArray *, field, from)->len);
        else if (field->type == FIELD_STRUCT)
            fields_add(field->fields, field_place(field, into), field_place(field, from));
        else
            add_value(field, into, field_get(field, from));
    }
}

void fields_subtract(const struct field *fields, void *now, const void *before)
{
    for (const struct field *field = fields; field->name; field++) {
        if (field->rule == RULE_SUM && field->type == FIELD_U64)
            saturated_subtract(field_place(field, now), field_get(field, before));
        else if (field->rule == RULE_SUM && field->type == FIELD_STRUCT)
            fields_subtract(field->fields, field_place(field, now), field_place(field, before));
    }
}
/* NOLINTEND(misc-no-recursion) */

void fields_add_tally(const struct field *fields, void *into, const struct capture_tally *tally,
                      enum stack_kind kind)
{
    for (const struct field *field = fields; field->name; field++)
        if (field->flags & FIELD_LOADED && field_applies(field, 1u << kind) &&
            !(field->flags & FIELD_STACKLESS && tally->stack))
            add_value(field, into,
                      field->rule == RULE_MAXIMUM ? tally->max_ns : tally->sums[field->sum]);
}

GBytes *fields_key(const struct field *fields, const void *item)
{
    GByteArray *key = g_byte_array_new();

    for (const struct field *field = fields; field->name; field++)
        if (field->rule == RULE_KEY)
            g_byte_array_append(key, (const void *)&(uint64_t){field_get(field, item)},
                                sizeof(uint64_t));
    return g_byte_array_free_to_bytes(key);
}

static int by_keys(const void *a, const void *b, void *fields)
{
    int order = 0;

    /* An unknown size comes last. */
    if (fields == size_range_fields)
        order = DESCENDING(((const struct size_range *)a)->known,
                           ((const struct size_range *)b)->known);
    for (const struct field *field = fields; field->name && !order; field++)
        if (field->rule == RULE_KEY)
            order = field->type == FIELD_STRING
                        ? g_strcmp0(VALUE(const char *, field, a), VALUE(const char *, field, b))
                        : ASCENDING(field_get(field, a), field_get(field, b));
    return order;
}

static int by_field(const void *a, const void *b, void *field)
{
    return DESCENDING(field_get(field, a), field_get(field, b));
}

/* GLib's sorts are stable, so the keys break ties, and the order of the input does not matter. */
void list_rank(const struct field *fields, GArray *list)
{
    size_t bytes = g_array_get_element_size(list);
    guint kept = 0;

    g_array_sort_with_data(list, by_keys, (void *)fields);
    for (guint i = 0; i < list->len; i++) {
        char *item = list->data + i * bytes, *next = list->data + kept * bytes;
        if (kept && by_keys(next - bytes, item, (void *)fields) == 0) {
            fields_add(fields, next - bytes, item);
        } else {
            memmove(next, item, bytes);
            kept++;
        }
    }
    g_array_set_size(list, kept);
    for (const struct field *field = fields; field->name; field++)
        if (field->flags & FIELD_RANKS)
            g_array_sort_with_data(list, by_field, (void *)field);
}
