/* Members that can be computed again, such as the verdict, are not read. */
#include "report/formats/formats.h"

#include <string.h>

#include "report/analysis/analysis.h"
#include "report/formats/json.h"

struct reader {
    struct report *report;
    GHashTable *modules; /* by path */
    GHashTable *frames;  /* by their text */
    enum role role;      /* of the stacks that are being read */
    struct stack *stack;
};

struct table {
    GArray *items;
    const struct field *fields;
};

static bool read_value(struct json_input *input, json_t *object, const char *key,
                       enum field_type type, void *value)
{
    return json_input_fields(input, object, (const struct field[]){{key, 0, type, 0}, {0}}, value);
}

static void *array_grow(GArray *array)
{
    g_array_set_size(array, array->len + 1);
    return array->data + (size_t)(array->len - 1) * g_array_get_element_size(array);
}

static bool read_row(struct json_input *input, json_t *item, void *context)
{
    const struct table *table = context;
    return json_input_fields(input, item, table->fields, array_grow(table->items));
}

static bool read_table(struct json_input *input, const char *key, const struct field *fields,
                       GArray *items)
{
    return json_input_list(input, key, read_row, &(struct table){items, fields});
}

static bool read_string(struct json_input *input, json_t *item, void *strings)
{
    if (!json_is_string(item))
        return json_input_error(input, "a string is expected");
    g_ptr_array_add(strings, (void *)intern_or_empty(json_string_value(item)));
    return true;
}

