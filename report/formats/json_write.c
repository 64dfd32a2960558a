/* Streams the JSON, with a line for each item and frame and no space within one. A jansson tree of
 * 10,000 deep stacks would take half a gigabyte, so jansson only quotes the strings, and each
 * distinct frame is formatted once. */
#include "report/formats/formats.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "report/analysis/analysis.h"
#include "report/formats/json.h"

struct writer {
    FILE *out;
    const struct report *report;
    GString *text;           /* not yet written */
    GHashTable *frame_texts; /* struct frame to its JSON */
};

/* Writes only printable ASCII and escapes "</", so the output is safe on a terminal and in a web
 * page. */
static void put_json(GString *text, const json_t *value)
{
    char *dump = json_dumps(value, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_INDENT(2) |
                                       JSON_REAL_PRECISION(6));

    for (const char *at = dump ? dump : "null"; *at; at++) {
        if (*at == '\177')
            g_string_append(text, "\\u007F");
        else if (*at == '/' && at[-1] == '<')
            g_string_append(text, "\\/");
        else
            g_string_append_c(text, *at);
    }
    free(dump);
}

static void put_string(GString *text, const char *string)
{
    json_auto_t *value = json_string(string);
    put_json(text, value);
}

static void put_number(GString *text, uint64_t number, bool known)
{
    if (known)
        g_string_append_printf(text, "%" PRIu64, number);
    else
        g_string_append(text, "null");
}

static void put_real(GString *text, double real)
{
    char digits[G_ASCII_DTOSTR_BUF_SIZE];
    g_string_append(text, g_ascii_formatd(digits, sizeof digits, "%.6g", real));
}

/* Writes a member's key, after a comma unless it is the object's first. */
static GString *put_key(GString *text, const char *key)
{
    bool first = text->len && text->str[text->len - 1] == '{';
    g_string_append_printf(text, "%s\"%s\":", first ? "" : ",", key);
    return text;
}

static void put_variables(GString *text, const char *lines)
{
    if (!lines) {
        g_string_append(text, "null");
        return;
    }
    g_auto(GStrv) list = g_strsplit(lines, "\n", -1);
    const char *separator = "";

    g_string_append_c(text, '{');
    for (char **line = list; *line; line++) {
        char *value = strchr(*line, '=');
        if (!value)
            continue;
        *value++ = 0;
        put_string(g_string_append(text, separator), *line);
        put_string(g_string_append(text, ":"), value);
        separator = ",";
    }
    g_string_append_c(text, '}');
}

static void put_value(GString *text, const struct field *field, const void *item)
{
    const void *value = (const char *)item + field->offset;

    if (field->type == FIELD_STRING) {
        put_string(text, *(const char *const *)value);
    } else if (field->type == FIELD_VARIABLES) {
        put_variables(text, *(const char *const *)value);
    } else if (field->type == FIELD_BOOL) {
        g_string_append(text, *(const bool *)value ? "true" : "false");
    } else {
        uint64_t number =
            field->type == FIELD_U32 ? *(const uint32_t *)value : *(const uint64_t *)value;
        put_number(text, number, number || !(field->flags & FIELD_ZERO_IS_NULL));
    }
}

static void put_fields(GString *text, const struct field *fields, const void *item)
{
    for (const struct field *field = fields; field->key; field++)
        put_value(put_key(text, field->key), field, item);
}

static void put_strings(GString *text, const GPtrArray *strings)
{
    g_string_append_c(text, '[');
    for (guint i = 0; i < strings->len; i++)
        put_string(g_string_append(text, i ? "," : ""), strings->pdata[i]);
    g_string_append_c(text, ']');
}

static void flush(struct writer *writer)
{
    fwrite(writer->text->str, 1, writer->text->len, writer->out);
    g_string_truncate(writer->text, 0);
}

