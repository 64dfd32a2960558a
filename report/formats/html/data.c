#include "report/formats/html/data.h"

#include <jansson.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"
#include "report/model/model.h"

struct frame_list {
    json_t *items;
    GHashTable *indices; /* by the interned frame or name that an item stands for */
};

static const char *module_name(const struct module *module)
{
    return module ? words_escaped(path_basename(module->path)) : NULL;
}

static json_t *add_item(struct frame_list *list, const void *key, json_t *item)
{
    json_t *index = json_integer((json_int_t)json_array_size(list->items));
    json_array_append_new(list->items, item);
    g_hash_table_insert(list->indices, (void *)key, index);
    return index;
}

/* Both return a borrowed reference. */
static json_t *frame_index(struct frame_list *list, const struct frame *frame)
{
    json_t *index = g_hash_table_lookup(list->indices, frame);
    if (index)
        return index;
    json_t *item =
        json_pack("{ss ss si ss ss*}", "name", words_escaped(frame->label), "short",
                  words_escaped(short_name(frame->label)), "level", (int)frame_kind(frame), "place",
                  words_escaped(frame->place), "module", module_name(frame->module));
    if (frame->file)
        json_object_set_new(
            item, "file",
            json_string(words_escaped(frame->line ? intern_printf("%s:%u", frame->file, frame->line)
                                                  : frame->file)));
    if (frame->inlined)
        json_object_set_new(item, "inlined", json_true());
    if (frame->tail_call)
        json_object_set_new(item, "tail_call", json_true());
    return add_item(list, frame, item);
}

static json_t *name_index(struct frame_list *list, const char *name, const char *kind)
{
    json_t *index = g_hash_table_lookup(list->indices, name);
    return index ? index
                 : add_item(list, name,
                            json_pack("{ss ss}", "name", words_escaped(name), "kind", kind));
}

/* Takes ownership of `frames`, and returns a borrowed reference. */
static json_t *add_stack(json_t *stacks, struct waits events, enum frame_kind own, json_t *frames)
{
    json_t *item = json_pack("{sI sI si so}", "count", (json_int_t)events.count, "time",
                             (json_int_t)events.wait_ns, "own", (int)own, "frames", frames);
    json_array_append_new(stacks, item);
    return item;
}

/* A stack of one frame, for a part of the total that has no stack. */
static void add_remainder(struct frame_list *list, json_t *stacks, struct waits events,
                          const char *name, const char *about)
{
    json_t *index = name_index(list, name, "plain");
    json_object_set_new(json_array_get(list->items, (size_t)json_integer_value(index)), "about",
                        json_string(about));
    add_stack(stacks, events, FRAME_LIBRARY, json_pack("[O]", index));
}

/* With these, the holders' graph is as wide as all the waiting. */
static void add_waiting_without_holder(struct frame_list *list, json_t *stacks,
                                       const struct report *report)
{
    uint64_t handoff_ns = report->totals.handoff_ns, charged_ns = handoff_ns;

    for (guint i = 0; i < report->holders->len; i++)
        saturated_add(&charged_ns, ((const struct stack *)report->holders->pdata[i])->wait_ns);
    if (handoff_ns)
        add_remainder(list, stacks, (struct waits){0, handoff_ns}, "[hand-off]",
                      "No holder caused this. Mostly the lock was free, and its next owner was not "
                      "yet running.");
    if (charged_ns < report->totals.wait_ns)
        add_remainder(list, stacks, (struct waits){0, report->totals.wait_ns - charged_ns},
                      "[holder not recorded]",
                      "The report has no holder for this part of the waiting.");
}

static json_t *list_stacks(struct frame_list *list, const struct report *report, enum role role)
{
    const GPtrArray *stacks = report_stacks(report, role);
    struct waits unattributed = report_unattributed(report, role);
    json_t *array = json_array();

    for (unsigned i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        json_t *frames = json_array();
        if (stack->truncated)
            json_array_append(frames, name_index(list, FRAME_TRUNCATED, "plain"));
        for (unsigned depth = stack->frames->len; depth-- > 0;)
            json_array_append(frames, frame_index(list, stack->frames->pdata[depth]));
        json_array_append(frames, name_index(list, stack->operation, "operation"));
        if (stack->call)
            json_array_append(frames, name_index(list, stack->call, "system-call"));
        json_t *item = add_stack(array, (struct waits){stack->count, stack->wait_ns},
                                 html_own_kind(stack), frames);
        if (stack->released_bytes)
            json_object_set_new(item, "released", json_integer((json_int_t)stack->released_bytes));
        if (stack->locks->len)
            json_object_set_new(item, "locks", json_string(text_of_holder_locks(stack)));
    }
    if (unattributed.count)
        add_remainder(list, array, unattributed, FRAME_NO_STACK,
                      "These were counted, but their stacks were not recorded.");
    if (role == ROLE_HOLDER && stacks->len)
        add_waiting_without_holder(list, array, report);

    struct waits whole = report_events(report, role);
    return json_pack("{sI sI so}", "count", (json_int_t)whole.count, "time",
                     (json_int_t)whole.wait_ns, "stacks", array);
}

static json_t *list_programs(const struct report *report)
{
    json_t *programs = json_array();

    if (report->modules->len)
        json_array_append_new(programs, json_string(module_name(report->modules->pdata[0])));
    for (guint i = 0; i < report->processes->len; i++) {
        const struct process *process = &g_array_index(report->processes, struct process, i);
        const char *name =
            process->executable ? path_basename(process->executable) : process_name(process);
        json_array_append_new(programs, json_string(words_escaped(name)));
    }
    return programs;
}

enum frame_kind html_own_kind(const struct stack *stack)
{
    const struct frame *own = stack_first_program_frame(stack, NULL);
    return own ? frame_kind(own) : FRAME_LIBRARY;
}

const char *html_role_name(enum role role)
{
    return role == ROLE_WAITER ? "waiters" : role == ROLE_HOLDER ? "holders" : "kernel";
}

/* Escapes '<', so that the JSON can't end its script element. It only occurs inside strings. */
static int write_script_safe(const char *text, size_t size, void *out)
{
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '<')
            fputs("\\u003c", out);
        else
            putc_unlocked(text[i], out);
    }
    return 0;
}

void html_data(FILE *out, const struct report *report)
{
    g_autoptr(GHashTable) indices =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    struct frame_list list = {.items = json_array(), .indices = indices};

    json_t *waiters = list_stacks(&list, report, ROLE_WAITER);
    json_t *holders = list_stacks(&list, report, ROLE_HOLDER);
    json_t *kernel = list_stacks(&list, report, ROLE_KERNEL);

    json_t *data =
        json_pack("{so ss ss so so so so}", "programs", list_programs(report), "role",
                  html_role_name(report_kernel_leads(report) ? ROLE_KERNEL : ROLE_WAITER),
                  "measure", report->sort == SORT_WAIT ? "time" : "count", "frames", list.items,
                  "waiters", waiters, "holders", holders, "kernel", kernel);
    json_dump_callback(data, write_script_safe, out, JSON_COMPACT);
    json_decref(data);
}
