/* The gates of `run`, `attach` and `diff`. */
#include "report/commands/commands.h"

#include <math.h>
#include <string.h>

#include "report/analysis/analysis.h"
#include "report/launch/launch.h"

enum {
    STATUS_ABOVE_LIMIT = 124,
    NAMES_SHOWN = 10
};

/* A report without what --ignore leaves out. */
typedef struct subject {
    const struct report *report;
    const GPtrArray *ignored;
    const char *option;        /* the gate's */
    enum part_measure measure; /* PART_THREADS_LOST for the waits alone, or PART_WHOLE_COST */
    GPtrArray *processes;
    struct part whole;
    bool is_older;       /* it lacks the totals of some processes */
    bool leaves_out_gap; /* something that could not be seen, or not all */
    GPtrArray *left_out; /* interned names, each once */
    GPtrArray *unseen;   /* likewise, what it could not see, with the option for that */
} subject_t;

static void add_once(GPtrArray *list, const char *text)
{
    if (!g_ptr_array_find(list, intern_string(text), NULL))
        g_ptr_array_add(list, (void *)intern_string(text));
}

static void leave_out(struct subject *subject, const char *name, bool has_gap)
{
    add_once(subject->left_out, name);
    subject->leaves_out_gap |= has_gap;
}

static bool is_of_waits(const struct subject *subject)
{
    return subject->measure == PART_THREADS_LOST;
}

static void add_unseen(struct subject *subject, const char *what, const char *name)
{
    add_once(subject->unseen,
             intern_printf("the %s of %s could not be seen. To leave it out, add %s",
                           is_of_waits(subject) ? "waits" : "whole cost", what,
                           ignore_option_for(name)));
}

static void check_allocator(struct subject *subject, const char *label, const char *module,
                            const struct process *process)
{
    if (allocator_is_ignored(subject->ignored, label, module)) {
        leave_out(subject, intern_printf("the allocator %s", label), true);
        return;
    }
    /* To name a module that is the program would leave out its other allocators too. */
    bool is_library = module && (!process || module != process->executable);
    add_unseen(subject,
               intern_printf("the allocator %s%s%s", label, process ? ", used by " : "",
                             process ? intern_printf("%s,", process_name(process)) : ""),
               is_library ? module : label);
}

static void check_allocators_of(struct subject *subject, const struct process *process)
{
    const struct process_totals *totals = &process->totals;
    g_auto(GStrv) lines =
        g_strsplit(intern_or_empty(is_of_waits(subject) ? totals->unseen_allocators
                                                        : totals->unmeasured_allocators),
                   "\n", -1);

    for (char **line = lines; *line; line++) {
        char *module = strchr(*line, '=');
        if (!module)
            continue;
        *module++ = 0;
        check_allocator(subject, *line, intern_string(module), process);
    }
}

/* An older report of several processes does not say whose each allocator is. */
static void check_all_allocators(struct subject *subject)
{
    const GArray *allocators = subject->report->allocators;

    array_for_each(const struct allocator, each, allocators)
        if (each->coverage == COVERAGE_NONE)
            check_allocator(subject, each->label, each->module, NULL);
}

static void check_missing(struct subject *subject, const struct missing_process *missing)
{
    if (!missing->program)
        add_once(subject->unseen, intern_printf("some processes could not be seen. %s",
                                                intern_or_empty(subject->report->allocator.note)));
    else if (path_is_ignored(subject->ignored, missing->program) ||
             path_is_ignored(subject->ignored, missing->interpreter))
        leave_out(subject, path_basename(missing->program), true);
    else
        add_unseen(subject, path_basename(missing->program), missing->program);
}

/* The whole's waiting is the report's less that of the ignored, because an older report lacks each
 * process's. */
