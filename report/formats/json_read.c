/* Reads a JSON report back. Members that can be computed again, such as the verdict, are
 * not read. */
#include "report/formats/formats.h"

#include <math.h>
#include <string.h>

#include "report/analysis/analysis.h"
#include "report/formats/json_input.h"

/* An array in the report that a JSON list goes to. */
struct list {
    const struct field *field;
    void *array;
};

struct reader {
    struct report *report;
    GHashTable *modules;  /* by path */
    GHashTable *frames;   /* by their text */
    const char *program;  /* for the stacks of an older report */
    enum stack_kind kind; /* of the stacks that are being read */
    struct stack *stack;
};

static bool read_object(struct json_input *input, json_t *object, const struct field *fields,
                        unsigned kinds, void *item);

static bool is_given(const json_t *value)
{
    return value && !json_is_null(value);
}

static bool must_be(struct json_input *input, const char *key, const char *wanted)
{
    return json_input_error(input, "\"%s\" must be %s", key, wanted);
}

/* Tools that hold every number as a double write large ones back with an exponent. */
static int64_t whole_number(const json_t *value)
{
    if (json_is_integer(value))
        return json_integer_value(value);
    double real = json_is_real(value) ? json_real_value(value) : -1;
    return real >= 0 && real < (double)INT64_MAX && real == floor(real) ? (int64_t)real : -1;
}

static bool read_variables(struct json_input *input, json_t *object, const char *key,
                           const char **into)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    bool valid = json_is_object(object);
    const char *name;
    json_t *value;

    json_object_foreach(object, name, value) {
        valid = valid && json_is_string(value) && !strpbrk(name, "=\n") &&
                !strchr(json_string_value(value), '\n');
        if (valid)
            g_string_append_printf(lines, "%s=%s\n", name, json_string_value(value));
    }
    *into = intern_string(lines->str);
    return valid || must_be(input, key, "an object of variables, each with one line of text");
}

static bool read_item(struct json_input *input, json_t *value, void *context)
{
    const struct list *list = context;

    if (list->field->type == FIELD_STRINGS) {
        g_ptr_array_add(list->array, (void *)intern_or_empty(json_string_value(value)));
        return json_is_string(value) || json_input_error(input, "a string is expected");
    }
    void *item = array_append_zeroed(list->array);
    fields_init(list->field->fields, item);
    return read_object(input, value, list->field->fields, ~0u, item);
}

static bool read_items(struct json_input *input, json_t *items, const char *key,
                       json_item_reader *read, void *context)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (!read(input, json_array_get(items, i), context))
            return false;
    return json_is_array(items) || !is_given(items) || must_be(input, key, "a list");
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tables of fields nest */
/* A field whose member is absent or null stays as it is. */
static bool read_field(struct json_input *input, json_t *value, const struct field *field,
                       void *item)
{
    void *place = field_place(field, item);

    if (!is_given(value) || field->type == FIELD_SPECIAL)
        return !(field->flags & FIELD_REQUIRED) ||
               json_input_error(input, "\"%s\" is missing", field->name);
    if (field->type == FIELD_STRUCT)
        return read_object(input, value, field->fields, 0, place);
    if (field->type == FIELD_LIST || field->type == FIELD_STRINGS)
        return read_items(input, value, field->name, read_item,
                          &(struct list){field, *(void **)place});
    if (field->type == FIELD_VARIABLES)
        return read_variables(input, value, field->name, place);
    if (field->type == FIELD_STRING) {
        const char *string = intern_string(json_string_value(value));
        if (string)
            *(const char **)place = string;
        return string || (json_is_string(value) && !(field->flags & FIELD_REQUIRED)) ||
               must_be(input, field->name, "a string with something in it");
    }
    if (field->type == FIELD_BOOL) {
        field_set(field, item, json_is_true(value));
        return json_is_boolean(value) || must_be(input, field->name, "true or false");
    }
    int64_t number = whole_number(value), most = field->type == FIELD_U32 ? UINT32_MAX : INT64_MAX;
    field_set(field, item, (uint64_t)number);
    return (number >= 0 && number <= most) ||
           json_input_error(input, "\"%s\" must be a whole number from 0 to %s", field->name,
                            words_count((uint64_t)most).text);
}

static bool read_value(struct json_input *input, json_t *object, const char *key,
                       enum field_type type, void *value)
{
    return read_object(input, object, (const struct field[]){{key, .type = type}, {0}}, 0, value);
}

static bool read_bucket(struct json_input *input, json_t *item, void *context)
{
    struct totals *totals = context;
    uint64_t min_ns = 0, count = 0;

    if (!read_value(input, item, "min_ns", FIELD_U64, &min_ns) ||
        !read_value(input, item, "count", FIELD_U64, &count))
        return false;
    saturated_add(&totals->histogram[histogram_bucket(min_ns)], count);
    return true;
}