/* Starts a member of the report itself. */
static GString *put_section(struct writer *writer, const char *key)
{
    flush(writer);
    g_string_append_printf(writer->text, ",\n  \"%s\": ", key);
    return writer->text;
}

/* Opens item `index` of a list of objects, and closes the one before. */
static GString *put_item(struct writer *writer, guint index)
{
    flush(writer);
    return g_string_append(writer->text, index ? "},\n{" : "[\n{");
}

static void end_list(struct writer *writer, guint count)
{
    g_string_append(writer->text, count ? "}]" : "[]");
}

static void put_table(struct writer *writer, const struct field *fields, GArray *items)
{
    size_t item_bytes = g_array_get_element_size(items);
    for (guint i = 0; i < items->len; i++)
        put_fields(put_item(writer, i), fields, items->data + i * item_bytes);
    end_list(writer, items->len);
}

static void put_size_classes(GString *text, const GArray *ranges)
{
    g_string_append_c(text, '[');
    for (guint i = 0; i < ranges->len; i++) {
        const struct size_range *range = &g_array_index(ranges, struct size_range, i);
        g_string_append(text, i ? ",{" : "{");
        put_number(put_key(text, "min"), range->min, range->known);
        put_number(put_key(text, "max"), range->max, range->known);
        put_fields(text, size_range_fields, range);
        g_string_append_c(text, '}');
    }
    g_string_append_c(text, ']');
}

/* A reader takes a frame's path to mean this module, unless the frame has a build id of its own. */
static const struct module *first_module(const struct report *report, const char *path)
{
    for (guint i = 0; i < report->modules->len; i++)
        if (((const struct module *)report->modules->pdata[i])->path == path)
            return report->modules->pdata[i];
    return NULL;
}

static void put_frame_fields(GString *text, const struct frame *frame)
{
    put_fields(text, frame_fields, frame);
    put_string(put_key(text, "module"), frame->module ? frame->module->path : NULL);
}

static const char *frame_text(struct writer *writer, const struct frame *frame)
{
    char *known = g_hash_table_lookup(writer->frame_texts, frame);
    if (known)
        return known;

    GString *text = g_string_new("\n{");
    put_frame_fields(text, frame);
    if (frame->module && first_module(writer->report, frame->module->path) != frame->module)
        put_string(put_key(text, "build_id"), frame->module->build_id);
    known = g_string_free(g_string_append_c(text, '}'), FALSE);
    g_hash_table_insert(writer->frame_texts, (void *)frame, known);
    return known;
}

static void put_held_locks(GString *text, const GArray *locks)
{
    g_string_append_c(text, '[');
    for (guint i = 0; i < locks->len; i++) {
        put_fields(g_string_append(text, i ? ",{" : "{"), held_lock_fields,
                   &g_array_index(locks, struct held_lock, i));
        g_string_append_c(text, '}');
    }
    g_string_append_c(text, ']');
}

static void put_stacks(struct writer *writer, const struct field *fields, const GPtrArray *stacks)
{
    for (guint i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        GString *text = put_item(writer, i);
        put_fields(text, fields, stack);
        if (fields == holder_fields)
            put_held_locks(put_key(text, "locks"), stack->locks);
        put_size_classes(put_key(text, "size_classes"), stack->size_classes);
        g_string_append_c(put_key(text, "frames"), '[');
        for (guint j = 0; j < stack->frames->len; j++)
            g_string_append(g_string_append(text, j ? "," : ""),
                            frame_text(writer, stack->frames->pdata[j]));
        g_string_append_c(text, ']');
    }
    end_list(writer, stacks->len);
}

static void put_process_totals(GString *text, const struct process_totals *totals)
{
    if (!totals->known) {
        g_string_append(text, "null");
        return;
    }
    put_fields(g_string_append_c(text, '{'), process_totals_fields, totals);
    g_string_append_c(text, '}');
}

