/* What sets the lists of stacks apart. */
#include "report/model/model.h"

#define AT(member) offsetof(struct report, member)

/* clang-format off */
const struct stack_list stack_lists[STACK_KINDS] = {
    [STACK_WAITER] = {
        .member = "stacks", .name = "waiters",
        .totals = AT(totals), .totals_fields = totals_fields,
        .whole = {AT(totals.count), AT(totals.wait_ns)},
        .stackless = {AT(totals.unattributed_count), AT(totals.unattributed_ns)},
        .is_of_waits = true,
        .event = "wait", .events_title = "Waits", .title = "Stacks that waited",
        .prefix = "", .figures = "{count} ({count%})   {time} total   {max}",
        .folded_root = "", .pprof_types = {"contentions", "delay"},
        .page = {"waiters", "Waiters", "Stacks that waited for a lock", "all waits", "of waiting"},
        .diff = {"stack", "threads waiting"},
        .top = {0, "waiters", "WAITS/S", "CALL", "SIZE", "WAITER", "No waits in this time.",
                "No wait was seen in this time, but there may have been some."},
    },
    [STACK_HOLDER] = {
        .member = "holders", .name = "holders",
        .whole = {AT(totals.count), AT(totals.wait_ns)},
        .by_time = true, .is_of_waits = true, .is_cause = true,
        .event = "hold", .title = "Holders: stacks that held a lock while others waited",
        .prefix = "holder ", .figures = "caused {time} of waiting ({time%})   {count}   {max}",
        .page = {"holders", "Holders", "Stacks that held the lock meanwhile",
                 "all waiting, by holder", "of waiting"},
        .diff = {"holder", "threads waiting"},
        .top = {'h', "holders", "HOLDS/S", "CALL", "SIZE", "HOLDER",
                "No holder was recorded in this time.",
                "No holder was recorded in this time."},
    },
    [STACK_KERNEL] = {
        .member = "kernel_stacks", .name = "kernel",
        .totals = AT(kernel), .totals_fields = kernel_fields,
        .whole = {AT(kernel.count), AT(kernel.time_ns)},
        .stackless = {AT(kernel.unattributed_count), AT(kernel.unattributed_ns)},
        .measured = AT(kernel.measured), .by_time = true,
        .event = "call", .events_title = "System calls", .title = "Stacks that made system calls",
        .prefix = "system call ", .figures = "{count}   {time} total ({time%})   {max}",
        .folded_root = "[system calls];",
        .pprof_types = {"kernel_calls", "kernel_time", "released"},
        .page = {"kernel-stacks", "System calls", "Stacks in which the allocator called the kernel",
                 "all system calls", "in calls"},
        .diff = {"system call stack", "threads"},
        .top = {'c', "calls", "CALLS/S", "SYSCALL", "GIVEN BACK/S", "CALLER",
                "No system calls in this time.",
                "No system call was seen, but there may have been some."},
    },
    [STACK_CPU] = {
        .member = "cpu_stacks", .name = "cpu",
        .totals = AT(cpu), .totals_fields = cpu_fields,
        .whole = {AT(cpu.samples), AT(cpu.time_ns)},
        .stackless = {AT(cpu.unattributed_count), AT(cpu.unattributed_ns)},
        .measured = AT(cpu.measured),
        .by_time = true,
        .event = "sample", .events_title = "CPU samples",
        .title = "Stacks that used CPU time in the allocator",
        .prefix = "CPU ", .figures = "{time} ({time%})   {count}   {max}",
        .folded_root = "[CPU time];",
        .pprof_types = {"samples", "cpu"},
        .page = {"cpu-stacks", "CPU time", "Stacks that used CPU time in the allocator",
                 "all CPU time in the allocator", "of CPU time"},
        .diff = {"CPU stack", "CPUs"},
        .top = {'u', "CPU", "SAMPLES/S", "CALL", "SIZE", "CPU TIME IN",
                "No CPU sample fell in the allocator in this time.",
                "The allocator's CPU time is not measured, or not all of it."},
    },
};
/* clang-format on */

static struct waits waits_at(const struct report *report, struct waits_offsets at)
{
    if (!at.count)
        return (struct waits){0};
    return (struct waits){G_STRUCT_MEMBER(uint64_t, report, at.count),
                          G_STRUCT_MEMBER(uint64_t, report, at.ns)};
}

struct waits report_events(const struct report *report, enum stack_kind kind)
{
    return waits_at(report, stack_lists[kind].whole);
}

struct waits report_unattributed(const struct report *report, enum stack_kind kind)
{
    return waits_at(report, stack_lists[kind].stackless);
}

bool report_measures(const struct report *report, enum stack_kind kind)
{
    return !stack_lists[kind].measured || G_STRUCT_MEMBER(bool, report, stack_lists[kind].measured);
}

enum sort_key report_sort_key(const struct report *report, enum stack_kind kind)
{
    return stack_lists[kind].by_time ? SORT_WAIT : report->sort;
}
