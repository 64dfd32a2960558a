/* Which JSON member holds which field. */
#include "report/formats/json.h"

#include "report/model/model.h"

#define FIELD_WITH(owner, name, flags)                                                             \
    {                                                                                              \
#name, offsetof(struct owner, name),                                                       \
            _Generic(((struct owner *)0)->name, const char *: FIELD_STRING, bool: FIELD_BOOL,      \
                     uint32_t: FIELD_U32, uint64_t: FIELD_U64),                                    \
            flags       \
    }
#define FIELD(owner, name) FIELD_WITH(owner, name, 0)
#define REQUIRED(owner, name) FIELD_WITH(owner, name, FIELD_REQUIRED)
#define VARIABLES(owner, name, key)                                                                \
    {                                                                                              \
        key, offsetof(struct owner, name), FIELD_VARIABLES, 0                                      \
    }
#define NULLABLE(owner, name) FIELD_WITH(owner, name, FIELD_ZERO_IS_NULL)

const struct field process_fields[] = {
    FIELD(process, pid),
    FIELD(process, duration_ns),
    FIELD(process, threads),
    FIELD(process, host),
    {"ending", offsetof(struct process, ending_name), FIELD_STRING, 0},
    FIELD(process, exits_unseen),
    NULLABLE(process, start_realtime_ns),
    NULLABLE(process, cpu_ns),
    FIELD(process, cpu_age_ns),
    NULLABLE(process, window_offset_ns),
    NULLABLE(process, cpus),
    VARIABLES(process, environment, "allocator_environment"),
    FIELD(process, executable),
    FIELD(process, script),
    {0},
};

const struct field process_totals_fields[] = {
    FIELD(process_totals, count),
    FIELD(process_totals, wait_ns),
    FIELD(process_totals, max_wait_ns),
    FIELD(process_totals, unfinished_ns),
    FIELD(process_totals, carried_ns),
    FIELD(process_totals, long_ns),
    FIELD(process_totals, kernel_cost_ns),
    VARIABLES(process_totals, unseen_allocators, "unseen_allocators"),
    {0},
};

const struct field missing_process_fields[] = {
    FIELD(missing_process, program),
    FIELD(missing_process, interpreter),
    {0},
};

const struct field module_fields[] = {
    REQUIRED(module, path),
    FIELD(module, build_id),
    {0},
};

const struct field allocator_fields[] = {
    REQUIRED(allocator, name),
    FIELD(allocator, version),
    FIELD(allocator, note),
    FIELD(allocator, prefix),
    NULLABLE(allocator, arena_limit),
    NULLABLE(allocator, arena_default),
    FIELD(allocator, limit_set_by_mallopt),
    NULLABLE(allocator, thread_cache_max),
    {0},
};

/* Those in the list have these too. */
const struct field listed_allocator_fields[] = {
    FIELD(allocator, label), FIELD(allocator, module),  FIELD(allocator, settings),
    FIELD(allocator, count), FIELD(allocator, wait_ns), {0},
};

const struct field kernel_fields[] = {
    FIELD(kernel_totals, count),
    FIELD(kernel_totals, time_ns),
    FIELD(kernel_totals, released_bytes),
    FIELD(kernel_totals, minor_faults),
    FIELD(kernel_totals, system_ns),
    FIELD(kernel_totals, peak_resident_bytes),
    FIELD(kernel_totals, start_resident_bytes),
    FIELD(kernel_totals, page_bytes),
    FIELD(kernel_totals, max_ns),
    FIELD(kernel_totals, unattributed_count),
    FIELD(kernel_totals, unattributed_ns),
    FIELD(kernel_totals, measured),
    {0},
};

const struct field kernel_calls_fields[] = {
    REQUIRED(kernel_calls, call),
    FIELD(kernel_calls, count),
    FIELD(kernel_calls, time_ns),
    FIELD(kernel_calls, released_bytes),
    {0},
};

const struct field kernel_stack_fields[] = {
    REQUIRED(stack, count),  REQUIRED(stack, wait_ns),     FIELD(stack, max_wait_ns),
    REQUIRED(stack, call),   FIELD(stack, released_bytes), FIELD(stack, truncated),
    FIELD(stack, operation), FIELD(stack, allocator),      {0},
};

const struct field totals_fields[] = {
    REQUIRED(totals, count),
    REQUIRED(totals, wait_ns),
    FIELD(totals, max_wait_ns),
    FIELD(totals, unattributed_count),
    FIELD(totals, unattributed_ns),
    FIELD(totals, unfinished_count),
    FIELD(totals, unfinished_ns),
    FIELD(totals, carried_count),
    FIELD(totals, carried_ns),
    FIELD(totals, handoff_ns),
    FIELD(totals, wake_count),
    FIELD(totals, wake_ns),
    FIELD(totals, sampled_count),
    FIELD(totals, ready_ns),
    {0},
};

const struct field waiter_fields[] = {
    REQUIRED(stack, count),    REQUIRED(stack, wait_ns),
    FIELD(stack, max_wait_ns), FIELD(stack, foreign_ns),
    FIELD(stack, truncated),   FIELD(stack, operation),
    FIELD(stack, allocator),   {0},
};

const struct field holder_fields[] = {
    REQUIRED(stack, count),
    REQUIRED(stack, wait_ns),
    FIELD(stack, max_wait_ns),
    FIELD(stack, wake_ns),
    FIELD(stack, long_ns),
    FIELD(stack, preempted_ns),
    FIELD(stack, kernel_ns),
    FIELD(stack, truncated),
    FIELD(stack, operation),
    FIELD(stack, allocator),
    {0},
};

const struct field frame_fields[] = {
    FIELD(frame, function), FIELD(frame, symbol),    FIELD(frame, file),   NULLABLE(frame, line),
    FIELD(frame, inlined),  FIELD(frame, tail_call), FIELD(frame, offset), {0},
};

/* min and max are handled apart: they are null for an unknown size, while 0 is a valid bound. */
const struct field size_range_fields[] = {
    REQUIRED(size_range, count),
    FIELD(size_range, wait_ns),
    {0},
};

const struct field lock_fields[] = {
    REQUIRED(lock, name),
    FIELD(lock, count),
    FIELD(lock, wait_ns),
    FIELD(lock, max_wait_ns),
    FIELD(lock, unfinished_count),
    FIELD(lock, unfinished_ns),
    {"arena_plus_one", offsetof(struct lock, arena), FIELD_U32, FIELD_ZERO_IS_NULL},
    FIELD(lock, threads),
    FIELD(lock, allocating_threads),
    FIELD(lock, allocator),
    {0},
};

const struct field held_lock_fields[] = {
    REQUIRED(held_lock, name),
    FIELD(held_lock, count),
    FIELD(held_lock, wait_ns),
    {0},
};

const struct field thread_group_fields[] = {
    REQUIRED(thread_group, name),
    FIELD(thread_group, threads),
    FIELD(thread_group, count),
    FIELD(thread_group, wait_ns),
    {0},
};

const struct field interval_fields[] = {
    FIELD(waits, count),
    FIELD(waits, wait_ns),
    {0},
};

const struct field finding_fields[] = {
    REQUIRED(finding, id),
    REQUIRED(finding, text),
    FIELD(finding, evidence),
    FIELD(finding, advice),
    NULLABLE(finding, pid),
    FIELD(finding, wait_ns),
    FIELD(finding, gain_ns),
    VARIABLES(finding, environment, "environment"),
    FIELD(finding, memory),
    FIELD(finding, allocator),
    {0},
};

const struct field report_fields[] = {
    FIELD(report, release_stack),
    FIELD(report, deferred_frees),
    {0},
};