static void put_processes(struct writer *writer, const GArray *processes)
{
    for (guint i = 0; i < processes->len; i++) {
        const struct process *process = &g_array_index(processes, struct process, i);
        put_fields(put_item(writer, i), process_fields, process);
        put_strings(put_key(writer->text, "command"), process->command);
        put_process_totals(put_key(writer->text, "totals"), &process->totals);
    }
    end_list(writer, processes->len);
}

static void put_modules(struct writer *writer, const GPtrArray *modules)
{
    for (guint i = 0; i < modules->len; i++)
        put_fields(put_item(writer, i), module_fields, modules->pdata[i]);
    end_list(writer, modules->len);
}

static void put_allocator(GString *text, const struct allocator *allocator)
{
    put_fields(text, allocator_fields, allocator);
    put_string(put_key(text, "coverage"), coverage_name(allocator->coverage));
}

static void put_allocators(struct writer *writer, const struct report *report)
{
    put_allocator(g_string_append_c(put_section(writer, "allocator"), '{'), &report->allocator);
    g_string_append_c(writer->text, '}');
    put_section(writer, "allocators");
    for (guint i = 0; i < report->allocators->len; i++) {
        const struct allocator *allocator = &g_array_index(report->allocators, struct allocator, i);
        put_allocator(put_item(writer, i), allocator);
        put_fields(writer->text, listed_allocator_fields, allocator);
    }
    end_list(writer, report->allocators->len);
}

static void put_kernel(struct writer *writer, const struct report *report)
{
    put_fields(g_string_append_c(writer->text, '{'), kernel_fields, &report->kernel);
    put_number(put_key(writer->text, "cost_ns"), report_kernel_cost_ns(report),
               report->kernel.measured || report->kernel.count);
    put_key(writer->text, "calls");
    put_table(writer, kernel_calls_fields, report->kernel_calls);
    g_string_append_c(writer->text, '}');
}

static void put_totals(GString *text, const struct report *report)
{
    bool measured = report_percentile_ns(report, 1) != 0, first = true;

    put_fields(g_string_append_c(text, '{'), totals_fields, &report->totals);
    put_real(put_key(text, "threads_lost"), report_threads_lost(report));
    put_real(put_key(text, "busy_cpus"), report_busy_cpus(report));
    put_number(put_key(text, "median_wait_ns"), report_percentile_ns(report, 0.5), measured);
    put_number(put_key(text, "p99_wait_ns"), report_percentile_ns(report, 0.99), measured);
    g_string_append_c(put_key(text, "histogram"), '[');
    for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (!report->histogram[i])
            continue;
        g_string_append(text, first ? "{" : ",{");
        put_number(put_key(text, "min_ns"), histogram_start_ns(i), true);
        put_number(put_key(text, "max_ns"), histogram_start_ns(i + 1) - 1,
                   i + 1 < HISTOGRAM_BUCKETS);
        put_number(put_key(text, "count"), report->histogram[i], true);
        g_string_append_c(text, '}');
        first = false;
    }
    g_string_append(text, "]}");
}

static void put_window(GString *text, const struct report *report)
{
    if (!report_is_window(report)) {
        g_string_append(text, "null");
        return;
    }
    g_string_append_c(text, '{');
    put_number(put_key(text, "start_realtime_ns"), report_start_ns(report), true);
    put_number(put_key(text, "end_realtime_ns"), report_end_ns(report), true);
    g_string_append_c(text, '}');
}

static void put_worst_phase(GString *text, const struct report *report)
{
    struct phase phase = report_worst_phase(report);

    if (!phase.duration_ns) {
        g_string_append(text, "null");
        return;
    }
    g_string_append_c(text, '{');
    put_number(put_key(text, "start_ns"), phase.start_ns, true);
    put_number(put_key(text, "duration_ns"), phase.duration_ns, true);
    put_real(put_key(text, "threads_lost"), phase.threads_lost);
    put_string(put_key(text, "severity"),
               severity_name(report_severity_of_loss(report, phase.threads_lost)));
    g_string_append_c(text, '}');
}

