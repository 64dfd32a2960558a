#include "report/commands/diff_json.h"

#include "report/analysis/caveats.h"
#include "report/analysis/verdict.h"
#include "report/formats/json_write.h"

enum {
    JSON_DIFF_VERSION = 1
};

static json_t *waits_json(const struct diff_side *side, struct waits waits)
{
    return json_pack("{sI sI sf sf}", "count", (json_int_t)waits.count, "wait_ns",
                     (json_int_t)waits.wait_ns, "count_per_second",
                     per_second(waits.count, side->duration_ns), "threads_lost",
                     per_second(waits.wait_ns, side->duration_ns) / 1e9);
}

static json_t *calls_json(const struct diff_side *side, struct waits calls, uint64_t released_bytes)
{
    return json_pack("{sI sI sI sf}", "count", (json_int_t)calls.count, "time_ns",
                     (json_int_t)calls.wait_ns, "released_bytes", (json_int_t)released_bytes,
                     "count_per_second", per_second(calls.count, side->duration_ns));
}

/* What was not measured has no figures, which could be read as zeros. */
static json_t *kernel_json(const struct diff_side *side)
{
    const struct report *report = side->report;
    const struct kernel_totals *kernel = &report->kernel;
    json_t *json = json_pack("{sb}", "measured", kernel->measured);

    if (!kernel->measured)
        return json;
    json_object_update_new(
        json, calls_json(side, report_events(report, ROLE_KERNEL), kernel->released_bytes));
    json_object_update_new(json, json_pack("{sI sI sI sI}", "minor_faults",
                                           (json_int_t)kernel->minor_faults, "system_ns",
                                           (json_int_t)kernel->system_ns, "peak_resident_bytes",
                                           (json_int_t)kernel->peak_resident_bytes, "cost_ns",
                                           (json_int_t)report_kernel_cost_ns(report)));
    return json;
}

static json_t *side_json(const struct diff_side *side)
{
    const struct report *report = side->report;
    const struct totals *totals = &report->totals;
    json_t *findings = json_array();
    for (unsigned i = 0; i < report->findings->len; i++)
        json_array_append_new(findings,
                              json_string(g_array_index(report->findings, struct finding, i).id));
    json_t *caveats = json_array();
    g_autoptr(GPtrArray) texts = report_caveats(report);
    for (unsigned i = 0; i < texts->len; i++)
        json_array_append_new(caveats, json_string(texts->pdata[i]));

    json_t *json = json_pack("{ss? sI ss ss}", "file", side->file, "duration_ns",
                             (json_int_t)side->duration_ns, "allocator", report->allocator.name,
                             "coverage", coverage_name(report->allocator.coverage));
    json_object_update_new(json, waits_json(side, (struct waits){totals->count, totals->wait_ns}));
    /* As in a report, a run's threads lost include its unfinished waits. */
    json_object_update_new(json, json_pack("{sf sI sI so so}", "threads_lost",
                                           report_threads_lost(report), "unattributed_count",
                                           (json_int_t)totals->unattributed_count,
                                           "unfinished_count", (json_int_t)totals->unfinished_count,
                                           "findings", findings, "caveats", caveats));
    json_object_update_new(
        json, json_pack("{ss ss so}", "lock_severity", severity_name(report_lock_severity(report)),
                        "kernel_severity", severity_name(report_kernel_severity(report)), "kernel",
                        kernel_json(side)));
    return json;
}

/* Stacks share most of their frames, so `known` caches the JSON of each. */
static json_t *frames_json(GHashTable *known, const GPtrArray *frames)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < frames->len; i++) {
        void *frame = frames->pdata[i];
        if (!g_hash_table_contains(known, frame)) {
            g_autoptr(GPtrArray) one = g_ptr_array_new();
            g_ptr_array_add(one, frame);
            g_hash_table_insert(known, frame, json_of_frames(one));
        }
        json_array_extend(list, g_hash_table_lookup(known, frame));
    }
    return list;
}

static json_t *figures_json(const struct diff *diff, const struct stack_pair *pair)
{
    if (pair->stack->call)
        return json_pack("{so so ss}", "before",
                         calls_json(&diff->before, pair->before, pair->released_before), "after",
                         calls_json(&diff->after, pair->after, pair->released_after), "call",
                         pair->stack->call);
    return json_pack("{so so}", "before", waits_json(&diff->before, pair->before), "after",
                     waits_json(&diff->after, pair->after));
}

static json_t *changes_json(const struct diff *diff, const GArray *changes)
{
    if (!changes)
        return json_null();
    g_autoptr(GHashTable) known =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    json_t *list = json_array();
    for (unsigned i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        const struct stack *stack = change->pair.stack;
        json_t *json = json_pack("{ss}", "change", change_names[change->kind]);
        json_object_update_new(json, figures_json(diff, &change->pair));
        json_object_update_new(json, json_pack("{ss sb so}", "operation", stack->operation,
                                               "truncated", stack->truncated, "frames",
                                               frames_json(known, stack->frames)));
        json_array_append_new(list, json);
    }
    return list;
}

void diff_write_json(FILE *out, const struct diff *diff)
{
    const char *kernel_change = diff->kernel_stacks ? change_names[diff_kernel_change(diff)] : NULL;
    json_t *json = json_pack(
        "{ss si ss sb so so ss? so so so}", "format", "heapjam-diff", "version", JSON_DIFF_VERSION,
        "sort", sort_names[diff->sort], "per_second", diff->by_rate, "before",
        side_json(&diff->before), "after", side_json(&diff->after), "kernel_change", kernel_change,
        "stacks", changes_json(diff, diff->stacks), "holders", changes_json(diff, diff->holders),
        "kernel_stacks", changes_json(diff, diff->kernel_stacks));
    json_write(out, json);
    json_decref(json);
}
