/* The parts of a run that are judged by themselves, so that idle processes don't dilute them. */
#include "report/analysis/analysis.h"

#include <string.h>

#include "report/display/display.h"

enum {
    /* Less than this does not outweigh the rest of a run. Samples need more, being rough. */
    ENOUGH_WAITING_NS = 10000000,
    ENOUGH_CPU_NS = 100000000,
};

GPtrArray *report_process_list(const struct report *report)
{
    GPtrArray *list = g_ptr_array_sized_new(report->processes->len);
    for (guint i = 0; i < report->processes->len; i++)
        g_ptr_array_add(list, &g_array_index(report->processes, struct process, i));
    return list;
}

static int by_start(const void *left, const void *right)
{
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    return ASCENDING(a->start_realtime_ns, b->start_realtime_ns);
}

struct part part_of(struct process *const *processes, guint count)
{
    g_autoptr(GPtrArray) in_order = g_ptr_array_sized_new(count);
    struct part part = {.count = count, .first = count ? processes[0] : NULL};
    uint64_t covered_until = 0;

    for (guint i = 0; i < count; i++)
        g_ptr_array_add(in_order, processes[i]);
    g_ptr_array_sort(in_order, by_start);
    for (guint i = 0; i < count; i++) {
        const struct process *process = in_order->pdata[i];
        uint64_t end = process->start_realtime_ns + process->duration_ns;
        if (end > covered_until) {
            saturated_add(&part.duration_ns, end - MAX(covered_until, process->start_realtime_ns));
            covered_until = end;
        }
        saturated_add(&part.cpu_ns, process->cpu_ns);
        fields_add(process_totals_fields, &part.totals, &process->totals);
        /* An older report has only the kernel's cost. */
        saturated_add(&part.totals.cpu_cost_ns, saturated_difference(process->totals.kernel_cost_ns,
                                                                     process->totals.cpu_cost_ns));
    }
    return part;
}

static uint64_t waiting_ns(const struct process_totals *totals)
{
    return saturated_difference(saturated_sum(totals->wait_ns, totals->unfinished_ns),
                                totals->carried_ns);
}

uint64_t part_waiting_ns(const struct part *part)
{
    return waiting_ns(&part->totals);
}

/* The waiting that is not CPU time too. */
static uint64_t sleeping_ns(const struct part *part)
{
    return saturated_difference(waiting_ns(&part->totals), part->totals.locking_ns);
}

uint64_t part_cost_ns(const struct part *part)
{
    return saturated_sum(part->totals.cpu_cost_ns, sleeping_ns(part));
}

double part_asleep_share(const struct part *part)
{
    uint64_t asleep_ns = part_waited_enough(part) ? sleeping_ns(part) : 0;
    return share_of(asleep_ns, saturated_sum(asleep_ns, MAX(part->duration_ns, part->cpu_ns)));
}

double part_measure(const struct part *part, enum part_measure measure)
{
    uint64_t cost_ns = part->totals.cpu_cost_ns;
    double cpu_share = share_of(cost_ns, cpu_base_ns(cost_ns, part->cpu_ns, part->duration_ns));
    uint64_t span_ns = MAX(part->duration_ns, measure == PART_THREADS_LOST ? 0 : part->cpu_ns);

    if (!part->duration_ns)
        return 0;
    if (measure == PART_CPU_SHARE)
        return cpu_share;
    if (measure != PART_WHOLE_COST)
        return (double)waiting_ns(&part->totals) / (double)span_ns;
    double asleep = part_asleep_share(part);
    return asleep + (cost_ns > NEGLIGIBLE_CPU_NS ? (1 - asleep) * cpu_share : 0);
}

bool waits_may_be_chance(const struct process_totals *totals)
{
    return totals->count < WAITS_TO_JUDGE && totals->max_wait_ns < SCHEDULER_DELAY_MAX_NS &&
           saturated_sum(totals->long_ns, totals->unfinished_ns) < waiting_ns(totals) / 2;
}

bool part_waited_enough(const struct part *part)
{
    return waiting_ns(&part->totals) >= ENOUGH_WAITING_NS && !waits_may_be_chance(&part->totals);
}

static bool has_enough(const struct part *part, enum part_measure measure)
{
    return (measure >= PART_CPU_SHARE && part->totals.cpu_cost_ns >= ENOUGH_CPU_NS) ||
           (measure != PART_CPU_SHARE && part_waited_enough(part));
}

static void keep_worse(struct part *worst, struct part part, enum part_measure measure)
{
    if (has_enough(&part, measure) && part_measure(&part, measure) > part_measure(worst, measure))
        *worst = part;
}

static int by_name_and_duration(const void *left, const void *right)
{
    const struct process *a = *(struct process *const *)left, *b = *(struct process *const *)right;
    int order = strcmp(process_name(a), process_name(b));
    return order ? order : ASCENDING(a->duration_ns, b->duration_ns);
}

/* Workers are judged apart from their idle parent, whose name they may have. So a program's
 * processes are added up from the shortest-lived on, and judged each time the lifetime passes a
 * power of two. Picking them by their waiting instead would make a pattern out of a few unlucky
 * ones among thousands. */
struct part part_worst(const GPtrArray *processes, enum part_measure measure)
{
    g_autoptr(GPtrArray) sorted = g_ptr_array_copy((GPtrArray *)processes, NULL, NULL);
    struct process *const *list = (struct process *const *)sorted->pdata;
    struct part worst = {0};

    g_ptr_array_sort(sorted, by_name_and_duration);
    for (guint i = 0, first = 0; i < sorted->len; i++) {
        bool is_last = i + 1 == sorted->len || process_name(list[i]) != process_name(list[i + 1]);
        keep_worse(&worst, part_of(list + i, 1), measure);
        if (is_last ||
            g_bit_storage(list[i]->duration_ns) != g_bit_storage(list[i + 1]->duration_ns))
            keep_worse(&worst, part_of(list + first, i + 1 - first), measure);
        if (is_last)
            first = i + 1;
    }
    return worst;
}

static int by_cost(const void *left, const void *right)
{
    const struct part *a = left, *b = right;
    int order = DESCENDING(part_cost_ns(a), part_cost_ns(b));
    return order ? order : DESCENDING(a->cpu_ns, b->cpu_ns);
}

GArray *parts_ranked(const struct report *report, bool by_program)
{
    g_autoptr(GPtrArray) sorted = report_process_list(report);
    struct process *const *list = (struct process *const *)sorted->pdata;
    GArray *parts = array_new(struct part);

    if (by_program)
        g_ptr_array_sort(sorted, by_name_and_duration);
    for (guint first = 0, end = 1; first < sorted->len; end++) {
        if (by_program && end < sorted->len && process_name(list[end]) == process_name(list[first]))
            continue;
        struct part part = part_of(list + first, end - first);
        g_array_append_val(parts, part);
        first = end;
    }
    g_array_sort(parts, by_cost);
    return parts;
}

struct part report_severe_part(const struct report *report, enum part_measure loss)
{
    if (report->processes->len < 2)
        return (struct part){0};
    g_autoptr(GPtrArray) processes = report_process_list(report);
    struct part worst = part_worst(processes, loss);
    double severe = loss == PART_CPU_SHARE ? SEVERE_CPU_PERCENT / 100.0 : SEVERE_LOSS;
    return part_measure(&worst, loss) >= severe ? worst : (struct part){0};
}

const char *part_name(const struct part *part)
{
    if (part->count == 1)
        return intern_printf("%s (pid %u)", process_name(part->first), part->first->pid);
    return intern_printf("%s processes of %s", words_count(part->count).text,
                         process_name(part->first));
}