static struct subject subject_of(const struct report *report, const GPtrArray *ignored,
                                 const char *option, enum part_measure measure)
{
    struct subject subject = {.report = report,
                              .ignored = ignored,
                              .option = option,
                              .measure = measure,
                              .processes = g_ptr_array_new(),
                              .left_out = g_ptr_array_new(),
                              .unseen = g_ptr_array_new()};
    struct totals rest = report->totals;

    array_for_each(struct process, process, report->processes) {
        subject.is_older |= !process->totals.known;
        if (process->totals.known && process_is_ignored(ignored, process)) {
            leave_out(&subject, process_name(process), process->totals.unmeasured_allocators);
            saturated_subtract(&rest.count, process->totals.count);
            saturated_subtract(&rest.wait_ns, process->totals.wait_ns);
            saturated_subtract(&rest.unfinished_ns, process->totals.unfinished_ns);
            saturated_subtract(&rest.carried_ns, process->totals.carried_ns);
        } else {
            /* For the waits, one with a single thread would only lengthen the run. */
            if (process->threads != 1 || process->totals.count || !is_of_waits(&subject))
                g_ptr_array_add(subject.processes, process);
            check_allocators_of(&subject, process);
        }
    }
    if (subject.is_older)
        check_all_allocators(&subject);
    array_for_each(const struct missing_process, missing, report->missing)
        check_missing(&subject, missing);

    subject.whole =
        part_of((struct process *const *)subject.processes->pdata, subject.processes->len);
    subject.whole.totals.count = rest.count;
    subject.whole.totals.wait_ns = rest.wait_ns;
    subject.whole.totals.unfinished_ns = rest.unfinished_ns;
    subject.whole.totals.carried_ns = rest.carried_ns;
    if (subject.is_older)
        subject.whole.totals.max_wait_ns = rest.max_wait_ns;
    return subject;
}

static void subject_clear(struct subject *subject)
{
    g_ptr_array_unref(subject->processes);
    g_ptr_array_unref(subject->left_out);
    g_ptr_array_unref(subject->unseen);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(subject_t, subject_clear)

static void say_what_is_left_out(const struct subject *subject)
{
    if (subject->left_out->len)
        print_notice("%s leaves out %s", subject->option,
                     words_list(subject->left_out, NAMES_SHOWN));
}

/* Whether no process had a second thread. */
static bool saw_no_process(const struct report *report)
{
    array_for_each(const struct process, process, report->processes)
        if (process->threads > 1)
            return false;
    return true;
}

/* A gap that is no allocator's or program's. If such a one is left out, it is taken to be that. */
static void check_other_gaps(struct subject *subject)
{
    const struct report *report = subject->report;
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    if (!report->cpu.supported)
        add_once(subject->unseen, "the report is from a release that did not measure the "
                                  "allocator's own work. Trace the program again");
    else if (!subject->unseen->len && !subject->leaves_out_gap &&
             (!report->cpu.measured || !report->kernel.measured ||
              report->allocator.coverage != COVERAGE_FULL ||
              (report_severity(report) == SEVERITY_UNKNOWN && !report_has_too_few_waits(report))))
        add_once(subject->unseen,
                 intern_printf("not every cost could be measured. %s",
                               caveats->len ? (const char *)caveats->pdata[0] : ""));
}

/* For a subject that is not above the limit. */
static int status_by_coverage(struct subject *subject)
{
    const struct report *report = subject->report;
    g_autoptr(GString) labels = g_string_new(NULL);

    if (!is_of_waits(subject))
        check_other_gaps(subject);
    for (guint i = 0; i < MIN(subject->unseen->len, NAMES_SHOWN); i++)
        print_notice("%s cannot pass, because %s", subject->option,
                     (const char *)subject->unseen->pdata[i]);
    if (subject->unseen->len)
        return STATUS_OWN_FAILURE;
    if (!is_of_waits(subject)) {
        if (!subject->processes->len)
            print_notice("%s passes only because every process is left out", subject->option);
        else if (report_has_too_few_waits(report))
            print_notice("%s passes, but there were too few waits to judge. Trace a longer run",
                         subject->option);
        return 0;
    }

    array_for_each(const struct allocator, each, report->allocators)
        if (each->coverage != COVERAGE_FULL && each->label)
            g_string_append_printf(labels, "%s%s", labels->len ? ", " : " under ", each->label);
    if (saw_no_process(report))
        print_notice("--fail-above passes only because no threaded process was seen");
    else if (!subject->processes->len)
        print_notice("--fail-above passes only because every threaded process is left out");
    else if (report->allocator.coverage != COVERAGE_FULL)
        print_notice("--fail-above passes, but not every kind of wait could be seen%s",
                     labels->str);
    return 0;
}

static double lost(const struct part *part)
{
    return part_measure(part, PART_THREADS_LOST);
}

static const char *place_of_whole(const struct part *whole)
{
    return whole->count == 1 ? part_name(whole) : "the whole run";
}

int gate_on_limit(const struct report *report, double limit, const GPtrArray *ignored)
{
    g_auto(subject_t) subject = subject_of(report, ignored, "--fail-above", PART_THREADS_LOST);
    struct part worst = part_worst(subject.processes, PART_THREADS_LOST);
    bool is_part = lost(&worst) > limit;

    say_what_is_left_out(&subject);
    if (!is_part && lost(&subject.whole) <= limit)
        return status_by_coverage(&subject);
    print_notice("%.3g threads were waiting on average in %s, which is above the limit of %g",
                 lost(is_part ? &worst : &subject.whole),
                 is_part ? part_name(&worst) : place_of_whole(&subject.whole), limit);
    return STATUS_ABOVE_LIMIT;
}

int gate_on_severity(const struct report *report, enum severity limit, const GPtrArray *ignored)
{
    g_auto(subject_t) subject = subject_of(report, ignored, "--fail-on", PART_WHOLE_COST);
    bool is_whole = subject.processes->len == report->processes->len;
    enum severity severity =
        is_whole ? report_severity(report) : processes_severity(subject.processes, &subject.whole);
    struct part worst = part_worst(subject.processes, PART_WHOLE_COST);

    say_what_is_left_out(&subject);
    if (severity < limit)
        return status_by_coverage(&subject);
    print_notice("--fail-on %s is reached. %s", severity_name(limit),
                 is_whole ? report_verdict(report)
                          : intern_printf("The rest of the run is %s, most of all %s.",
                                          severity_name(severity),
                                          part_name(worst.count ? &worst : &subject.whole)));
    return STATUS_ABOVE_LIMIT;
}

/* From each name to a GPtrArray of the processes that have it. */
static GHashTable *programs_of(const struct subject *subject)
{
    GHashTable *programs =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);

    ptr_array_for_each(struct process, process, subject->processes) {
        const char *name = process_name(process);
        if (!g_hash_table_contains(programs, name))
            g_hash_table_insert(programs, (void *)name, g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(programs, name), process);
    }
    return programs;
}

