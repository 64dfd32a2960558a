/* Streams the report as JSON, with a line for each item and frame and no space within one. A
 * jansson tree of 10,000 deep stacks would take half a gigabyte, so each stack is written by
 * itself, and each distinct frame is formatted once. */
#include "report/formats/formats.h"

#include <stdlib.h>
#include <string.h>

#include "report/analysis/analysis.h"

static json_t *json_of_item(const struct field *fields, unsigned kinds, const void *item);

static json_t *json_of_number(uint64_t number, bool known)
{
    return known ? json_integer((json_int_t)MIN(number, INT64_MAX)) : json_null();
}

static json_t *json_of_variables(const char *lines)
{
    g_auto(GStrv) list = g_strsplit(lines, "\n", -1);
    json_t *object = json_object();

    for (char **line = list; *line; line++) {
        char *value = *line, *name = strsep(&value, "=");
        if (value)
            json_object_set_new(object, name, json_string(value));
    }
    return object;
}

json_t *json_of_strings(const GPtrArray *strings)
{
    json_t *list = json_array();
    ptr_array_for_each(const char, string, strings)
        json_array_append_new(list, json_string(string));
    return list;
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tables of fields nest */
static json_t *json_of_list(const struct field *field, const GArray *items)
{
    json_t *list = json_array();
    for (guint i = 0; i < items->len; i++)
        json_array_append_new(
            list, json_of_item(field->fields, ~0u, items->data + i * field->item_bytes));
    return list;
}

static json_t *json_of_field(const struct field *field, const void *item)
{
    void **place = field_place(field, item);

    switch (field->type) {
    case FIELD_STRING:
        return *place ? json_string(*place) : json_null();
    case FIELD_VARIABLES:
        return *place && strchr(*place, '=') ? json_of_variables(*place) : json_null();
    case FIELD_BOOL:
        return json_boolean(field_get(field, item));
    case FIELD_U32:
    case FIELD_U64:
        return json_of_number(field_get(field, item),
                              field_get(field, item) || !(field->flags & FIELD_ZERO_IS_NULL));
    case FIELD_STRINGS:
        return json_of_strings(*place);
    case FIELD_STRUCT:
        return json_of_item(field->fields, 0, place);
    case FIELD_LIST:
        return json_of_list(field, *place);
    default:
        return json_null();
    }
}

static json_t *json_of_item(const struct field *fields, unsigned kinds, const void *item)
{
    if (fields == process_totals_fields && !((const struct process_totals *)item)->known)
        return json_null();

    json_t *object = json_object();
    for (const struct field *field = fields; field->name; field++)
        if (field_applies(field, kinds))
            json_object_set_new(object, field->name, json_of_field(field, item));
    if (fields == allocator_fields)
        json_object_set_new(object, "coverage",
                            json_string(coverage_name(((const struct allocator *)item)->coverage)));
    if (fields == size_range_fields && !((const struct size_range *)item)->known)
        json_object_update_new(object, json_pack("{sn sn}", "min", "max"));
    return object;
}
/* NOLINTEND(misc-no-recursion) */

json_t *json_of_frame(const struct frame *frame)
{
    json_t *object = json_of_item(frame_fields, 0, frame);
    json_object_update_new(
        object, json_pack("{ss?}", "module", frame->module ? frame->module->path : NULL));
    return object;
}

static json_t *json_of_derived_totals(const struct report *report)
{
    bool measured = report_percentile_ns(report, 1) != 0;
    json_t *histogram = json_array();

    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
        if (report->totals.histogram[i])
            json_array_append_new(
                histogram,
                json_pack("{sI so sI}", "min_ns", (json_int_t)histogram_start_ns(i), "max_ns",
                          json_of_number(histogram_start_ns(i + 1) - 1, i + 1 < HISTOGRAM_BUCKETS),
                          "count", (json_int_t)report->totals.histogram[i]));
    return json_pack("{sf sf so so so}", "threads_lost", report_threads_lost(report), "busy_cpus",
                     report_busy_cpus(report), "median_wait_ns",
                     json_of_number(report_percentile_ns(report, 0.5), measured), "p99_wait_ns",
                     json_of_number(report_percentile_ns(report, 0.99), measured), "histogram",
                     histogram);
}

json_t *json_of_cpu_shares(const struct report *report)
{
    struct cpu_cost cost = report_cpu_cost(report);

    return json_pack("{sf sf sI}", "share", (double)report->cpu.time_ns / (double)cost.base_ns,
                     "share_error", (double)cost.error_ns / (double)cost.base_ns, "own_ns",
                     (json_int_t)cost.own_ns);
}

static json_t *json_of_verdict(const struct report *report)
{
    const char *headlines = report_headline(report);
    struct phase phase = report_worst_phase(report);
    struct cpu_cost cost = report_cpu_cost(report);
    json_t *worst = NULL;

    if (report_kernel_matters(report) && report->kernel.count)
        headlines = intern_printf("%s %s", headlines, report_kernel_headline(report));
    if (phase.duration_ns)
        worst =
            json_pack("{sI sI sf ss}", "start_ns", (json_int_t)phase.start_ns, "duration_ns",
                      (json_int_t)phase.duration_ns, "threads_lost", phase.threads_lost, "severity",
                      severity_name(report_severity_of_loss(report, phase.threads_lost)));
    return json_pack("{ss ss ss sf so? ss}", "severity", severity_name(report_severity(report)),
                     "lock_severity", severity_name(report_lock_severity(report)), "cpu_severity",
                     severity_name(report_cpu_severity(report)), "cpu_share",
                     (double)cost.all_ns / (double)cost.base_ns, "worst_phase", worst, "text",
                     intern_printf("%s %s", headlines, report_verdict(report)));
}

/* Every member but the format, the version and the stacks. */
static json_t *json_of_report(const struct report *report)
{
    json_t *json = json_of_item(report_fields, 0, report), *modules = json_array();

    if (report_is_window(report))
        json_object_set_new(json, "window",
                            json_pack("{sI sI}", "start_realtime_ns",
                                      (json_int_t)report_start_ns(report), "end_realtime_ns",
                                      (json_int_t)report_end_ns(report)));
    json_object_update_new(json_object_get(json, "totals"), json_of_derived_totals(report));
    json_object_set_new(json_object_get(json, "kernel"), "cost_ns",
                        json_of_number(report_kernel_cost_ns(report),
                                       report->kernel.measured || report->kernel.count));
    if (cpu_has_figures(&report->cpu))
        json_object_update_new(json_object_get(json, "cpu"), json_of_cpu_shares(report));
    ptr_array_for_each(const struct module, module, report->modules)
        json_array_append_new(modules, json_of_item(module_fields, 0, module));
    json_object_update_new(json, json_pack("{so so ss}", "verdict", json_of_verdict(report),
                                           "modules", modules, "sort", sort_names[report->sort]));
    return json;
}

/* Only printable ASCII, and no "</", so the text is safe on a terminal and in a web page. The
 * caller frees it. */
static char *dump(const json_t *value, size_t flags)
{
    char *plain =
        json_dumps(value, flags | JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    GString *text = g_string_new(plain);

    free(plain);
    g_string_replace(text, "\177", "\\u007F", 0);
    g_string_replace(text, "</", "<\\/", 0);
    return g_string_free(text, FALSE);
}

static void put(FILE *out, const json_t *value, size_t flags)
{
    g_autofree char *text = dump(value, flags);
    fputs(text, out);
}

/* Writes a member of the report or of one of its objects, and gives the items of a long list a line
 * each. jansson has no such layout. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tables of fields nest */
static void put_member(FILE *out, const char *key, json_t *value)
{
    const char *separator = "", *name;
    json_t *part;
    size_t i;

    if (json_is_object(value)) {
        fputc('{', out);
        json_object_foreach(value, name, part) {
            fprintf(out, "%s\"%s\":", separator, name);
            put_member(out, name, part);
            separator = ",";
        }
        fputc('}', out);
    } else if (json_is_object(json_array_get(value, 0)) && strcmp(key, "size_classes") != 0 &&
               strcmp(key, "histogram") != 0) {
        json_array_foreach(value, i, part) {
            fputs(i ? ",\n" : "[\n", out);
            put(out, part, JSON_COMPACT);
        }
        fputc(']', out);
    } else if (json_is_real(value)) {
        char digits[G_ASCII_DTOSTR_BUF_SIZE];
        fputs(g_ascii_formatd(digits, sizeof digits, "%.6g", json_real_value(value)), out);
    } else {
        put(out, value, JSON_COMPACT);
    }
}

/* A reader takes a frame's path to mean this module, unless the frame has a build id of its own. */
static const struct module *first_module(const struct report *report, const char *path)
{
    ptr_array_for_each(const struct module, module, report->modules)
        if (module->path == path)
            return module;
    return NULL;
}

/* `texts` keeps the text of each frame. */
static const char *frame_text(GHashTable *texts, const struct report *report, struct frame *frame)
{
    if (!g_hash_table_contains(texts, frame)) {
        json_auto_t *json = json_of_frame(frame);
        if (frame->module && first_module(report, frame->module->path) != frame->module)
            json_object_update_new(json, json_pack("{ss?}", "build_id", frame->module->build_id));
        g_hash_table_insert(texts, frame, dump(json, JSON_COMPACT));
    }
    return g_hash_table_lookup(texts, frame);
}

static void put_stacks(FILE *out, const struct report *report, enum stack_kind kind,
                       GHashTable *texts)
{
    fprintf(out, ",\n  \"%s\": [", stack_lists[kind].member);
    for (guint i = 0; i < report->stacks[kind]->len; i++) {
        const struct stack *stack = report->stacks[kind]->pdata[i];
        json_auto_t *json = json_of_item(stack_fields, 1u << kind, stack);
        fputs(i ? ",\n{" : "\n{", out);
        put(out, json, JSON_COMPACT | JSON_EMBED);
        fputs(",\"frames\":[", out);
        for (guint k = 0; k < stack->frames->len; k++)
            fprintf(out, "%s\n%s", k ? "," : "",
                    frame_text(texts, report, stack->frames->pdata[k]));
        fputs("]}", out);
    }
    fputc(']', out);
}

void json_report_write(FILE *out, const struct report *report)
{
    g_autoptr(GHashTable) texts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    json_auto_t *json = json_of_report(report);
    const char *key;
    json_t *value;

    fprintf(out, "{\n  \"format\": \"%s\",\n  \"version\": %d", JSON_REPORT_FORMAT,
            JSON_REPORT_VERSION);
    json_object_foreach(json, key, value) {
        fprintf(out, ",\n  \"%s\": ", key);
        put_member(out, key, value);
    }
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        put_stacks(out, report, kind, texts);
    fputs("\n}\n", out);
}

static void write_ignoring_options(FILE *out, const struct report *report,
                                   G_GNUC_UNUSED const struct text_options *options)
{
    json_report_write(out, report);
}

const struct format_writer json_writer = {.write = write_ignoring_options};

void json_write(FILE *out, const json_t *value)
{
    put(out, value, JSON_INDENT(2));
    fputc('\n', out);
}