static bool read_coverage(struct json_input *input, const json_t *value, enum coverage *coverage)
{
    for (*coverage = COVERAGE_NONE; *coverage <= COVERAGE_FULL; ++*coverage)
        if (g_strcmp0(json_string_value(value), coverage_name(*coverage)) == 0)
            return true;
    return must_be(input, "coverage", "\"full\", \"partial\" or \"none\"");
}

/* Reads what the table of fields can't say. */
static bool complete_object(struct json_input *input, json_t *object, const struct field *fields,
                            void *item)
{
    if (fields == totals_fields)
        return read_items(input, json_object_get(object, "histogram"), "histogram", read_bucket,
                          item);
    if (fields == allocator_fields)
        return read_coverage(input, json_object_get(object, "coverage"),
                             &((struct allocator *)item)->coverage);
    if (fields == kernel_fields) {
        ((struct kernel_totals *)item)->measured =
            !json_is_false(json_object_get(object, "measured"));
    } else if (fields == cpu_fields) {
        ((struct cpu_totals *)item)->supported =
            !json_is_false(json_object_get(object, "supported"));
    } else if (fields == process_totals_fields) {
        ((struct process_totals *)item)->known = true;
    } else if (fields == process_fields) {
        process_set_ending_by_name(item, ((struct process *)item)->ending_name);
        if (!json_object_get(object, "script"))
            process_find_script(item);
    } else if (fields == size_range_fields) {
        struct size_range *range = item;
        range->known = is_given(json_object_get(object, "min"));
        if (!range->known || !is_given(json_object_get(object, "max")))
            range->max = range->known ? SIZE_UNBOUNDED : 0;
    }
    return true;
}

static bool read_object(struct json_input *input, json_t *object, const struct field *fields,
                        unsigned kinds, void *item)
{
    if (!json_is_object(object))
        return json_input_error(input, "an object with \"%s\" is expected", fields->name);
    for (const struct field *field = fields; field->name; field++)
        if (field_applies(field, kinds) &&
            !read_field(input, json_object_get(object, field->name), field, item))
            return false;
    return complete_object(input, object, fields, item);
}
/* NOLINTEND(misc-no-recursion) */

/* The same for the input's own object, which is too large to parse in one piece. */
static bool read_members(struct json_input *input, const struct field *fields, unsigned kinds,
                         void *item)
{
    bool valid = true;

    for (const struct field *field = fields; valid && field->name; field++) {
        json_auto_t *value = NULL;
        if (!field_applies(field, kinds) || field->type == FIELD_SPECIAL)
            continue;
        if (field->type == FIELD_LIST || field->type == FIELD_STRINGS)
            valid = json_input_list(input, field->name, read_item,
                                    &(struct list){field, *(void **)field_place(field, item)});
        else
            valid = json_input_member(input, field->name, &value) &&
                    read_field(input, value, field, item);
    }
    return valid;
}

static const struct module *add_module(struct reader *reader, const char *path,
                                       const char *build_id)
{
    const struct module *module = intern_module(path, build_id);
    g_ptr_array_add(reader->report->modules, (void *)module);
    if (!g_hash_table_contains(reader->modules, path))
        g_hash_table_insert(reader->modules, (void *)path, (void *)module);
    return module;
}

static bool read_module(struct json_input *input, json_t *item, void *reader)
{
    struct module module = {0};
    return read_object(input, item, module_fields, 0, &module) &&
           add_module(reader, module.path, module.build_id);
}

static bool read_frame(struct json_input *input, json_t *item, void *context)
{
    struct reader *reader = context;
    struct frame frame = {0};
    const char *path = NULL, *build_id = NULL;

    if (!read_object(input, item, frame_fields, 0, &frame) ||
        !read_value(input, item, "module", FIELD_STRING, &path) ||
        !read_value(input, item, "build_id", FIELD_STRING, &build_id))
        return false;
    if (!json_object_get(item, "build_id"))
        frame.module = g_hash_table_lookup(reader->modules, path);
    if (path && !frame.module)
        frame.module = add_module(reader, path, build_id);
    g_ptr_array_add(reader->stack->frames, (void *)intern_frame(&frame));
    return true;
}

/* A few thousand distinct frames make up most of a large report, and each is parsed only once. */
static bool read_frame_text(struct json_input *input, const char *text, size_t size, void *context)
{
    struct reader *reader = context;
    GPtrArray *frames = reader->stack->frames;
    g_autoptr(GBytes) key = g_bytes_new_static(text, size);
    void *known = g_hash_table_lookup(reader->frames, key);

    if (known)
        g_ptr_array_add(frames, known);
    else if (json_input_parse(input, read_frame, reader))
        g_hash_table_insert(reader->frames, g_bytes_ref(key), frames->pdata[frames->len - 1]);
    else
        return false;
    return true;
}