struct growth {
    const char *place;
    double before, after;
    double error; /* two standard errors of the rise, from sampling */
};

/* The variance of a part's share of the CPU time. */
static double variance_of(const struct part *part)
{
    double ticks = (double)part->cpu_ns / USUAL_TICK_NS + 1;
    double share = part_measure(part, PART_CPU_SHARE);

    return share * (1 - share) / ticks;
}

static double error_of_rise(const struct part *before, const struct part *after)
{
    double sampled_after = part_measure(after, PART_WHOLE_COST) - part_asleep_share(after);
    bool is_before_sampled = part_measure(before, PART_WHOLE_COST) > part_asleep_share(before);

    /* However few the samples are, they can't explain a rise in the time asleep. */
    return fmin(2 * sqrt(variance_of(before) + variance_of(after)),
                sampled_after + (is_before_sampled ? 2 * sqrt(variance_of(before)) : 0));
}

static void keep_larger(struct growth *largest, enum part_measure measure, const char *place,
                        const struct part *before, const struct part *after)
{
    struct growth growth = {place, part_measure(before, measure), part_measure(after, measure),
                            measure == PART_THREADS_LOST ? 0 : error_of_rise(before, after)};
    double rise = growth.after - growth.before;

    if (measure == PART_THREADS_LOST && !differs_significantly(growth.before, growth.after))
        return;
    /* One that is beyond its error goes before any that is not. */
    int order = ASCENDING(rise > growth.error, largest->after - largest->before > largest->error);
    if (order > 0 || (!order && rise > largest->after - largest->before))
        *largest = growth;
}

