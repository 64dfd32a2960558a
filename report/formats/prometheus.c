/* Prometheus's text format, as node_exporter's textfile collector reads it.
 *
 * Every report gives the same series: the labels that break a figure down come from fixed tables,
 * never from stacks, locks or threads. A counter never falls from one snapshot to the next, which
 * Prometheus would take for a restart. So what is estimated or unfinished is a gauge, or
 * left out. */
#include <inttypes.h>

#include "report/analysis/analysis.h"
#include "report/formats/formats.h"

enum {
    VALUE_COLUMNS = 100,
    /* Powers of four from about 1 us to 17 s. Each is a bound in the report's histogram too. */
    FIRST_BUCKET_BITS = 10,
    LAST_BUCKET_BITS = 34,
};

enum unit {
    PLAIN,
    SECONDS
};

struct exposition {
    FILE *out;
    const char *identity; /* the labels of every series, which keep two files' series apart */
    const char *name;     /* of the current metric */
};

static const char *label(const char *name, const char *value)
{
    g_autoptr(GString) safe = g_string_new(words_shortened(value, VALUE_COLUMNS));

    g_string_replace(safe, "\\", "\\\\", 0);
    g_string_replace(safe, "\"", "\\\"", 0);
    return intern_printf("%s=\"%s\"", name, safe->str);
}

static const char *seconds_text(uint64_t ns)
{
    return intern_printf("%" PRIu64 ".%09" PRIu64, ns / SECOND, ns % SECOND);
}

static void begin(struct exposition *to, const char *name, const char *type, const char *help)
{
    to->name = name;
    fprintf(to->out, "# HELP heapjam_%s %s\n# TYPE heapjam_%s %s\n", name, help, name, type);
}

/* `labels` may be NULL. */
static void put(const struct exposition *to, const char *labels, uint64_t value, enum unit unit)
{
    fprintf(to->out, "heapjam_%s{%s%s%s} ", to->name, to->identity, labels ? "," : "",
            labels ? labels : "");
    if (unit == SECONDS)
        fprintf(to->out, "%s\n", seconds_text(value));
    else
        fprintf(to->out, "%" PRIu64 "\n", value);
}

static void put_metric(struct exposition *to, const char *name, uint64_t value, enum unit unit,
                       const char *help)
{
    begin(to, name, g_str_has_suffix(name, "_total") ? "counter" : "gauge", help);
    put(to, NULL, value, unit);
}

static void put_processes(struct exposition *to, const struct report *report)
{
    uint64_t running = 0, cpu_ns = 0;
    bool cpu_is_exact = true;

    array_for_each(const struct process, process, report->processes) {
        running |= process->ending == PROCESS_RUNNING;
        saturated_add(&cpu_ns, process->cpu_ns);
        cpu_is_exact &= process->cpu_ns && !process->cpu_age_ns;
    }
    begin(to, "info", "gauge", "The process's main allocator.");
    put(to,
        intern_printf("%s,%s", label("allocator", report->allocator.name),
                      label("version", words_version(&report->allocator))),
        1, PLAIN);
    begin(to, "coverage", "gauge",
          "1 for how much of the waiting can be seen. Unless it is full, the figures are too low.");
    for (enum coverage level = COVERAGE_NONE; level <= COVERAGE_FULL; level++)
        put(to, label("level", coverage_name(level)), report->allocator.coverage == level, PLAIN);
    put_metric(to, "running", running, PLAIN,
               "1 if the process was running when this was written.");
    put_metric(to, "start_time_seconds", report_start_ns(report), SECONDS,
               "When the counters were 0, since the epoch.");
    put_metric(to, "traced_seconds", report_duration_ns(report), SECONDS,
               "The time that the counters cover.");
    if (cpu_is_exact)
        put_metric(to, "cpu_seconds_total", cpu_ns, SECONDS, "The process's CPU time.");
}

/* Index OP_NONE has the waits with no stack, and those of an operation that this version lacks. */
static void put_operations(struct exposition *to, const struct report *report, enum unit unit)
{
    uint64_t sums[OP_REPORTED_COUNT] = {[OP_NONE] = unit == SECONDS
                                                        ? report->totals.unattributed_ns
                                                        : report->totals.unattributed_count};

    ptr_array_for_each(const struct stack, stack, report->stacks[STACK_WAITER])
        saturated_add(&sums[stack->operation_id], unit == SECONDS ? stack->wait_ns : stack->count);
    for (unsigned i = OP_NONE + 1; i < OP_REPORTED_COUNT; i++)
        if (operation_with_label(operation_label(i)) == i)
            put(to, label("operation", operation_label(i)), sums[i], unit);
    put(to, label("operation", "unknown"), sums[OP_NONE], unit);
}

static void put_histogram(struct exposition *to, const struct report *report)
{
    uint64_t count = 0;
    unsigned next = 0;

    begin(to, "lock_wait_duration_seconds", "histogram", "The lengths of the finished waits.");
    to->name = "lock_wait_duration_seconds_bucket";
    for (unsigned bits = FIRST_BUCKET_BITS; bits <= LAST_BUCKET_BITS; bits += 2) {
        while (histogram_start_ns(next) < UINT64_C(1) << bits)
            saturated_add(&count, report->totals.histogram[next++]);
        put(to, label("le", seconds_text(UINT64_C(1) << bits)), count, PLAIN);
    }
    while (next < HISTOGRAM_BUCKETS)
        saturated_add(&count, report->totals.histogram[next++]);
    put(to, label("le", "+Inf"), count, PLAIN);
    to->name = "lock_wait_duration_seconds_sum";
    put(to, NULL, report->totals.wait_ns, SECONDS);
    to->name = "lock_wait_duration_seconds_count";
    put(to, NULL, count, PLAIN);
}

