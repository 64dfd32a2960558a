/* Merges a command's input files so that no wait counts twice. */
#include "report/load/load.h"

#include "report/analysis/analysis.h"
#include "report/display/display.h"

enum {
    /* Every file is read before any is merged. Beyond this many stacks, they are read again later
     * instead of being kept. */
    KEPT_STACKS_MAX = 50000,
};

struct file {
    const char *path;
    struct report *report; /* NULL if it was not kept, or is used up */
    GArray *processes;     /* a copy of the report's, whose commands are not to be used */
    bool done;             /* left out, or merged */
};

/* One process of one input. */
struct entry {
    struct file *input;
    const struct process *process;
};

struct inputs {
    struct input_reader *reader;
    struct file *list;
    guint count;
    GHashTable *entries; /* for each pid, an array of struct entry */
};

static GArray *entries_with_pid(const struct inputs *inputs, const struct process *process)
{
    void *key = GUINT_TO_POINTER(process->pid);
    if (!g_hash_table_contains(inputs->entries, key))
        g_hash_table_insert(inputs->entries, key, array_new(struct entry));
    return g_hash_table_lookup(inputs->entries, key);
}

static bool read_all(struct inputs *inputs, char **paths, GError **error)
{
    size_t stacks = 0;

    for (guint i = 0; i < inputs->count; i++) {
        struct file *input = &inputs->list[i];
        input->path = paths[i];
        input->report = input_reader_load(inputs->reader, input->path, error);
        if (!input->report)
            return false;
        input->processes = array_new(struct process);
        g_array_append_vals(input->processes, input->report->processes->data,
                            input->report->processes->len);
        for (guint k = 0; k < input->processes->len; k++) {
            struct entry entry = {input, &g_array_index(input->processes, struct process, k)};
            g_array_append_val(entries_with_pid(inputs, entry.process), entry);
        }
        for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
            stacks += input->report->stacks[kind]->len;
        if (i && stacks > KEPT_STACKS_MAX && strcmp(input->path, "-") != 0 &&
            g_file_test(input->path, G_FILE_TEST_IS_REGULAR))
            g_clear_pointer(&input->report, report_free);
    }
    return true;
}

static bool covers(const struct process *whole, const struct process *part)
{
    /* A killed process's last window may have waits but no length. The one before lacks them. */
    if (process_end_offset_ns(whole) == part->window_offset_ns && whole->ending != part->ending)
        return false;
    return process_is_same(whole, part) && whole->window_offset_ns <= part->window_offset_ns &&
           process_end_offset_ns(whole) >= process_end_offset_ns(part);
}

static bool is_covered_elsewhere(const struct inputs *inputs, const struct file *input,
                                 const struct process *process)
{
    const GArray *entries = entries_with_pid(inputs, process);

    array_for_each(const struct entry, other, entries)
        if (other->input != input && !other->input->done && covers(other->process, process))
            return true;
    return false;
}

/* Returns a remark on them, or NULL if there are none. Of two equal inputs, the first stays. */
static const char *leave_out_repeats(const struct inputs *inputs)
{
    const char *first = NULL;
    guint count = 0;

    for (guint i = inputs->count; i--;) {
        struct file *input = &inputs->list[i];
        bool covered = true;
        for (guint k = 0; covered && k < input->processes->len; k++)
            covered = is_covered_elsewhere(inputs, input,
                                           &g_array_index(input->processes, struct process, k));
        input->done = covered;
        first = covered ? input->path : first;
        count += covered;
    }
    if (count > 1)
        first = intern_printf("%s and %s", first, words_count_of(count - 1, "more file").text);
    return count ? intern_printf("Left out, so that each wait counts once: %s. Another input "
                                 "covers the same time of the same process.",
                                 first)
                 : NULL;
}

static struct report *take_report(const struct inputs *inputs, struct file *input, GError **error)
{
    input->done = true;
    return input->report ? g_steal_pointer(&input->report)
                         : input_reader_load(inputs->reader, input->path, error);
}

static int by_offset(const void *left, const void *right)
{
    uint64_t a = ((const struct entry *)left)->process->window_offset_ns;
    uint64_t b = ((const struct entry *)right)->process->window_offset_ns;
    return ASCENDING(a, b);
}

/* The inputs that are of this input's one process alone, from the earliest. */
static GArray *parts_of_process(const struct inputs *inputs, struct file *input)
{
    struct entry own = {input, &g_array_index(input->processes, struct process, 0)};
    const GArray *entries = entries_with_pid(inputs, own.process);
    GArray *parts = array_new(struct entry);

    g_array_append_val(parts, own);
    for (guint i = 0; input->processes->len == 1 && i < entries->len; i++) {
        struct entry other = g_array_index(entries, struct entry, i);
        if (other.input != input && !other.input->done && other.input->processes->len == 1 &&
            process_is_same(other.process, own.process))
            g_array_append_val(parts, other);
    }
    g_array_sort(parts, by_offset);
    return parts;
}

static struct report *join_parts(const struct inputs *inputs, struct file *input, GError **error)
{
    g_autoptr(GArray) parts = parts_of_process(inputs, input);
    struct report *sum = take_report(inputs, g_array_index(parts, struct entry, 0).input, error);

    for (guint i = 1; sum && i < parts->len; i++) {
        struct file *next = g_array_index(parts, struct entry, i).input;
        struct report *part = take_report(inputs, next, error);
        if (part && !report_only_process(part)) {
            set_error(error, "%s changed while it was read. Try again", next->path);
            g_clear_pointer(&part, report_free);
        }
        if (part)
            report_join(sum, part);
        else
            g_clear_pointer(&sum, report_free);
    }
    if (sum && parts->len > 1)
        report_add_findings(sum);
    return sum;
}

static struct report *merge_rest(const struct inputs *inputs, GError **error)
{
    struct report *all = NULL;

    for (guint i = 0; i < inputs->count; i++) {
        if (inputs->list[i].done)
            continue;
        struct report *one = join_parts(inputs, &inputs->list[i], error);
        if (!one) {
            report_free(all);
            return NULL;
        }
        if (all) {
            report_merge(all, one);
            report_free(one);
        } else {
            all = one;
        }
    }
    return all;
}

struct report *inputs_merge(struct input_reader *reader, char **paths, GError **error)
{
    struct file *list = g_new0(struct file, g_strv_length(paths));
    g_autoptr(GHashTable) entries =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct inputs inputs = {reader, list, g_strv_length(paths), entries};
    struct report *all = NULL;

    if (read_all(&inputs, paths, error)) {
        const char *remark = leave_out_repeats(&inputs);
        all = merge_rest(&inputs, error);
        if (all && remark)
            g_ptr_array_add(all->remarks, (void *)remark);
    }
    for (guint i = 0; i < inputs.count; i++) {
        report_free(list[i].report);
        g_clear_pointer(&list[i].processes, g_array_unref);
    }
    g_free(list);
    return all;
}
