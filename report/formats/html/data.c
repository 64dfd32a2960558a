#include "report/formats/html/data.h"

#include <jansson.h>

#include "report/analysis/emphasis.h"
#include "report/display/names.h"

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
    json_t *item = json_pack("{ss ss ss*}", "name", words_escaped(frame->label), "place",
                             words_escaped(frame->place), "module", module_name(frame->module));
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

/* Takes ownership of `frames`. */
static void add_stack(json_t *stacks, struct waits events, uint64_t released_bytes, json_t *frames)
{
    json_t *released = released_bytes ? json_integer((json_int_t)released_bytes) : NULL;
    json_array_append_new(stacks, json_pack("{sI sI so* so}", "count", (json_int_t)events.count,
                                            "time", (json_int_t)events.wait_ns, "released",
                                            released, "frames", frames));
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
        add_stack(array, (struct waits){stack->count, stack->wait_ns}, stack->released_bytes,
                  frames);
    }
    if (unattributed.count)
        add_stack(array, unattributed, 0,
                  json_pack("[O]", name_index(list, FRAME_NO_STACK, "plain")));
    return array;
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
    const struct totals *totals = &report->totals;
    g_autoptr(GHashTable) indices =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    struct frame_list list = {.items = json_array(), .indices = indices};

    json_t *waiters = list_stacks(&list, report, ROLE_WAITER);
    json_t *holders = list_stacks(&list, report, ROLE_HOLDER);
    json_t *kernel = list_stacks(&list, report, ROLE_KERNEL);

    const struct module *program = report->modules->len ? report->modules->pdata[0] : NULL;
    bool complete = report->allocator.coverage == COVERAGE_FULL && !totals->unfinished_count;
    json_t *data = json_pack("{ss? ss ss sb sb so so so so}", "program", module_name(program),
                             "role", report_kernel_leads(report) ? "kernel" : "waiters", "measure",
                             report->sort == SORT_WAIT ? "time" : "count", "complete", complete,
                             "kernel_measured", report->kernel.measured, "frames", list.items,
                             "waiters", waiters, "holders", holders, "kernel", kernel);
    json_dump_callback(data, write_script_safe, out, JSON_COMPACT);
    json_decref(data);
}