static void put_verdict(GString *text, const struct report *report)
{
    const char *headlines = report_headline(report);

    if (report_kernel_matters(report) && report->kernel.count)
        headlines = intern_printf("%s %s", headlines, report_kernel_headline(report));
    g_string_append_c(text, '{');
    put_string(put_key(text, "severity"), severity_name(report_severity(report)));
    put_string(put_key(text, "lock_severity"), severity_name(report_lock_severity(report)));
    put_worst_phase(put_key(text, "worst_phase"), report);
    put_string(put_key(text, "text"), intern_printf("%s %s", headlines, report_verdict(report)));
    g_string_append_c(text, '}');
}

static void put_timeline(struct writer *writer, const struct report *report)
{
    g_string_append_c(writer->text, '{');
    put_number(put_key(writer->text, "interval_ns"), report->interval_ns, true);
    put_key(writer->text, "intervals");
    put_table(writer, interval_fields, report->timeline);
    g_string_append_c(writer->text, '}');
}

static void put_report(struct writer *writer, const struct report *report)
{
    g_string_append(writer->text, "{\n  \"format\": \"" JSON_REPORT_FORMAT "\"");
    put_number(put_section(writer, "version"), JSON_REPORT_VERSION, true);
    put_section(writer, "processes");
    put_processes(writer, report->processes);
    put_window(put_section(writer, "window"), report);
    put_section(writer, "missing_processes");
    put_table(writer, missing_process_fields, report->missing);
    put_allocators(writer, report);
    put_verdict(put_section(writer, "verdict"), report);
    put_strings(put_section(writer, "remarks"), report->remarks);
    put_section(writer, "findings");
    put_table(writer, finding_fields, report->findings);
    for (const struct field *field = report_fields; field->key; field++)
        put_value(put_section(writer, field->key), field, report);
    put_totals(put_section(writer, "totals"), report);
    put_section(writer, "kernel");
    put_kernel(writer, report);
    put_size_classes(put_section(writer, "size_classes"), report->size_classes);
    put_section(writer, "locks");
    put_table(writer, lock_fields, report->locks);
    put_section(writer, "threads");
    put_table(writer, thread_group_fields, report->threads);
    put_section(writer, "timeline");
    put_timeline(writer, report);
    put_section(writer, "modules");
    put_modules(writer, report->modules);
    put_string(put_section(writer, "sort"), sort_names[report->sort]);
    put_section(writer, "stacks");
    put_stacks(writer, waiter_fields, report->stacks);
    put_section(writer, "holders");
    put_stacks(writer, holder_fields, report->holders);
    put_section(writer, "kernel_stacks");
    put_stacks(writer, kernel_stack_fields, report->kernel_stacks);
    g_string_append(writer->text, "\n}\n");
}

void json_report_write(FILE *out, const struct report *report)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GHashTable) frame_texts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct writer writer = {out, report, text, frame_texts};

    put_report(&writer, report);
    flush(&writer);
}

static void write_ignoring_options(FILE *out, const struct report *report,
                                   G_GNUC_UNUSED const struct text_options *options)
{
    json_report_write(out, report);
}

const struct format_writer json_writer = {.write = write_ignoring_options};

json_t *json_of_frames(const GPtrArray *frames)
{
    json_t *list = json_array();
    for (guint i = 0; i < frames->len; i++) {
        g_autoptr(GString) text = g_string_new("{");
        put_frame_fields(text, frames->pdata[i]);
        json_array_append_new(list, json_loads(g_string_append_c(text, '}')->str, 0, NULL));
    }
    return list;
}

void json_write(FILE *out, const json_t *value)
{
    g_autoptr(GString) text = g_string_new(NULL);
    put_json(text, value);
    fprintf(out, "%s\n", text->str);
}