static void put_waits(struct exposition *to, const struct report *report)
{
    begin(to, "lock_waits_total", "counter", "Finished waits for the allocator's locks.");
    put_operations(to, report, PLAIN);
    begin(to, "lock_wait_seconds_total", "counter",
          "Their time. Its rate is the average number of waiting threads.");
    put_operations(to, report, SECONDS);
    put_histogram(to, report);
    put_metric(to, "unfinished_waits", report->totals.unfinished_count, PLAIN,
               "Threads that are waiting now.");
    put_metric(to, "unfinished_wait_seconds", report->totals.unfinished_ns, SECONDS,
               "How long they have waited so far, in all. It keeps rising if a lock is stuck.");
}

static void put_calls(struct exposition *to, const struct report *report, size_t offset,
                      enum unit unit)
{
    for (unsigned call = 0; call < KERNEL_CALLS; call++) {
        uint64_t sum = 0;
        array_for_each(struct kernel_calls, calls, report->kernel.calls)
            if (calls->call == intern_string(kernel_call_name(call)))
                sum = G_STRUCT_MEMBER(uint64_t, calls, (glong)offset);
        put(to, label("call", kernel_call_name(call)), sum, unit);
    }
}

static void put_kernel(struct exposition *to, const struct report *report)
{
    const struct kernel_totals *kernel = &report->kernel;

    put_metric(to, "kernel_measured", kernel->measured, PLAIN,
               "1 if all of the allocators' system calls can be seen.");
    begin(to, "kernel_calls_total", "counter", "The allocators' system calls.");
    put_calls(to, report, offsetof(struct kernel_calls, count), PLAIN);
    begin(to, "kernel_call_seconds_total", "counter", "Their time.");
    put_calls(to, report, offsetof(struct kernel_calls, time_ns), SECONDS);
    begin(to, "kernel_released_bytes_total", "counter", "The memory that they gave back.");
    put_calls(to, report, offsetof(struct kernel_calls, returned_bytes), PLAIN);
    put_metric(to, "minor_faults_total", kernel->minor_faults, PLAIN,
               "The process's minor page faults.");
    put_metric(to, "system_seconds_total", kernel->system_ns, SECONDS,
               "The process's CPU time in the kernel.");
    put_metric(to, "peak_resident_bytes", kernel->peak_resident_bytes, PLAIN,
               "The most memory that it has had resident.");
}

/* The samples' time in the kernel counts as the kernel's, since a difference could fall. */
static void put_costs(struct exposition *to, const struct report *report)
{
    const struct cpu_totals *cpu = &report->cpu;
    const struct kernel_totals *kernel = &report->kernel;
    uint64_t kernel_ns =
        kernel_cost_counter_ns(&(struct kernel_work){.time_ns = kernel->time_ns,
                                                     .returned_bytes = kernel->returned_bytes,
                                                     .minor_faults = kernel->minor_faults,
                                                     .system_ns = kernel->system_ns,
                                                     .page_bytes = kernel->page_bytes});

    begin(to, "cost_seconds_total", "counter",
          "The threads' time that the allocator cost, in three parts that don't overlap.");
    put(to, label("cost", "lock_waits"), report->totals.wait_ns, SECONDS);
    put(to, label("cost", "kernel"), MAX(kernel_ns, cpu->system_ns), SECONDS);
    put(to, label("cost", "own_work"),
        saturated_difference(cpu->time_ns, saturated_sum(cpu->locking_ns, cpu->system_ns)),
        SECONDS);
}

/* A merge has no pid, and the names of all its programs. */
static const char *identity_of(const struct report *report)
{
    const struct process *first = (const void *)report->processes->data;
    const char *pid = first && report_count_processes(report).processes == 1
                          ? intern_printf("%u", first->pid)
                          : "";
    const char *names = first ? process_program(first) : "";

    array_for_each(const struct process, process, report->processes)
        if (*names && *process_program(process) && strlen(names) < VALUE_COLUMNS)
            names =
                allocator_join_names(intern_string(names), intern_string(process_program(process)));
    return intern_printf("%s,%s", label("program", names), label("pid", pid));
}

static void write_metrics(FILE *out, const struct report *report,
                          G_GNUC_UNUSED const struct text_options *options)
{
    struct exposition to = {.out = out, .identity = identity_of(report)};

    put_processes(&to, report);
    put_costs(&to, report);
    put_waits(&to, report);
    put_kernel(&to, report);
    put_metric(&to, "allocator_cpu_measured", report->cpu.measured, PLAIN,
               "1 if the CPU time in all of the allocators' calls is sampled.");
    put_metric(&to, "allocator_cpu_samples_total", report->cpu.samples, PLAIN,
               "Timer ticks that found a thread inside the allocator.");
    put_metric(&to, "allocator_cpu_seconds_total", report->cpu.time_ns, SECONDS,
               "The CPU time that they stand for.");
}

const struct format_writer prometheus_writer = {.write = write_metrics, .cumulative = true};
