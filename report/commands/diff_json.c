#include "report/commands/diff_json.h"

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

static json_t *changes_json(const struct diff *diff, const GArray *changes)
{
    g_autoptr(GHashTable) known =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    json_t *list = json_array();
    for (unsigned i = 0; i < changes->len; i++) {
        const struct change *change = &g_array_index(changes, struct change, i);
        const struct stack *stack = change->pair.stack;
        json_array_append_new(
            list,
            json_pack("{ss so so ss sb so}", "change", change_names[change->kind], "before",
                      waits_json(&diff->before, change->pair.before), "after",
                      waits_json(&diff->after, change->pair.after), "operation", stack->operation,
                      "truncated", stack->truncated, "frames", frames_json(known, stack->frames)));
    }
    return list;
}

void diff_write_json(FILE *out, const struct diff *diff)
{
    json_t *json =
        json_pack("{ss si ss sb so so so so}", "format", "heapjam-diff", "version",
                  JSON_DIFF_VERSION, "sort", sort_names[diff->sort], "per_second", diff->by_rate,
                  "before", side_json(&diff->before), "after", side_json(&diff->after), "stacks",
                  changes_json(diff, diff->stacks), "holders", changes_json(diff, diff->holders));
    json_write(out, json);
    json_decref(json);
}