/* An older report has one allocator, and no labels. */
static const char *label_or_only(const struct report *report, const char *label)
{
    return label ? label : report->allocator.name;
}

static bool read_stack(struct json_input *outer, const char *text, size_t size, void *context)
{
    struct reader *reader = context;
    struct json_input input = {.name = outer->name, .file = outer->file, .error = outer->error};
    struct stack *stack = reader->stack = stack_new(reader->kind, operation_label(OP_INTERNAL));

    bool valid = json_input_open(&input, text, size) &&
                 read_members(&input, stack_fields, 1u << reader->kind, stack) &&
                 json_input_texts(&input, "frames", read_frame_text, reader);
    stack->allocator = label_or_only(reader->report, stack->allocator);
    stack->program = stack->program ? stack->program : reader->program;
    if (valid)
        report_add_stack(reader->report, stack);
    json_input_close(&input);
    stack_free(stack);
    return valid;
}

static bool read_stacks(struct json_input *input, struct report *report)
{
    g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) frames = bytes_table_new();
    struct reader reader = {.report = report,
                            .modules = modules,
                            .frames = frames,
                            .program = report_only_program(report)};
    bool valid = json_input_list(input, "modules", read_module, &reader);

    for (; valid && reader.kind < STACK_KINDS; reader.kind++)
        valid = json_input_texts(input, stack_lists[reader.kind].member, read_stack, &reader);
    return valid;
}

static bool check_format(struct json_input *input)
{
    json_auto_t *format = NULL, *version = NULL;

    if (!json_input_member(input, "format", &format) ||
        !json_input_member(input, "version", &version))
        return false;
    if (g_strcmp0(json_string_value(format), JSON_REPORT_FORMAT) != 0)
        set_error(input->error, "%s is JSON but not a heapjam report: its \"format\" is not \"%s\"",
                  input->name, JSON_REPORT_FORMAT);
    else if (json_number_value(version) > JSON_REPORT_VERSION)
        set_error(input->error,
                  "%s is a report from a newer heapjam (version %g): upgrade to read it",
                  input->name, json_number_value(version));
    else
        return json_number_value(version) == JSON_REPORT_VERSION ||
               json_input_error(input, "\"version\" must be the number %d", JSON_REPORT_VERSION);
    return false;
}

static bool read_report(struct json_input *input, struct report *report)
{
    json_auto_t *sort = NULL;

    if (!check_format(input) || !read_members(input, report_fields, 0, report) ||
        !json_input_member(input, "sort", &sort))
        return false;
    if (is_given(sort) && !json_is_string(sort))
        return must_be(input, "sort", "a string");
    report->sort =
        g_strcmp0(json_string_value(sort), sort_names[SORT_WAIT]) == 0 ? SORT_WAIT : SORT_COUNT;
    if (!report->processes->len)
        return json_input_error(input, "\"processes\" is missing or empty");
    if (report->timeline->len && !report->interval_ns)
        return must_be(input, "interval_ns", "above 0");
    return read_stacks(input, report);
}

/* NULL if several programs had that pid, after an exec or in different containers. */
static const char *program_with_pid(const struct report *report, uint32_t pid)
{
    const char *name = NULL;

    array_for_each(const struct process, process, report->processes) {
        if (process->pid == pid && name && name != process_name(process))
            return NULL;
        name = process->pid == pid ? process_name(process) : name;
    }
    return name;
}

/* Fills in what an older report lacks. */
static void complete_report(struct report *report)
{
    const char *program = report_only_program(report);

    if (!report->allocators->len) {
        struct allocator *only = array_append_zeroed(report->allocators);
        *only = report->allocator;
        only->count = report->totals.count;
        only->wait_ns = report->totals.wait_ns;
    }
    array_for_each(struct allocator, allocator, report->allocators)
        allocator->label = allocator->label ? allocator->label : allocator->name;
    array_for_each(struct lock, lock, report->locks) {
        lock->allocator = label_or_only(report, lock->allocator);
        lock->program = lock->program ? lock->program : program;
    }
    array_for_each(struct thread_group, group, report->threads)
        group->program = group->program ? group->program : program;
    array_for_each(struct finding, finding, report->findings)
        if (!finding->program)
            finding->program = program ? program : program_with_pid(report, finding->pid);
    if (report_only_process(report) && !report_only_process(report)->totals.known)
        report_describe_process(report);
}

struct report *json_report_read(const char *text, size_t size, const char *name, GError **error)
{
    struct json_input input = {.name = name, .file = text, .error = error};
    struct report *report = report_new();

    if (json_input_open(&input, text, size) && read_report(&input, report)) {
        complete_report(report);
        report_rank(report, report->sort);
    } else {
        g_clear_pointer(&report, report_free);
    }
    json_input_close(&input);
    return report;
}