static bool read_process(struct json_input *input, json_t *item, void *processes)
{
    struct process *process = array_grow(processes);
    process->command = g_ptr_array_new();
    process_set_ending(process, PROCESS_EXITED);
    if (!json_input_fields(input, item, process_fields, process))
        return false;
    process_set_ending_by_name(process, process->ending_name);
    json_t *totals = json_object_get(item, "totals");
    process->totals.known = totals && !json_is_null(totals);
    if (process->totals.known &&
        !json_input_fields(input, totals, process_totals_fields, &process->totals))
        return false;
    return json_input_items(input, item, "command", read_string, process->command);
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

static bool read_module(struct json_input *input, json_t *item, void *context)
{
    struct reader *reader = context;
    struct module fields = {0};
    if (!json_input_fields(input, item, module_fields, &fields))
        return false;

    add_module(reader, fields.path, fields.build_id);
    return true;
}

static bool read_size_range(struct json_input *input, json_t *item, void *ranges)
{
    struct size_range *range = array_grow(ranges);

    range->max = SIZE_UNBOUNDED;
    if (!json_input_fields(input, item, size_range_fields, range) ||
        !read_value(input, item, "min", FIELD_U64, &range->min) ||
        !read_value(input, item, "max", FIELD_U64, &range->max))
        return false;
    range->known = json_is_number(json_object_get(item, "min"));
    range->max = range->known ? range->max : 0;
    return true;
}

static bool read_held_lock(struct json_input *input, json_t *item, void *locks)
{
    return json_input_fields(input, item, held_lock_fields, array_grow(locks));
}

static bool read_frame(struct json_input *input, json_t *item, void *context)
{
    struct reader *reader = context;
    struct frame frame = {0};
    const char *path = NULL, *build_id = NULL;

    if (!json_input_fields(input, item, frame_fields, &frame) ||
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
    struct stack *stack = reader->stack = stack_new(operation_label(OP_INTERNAL));
    const struct field *fields = reader->role == ROLE_WAITER   ? waiter_fields
                                 : reader->role == ROLE_HOLDER ? holder_fields
                                                               : kernel_stack_fields;

    bool valid = json_input_open(&input, text, size) &&
                 json_input_member_fields(&input, fields, stack) &&
                 json_input_list(&input, "size_classes", read_size_range, stack->size_classes) &&
                 json_input_list(&input, "locks", read_held_lock, stack->locks) &&
                 json_input_texts(&input, "frames", read_frame_text, reader);
    stack->allocator = label_or_only(reader->report, stack->allocator);
    if (valid)
        report_add_stack(reader->report, reader->role, stack);
    json_input_close(&input);
    stack_free(stack);
    return valid;
}

static bool read_stacks(struct json_input *input, struct reader *reader, const char *key,
                        enum role role)
{
    reader->role = role;
    return json_input_texts(input, key, read_stack, reader);
}

static bool read_bucket(struct json_input *input, json_t *item, void *context)
{
    struct report *report = context;
    uint64_t min_ns = 0, count = 0;

    if (!read_value(input, item, "min_ns", FIELD_U64, &min_ns) ||
        !read_value(input, item, "count", FIELD_U64, &count))
        return false;
    saturated_add(&report->histogram[histogram_bucket(min_ns)], count);
    return true;
}

static bool read_totals(struct json_input *input, json_t *value, struct report *report)
{
    return json_input_fields(input, value, totals_fields, &report->totals) &&
           json_input_items(input, value, "histogram", read_bucket, report);
}

static bool read_allocator(struct json_input *input, json_t *value, struct allocator *allocator)
{
    const char *coverage = json_string_value(json_object_get(value, "coverage"));

    if (!json_input_fields(input, value, allocator_fields, allocator))
        return false;
    for (unsigned level = COVERAGE_NONE; level <= COVERAGE_FULL; level++) {
        allocator->coverage = level;
        if (g_strcmp0(coverage, coverage_name(level)) == 0)
            return true;
    }
    return json_input_error(input, "\"coverage\" must be \"full\", \"partial\" or \"none\"");
}

static bool read_main_allocator(struct json_input *input, json_t *value, struct report *report)
{
    return read_allocator(input, value, &report->allocator);
}

static bool read_listed_allocator(struct json_input *input, json_t *item, void *allocators)
{
    struct allocator *allocator = array_grow(allocators);

    if (!read_allocator(input, item, allocator) ||
        !json_input_fields(input, item, listed_allocator_fields, allocator))
        return false;
    allocator->label = allocator->label ? allocator->label : allocator->name;
    return true;
}

static bool read_allocators(struct json_input *input, struct report *report)
{
    struct allocator only = report->allocator;

    if (!json_input_list(input, "allocators", read_listed_allocator, report->allocators))
        return false;
    only.label = only.name;
    only.count = report->totals.count;
    only.wait_ns = report->totals.wait_ns;
    if (!report->allocators->len)
        g_array_append_val(report->allocators, only);
    for (guint i = 0; i < report->locks->len; i++) {
        struct lock *lock = &g_array_index(report->locks, struct lock, i);
        lock->allocator = label_or_only(report, lock->allocator);
    }
    return true;
}

static bool read_kernel(struct json_input *input, json_t *value, struct report *report)
{
    report->kernel.measured = true; /* unless it says otherwise */
    return json_input_fields(input, value, kernel_fields, &report->kernel) &&
           json_input_items(input, value, "calls", read_row,
                            &(struct table){report->kernel_calls, kernel_calls_fields});
}

static bool read_timeline(struct json_input *input, json_t *value, struct report *report)
{
    if (!read_value(input, value, "interval_ns", FIELD_U64, &report->interval_ns) ||
        !json_input_items(input, value, "intervals", read_row,
                          &(struct table){report->timeline, interval_fields}))
        return false;
    return !report->timeline->len || report->interval_ns ||
           json_input_error(input, "\"interval_ns\" must be above 0");
}

static bool read_sort(struct json_input *input, json_t *value, struct report *report)
{
    report->sort =
        g_strcmp0(json_string_value(value), sort_names[SORT_WAIT]) == 0 ? SORT_WAIT : SORT_COUNT;
    return json_is_string(value) || json_input_error(input, "\"sort\" must be a string");
}

static const struct {
    const char *key;
    bool (*read)(struct json_input *input, json_t *value, struct report *report);
    bool required;
} members[] = {
    {"totals", read_totals, true},  {"allocator", read_main_allocator, true},
    {"kernel", read_kernel, false}, {"timeline", read_timeline, false},
    {"sort", read_sort, false},
};

static bool read_members(struct json_input *input, struct report *report)
{
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++) {
        json_auto_t *value = NULL;
        if (!json_input_member(input, members[i].key, &value))
            return false;
        bool present = value && !json_is_null(value);
        if (!present && members[i].required)
            return json_input_error(input, "\"%s\" is missing", members[i].key);
        if (present && !members[i].read(input, value, report))
            return false;
    }
    return json_input_member_fields(input, report_fields, report);
}

static bool check_format(struct json_input *input)
{
    json_auto_t *format = NULL, *version = NULL;

    if (!json_input_member(input, "format", &format) ||
        !json_input_member(input, "version", &version))
        return false;
    if (g_strcmp0(json_string_value(format), JSON_REPORT_FORMAT) != 0)
        g_set_error(input->error, REPORT_ERROR, 0,
                    "%s is JSON but not a heapjam report: its \"format\" is not \"%s\"",
                    input->name, JSON_REPORT_FORMAT);
    else if (json_number_value(version) > JSON_REPORT_VERSION)
        g_set_error(input->error, REPORT_ERROR, 0,
                    "%s is a report from a newer heapjam (version %g): upgrade to read it",
                    input->name, json_number_value(version));
    else
        return json_number_value(version) == JSON_REPORT_VERSION ||
               json_input_error(input, "\"version\" must be the number %d", JSON_REPORT_VERSION);
    return false;
}

static bool read_lists(struct json_input *input, struct report *report)
{
    g_autoptr(GHashTable) modules = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) frames = bytes_table_new();
    struct reader reader = {.report = report, .modules = modules, .frames = frames};

    return json_input_list(input, "processes", read_process, report->processes) &&
           (report->processes->len ||
            json_input_error(input, "\"processes\" is missing or empty")) &&
           json_input_list(input, "modules", read_module, &reader) &&
           json_input_list(input, "remarks", read_string, report->remarks) &&
           json_input_list(input, "size_classes", read_size_range, report->size_classes) &&
           read_table(input, "missing_processes", missing_process_fields, report->missing) &&
           read_table(input, "locks", lock_fields, report->locks) &&
           read_table(input, "threads", thread_group_fields, report->threads) &&
           read_table(input, "findings", finding_fields, report->findings) &&
           read_allocators(input, report) && read_stacks(input, &reader, "stacks", ROLE_WAITER) &&
           read_stacks(input, &reader, "holders", ROLE_HOLDER) &&
           read_stacks(input, &reader, "kernel_stacks", ROLE_KERNEL);
}

static void complete(struct report *report)
{
    /* An older report lacks each process's totals, but those of an only process are the report's.
     */
    if (report->processes->len == 1 &&
        !g_array_index(report->processes, struct process, 0).totals.known)
        report_describe_process(report);
    report_rank(report, report->sort);
}

struct report *json_report_read(const char *text, size_t size, const char *name, GError **error)
{
    struct json_input input = {.name = name, .file = text, .error = error};
    struct report *report = report_new();

    if (json_input_open(&input, text, size) && check_format(&input) &&
        read_members(&input, report) && read_lists(&input, report))
        complete(report);
    else
        g_clear_pointer(&report, report_free);
    json_input_close(&input);
    return report;
}