/* The part to hold a program to, from its earlier processes. If those fell just short of enough
 * to judge, its figure must not be 0. */
static struct part earlier_part(const struct subject *before, const GPtrArray *processes)
{
    if (before->is_older)
        return before->whole;
    struct part worst = part_worst(processes, before->measure);
    struct part all = part_of((struct process *const *)processes->pdata, processes->len);
    return part_measure(&worst, before->measure) > part_measure(&all, before->measure) ? worst
                                                                                       : all;
}

static struct growth largest_growth(const struct subject *before, const struct subject *after)
{
    g_autoptr(GHashTable) earlier = programs_of(before), later = programs_of(after);
    g_autoptr(GPtrArray) gone = g_ptr_array_new(); /* A new program may be one of these, renamed. */
    struct growth largest = {0};
    GHashTableIter programs;
    void *name, *processes;

    ptr_array_for_each(struct process, process, before->processes)
        if (!g_hash_table_contains(later, process_name(process)))
            g_ptr_array_add(gone, process);
    g_hash_table_iter_init(&programs, later);
    while (g_hash_table_iter_next(&programs, &name, &processes)) {
        const GPtrArray *same = g_hash_table_lookup(earlier, name);
        struct part worst = part_worst(processes, after->measure);
        struct part held_to = earlier_part(before, same ? same : gone);
        if (worst.count)
            keep_larger(&largest, after->measure, part_name(&worst), &held_to, &worst);
    }
    if (part_waited_enough(&after->whole) || !is_of_waits(after))
        keep_larger(&largest, after->measure, place_of_whole(&after->whole), &before->whole,
                    &after->whole);
    return largest;
}

static int fail_on_growth(const struct subject *before)
{
    if (before->unseen->len || (is_of_waits(before) && saw_no_process(before->report)))
        print_notice("not all of the earlier run could be seen, so its figure may be too low");
    return STATUS_ABOVE_LIMIT;
}

int gate_on_growth(const struct report *before, const struct report *after, double limit,
                   const GPtrArray *ignored)
{
    g_auto(subject_t) earlier = subject_of(before, ignored, "--fail-above", PART_THREADS_LOST);
    g_auto(subject_t) later = subject_of(after, ignored, earlier.option, earlier.measure);
    struct growth growth = largest_growth(&earlier, &later);

    say_what_is_left_out(&later);
    if (growth.after - growth.before > limit) {
        print_notice("%.3g threads were waiting on average in %s, against %.3g before, which is a "
                     "rise above the limit of %g",
                     growth.after, growth.place, growth.before, limit);
        return fail_on_growth(&earlier);
    }
    if (saw_no_process(after) && !saw_no_process(before) && !after->missing->len)
        add_once(later.unseen, "no threaded process was seen in the later run");
    if (!later.whole.duration_ns && later.whole.totals.count)
        add_once(later.unseen, "the length of the later run is not known");
    return status_by_coverage(&later);
}

int gate_on_rise(const struct report *before, const struct report *after, double points,
                 const GPtrArray *ignored)
{
    g_auto(subject_t) earlier = subject_of(before, ignored, "--fail-on-rise", PART_WHOLE_COST);
    g_auto(subject_t) later = subject_of(after, ignored, earlier.option, earlier.measure);
    struct growth growth = largest_growth(&earlier, &later);
    double rise = growth.after - growth.before;

    say_what_is_left_out(&later);
    if (!before->cpu.supported) {
        add_once(later.unseen, "the earlier report is from a release that did not measure the "
                               "allocator's own work. Store a new one");
    } else if (rise > 0 && 100 * rise >= points) {
        print_notice("the allocator's whole cost in %s rose from %.1f%% to %.1f%%, which %s",
                     growth.place, 100 * growth.before, 100 * growth.after,
                     rise > growth.error ? intern_printf("reaches the limit of %g points", points)
                                         : "may be chance, with so few samples. Trace longer runs");
        if (rise > growth.error)
            return fail_on_growth(&earlier);
    }
    if (!later.whole.duration_ns && later.processes->len)
        add_once(later.unseen, "the length of the later run is not known");
    return status_by_coverage(&later);
}
