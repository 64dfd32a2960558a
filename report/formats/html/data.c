/* The flame graph's data. */
#include "report/formats/html/html.h"

#include "report/analysis/analysis.h"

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
    const char *key = intern_printf("%s %s", kind, name);
    json_t *index = g_hash_table_lookup(list->indices, key);
    return index ? index
                 : add_item(list, key,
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

    ptr_array_for_each(const struct stack, holder, report->stacks[STACK_HOLDER])
        saturated_add(&charged_ns, holder->wait_ns);
    if (handoff_ns)
        add_remainder(list, stacks, (struct waits){0, handoff_ns}, "[hand-off]",
                      "No holder caused this. Mostly the lock was free, and its next owner was not "
                      "yet running.");
    if (charged_ns < report->totals.wait_ns)
        add_remainder(list, stacks, (struct waits){0, report->totals.wait_ns - charged_ns},
                      "[holder not recorded]",
                      "The report has no holder for this part of the waiting.");
}

static json_t *list_stacks(struct frame_list *list, const struct report *report,
                           enum stack_kind kind)
{
    const GPtrArray *stacks = report->stacks[kind];
    struct waits unattributed = report_unattributed(report, kind);
    json_t *array = json_array();

    ptr_array_for_each(const struct stack, stack, stacks) {
        json_t *frames = json_array();
        const char *program = report_shown_program(report, stack->program);
        const struct frame *site = stack_first_program_frame(stack, NULL);
        if (program)
            json_array_append(frames, name_index(list, program, "program"));
        if (stack->truncated)
            json_array_append(frames, name_index(list, FRAME_TRUNCATED, "plain"));
        for (unsigned depth = stack->frames->len; depth-- > 0;)
            json_array_append(frames, frame_index(list, stack->frames->pdata[depth]));
        json_array_append(frames, name_index(list, stack->operation, "operation"));
        if (stack->call)
            json_array_append(frames, name_index(list, stack->call, "system-call"));
        json_t *item = add_stack(array, stack_waits(stack), html_own_kind(stack), frames);
        if (site)
            json_object_set(item, "site", frame_index(list, site));
        if (program)
            json_object_set_new(item, "program", json_string(words_escaped(program)));
        if (report_shown_label(report, stack->allocator))
            json_object_set_new(item, "allocator", json_string(words_escaped(stack->allocator)));
        if (stack->returned_bytes)
            json_object_set_new(item, "released", json_integer((json_int_t)stack->returned_bytes));
        if (stack->locks->len)
            json_object_set_new(item, "locks", json_string(document_holder_locks(stack)));
    }
    if (unattributed.count)
        add_remainder(list, array, unattributed, FRAME_NO_STACK,
                      "These were counted, but their stacks were not recorded.");
    if (stack_lists[kind].is_cause && stacks->len)
        add_waiting_without_holder(list, array, report);

    struct waits whole = report_events(report, kind);
    return json_pack("{sI sI so}", "count", (json_int_t)whole.count, "time",
                     (json_int_t)whole.wait_ns, "stacks", array);
}

/* The costliest first. None for a report of one, or an older one whose stacks don't name theirs. */
static json_t *list_program_names(const struct report *report)
{
    g_autoptr(GArray) programs = parts_ranked(report, true);
    json_t *names = json_array();

    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        ptr_array_for_each(const struct stack, stack, report->stacks[kind])
            if (!stack->program)
                return names;
    array_for_each(const struct part, program, programs)
        if (programs->len > 1)
            json_array_append_new(names, json_string(words_escaped(process_name(program->first))));
    return names;
}

static json_t *list_executables(const struct report *report)
{
    json_t *programs = json_array();

    if (report->modules->len)
        json_array_append_new(programs, json_string(module_name(report->modules->pdata[0])));
    array_for_each(const struct process, process, report->processes) {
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

static json_t *list_time_units(void)
{
    json_t *units = json_array();
    for (const struct time_unit *unit = time_units; unit->name; unit++)
        json_array_append_new(
            units, json_pack("[sfff]", unit->name, unit->ns, unit->limit, unit->decimals_below));
    return units;
}

void html_data(FILE *out, const struct document *document)
{
    const struct report *report = document->report;
    g_autoptr(GHashTable) indices =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)json_decref);
    struct frame_list frames = {.items = json_array(), .indices = indices};
    json_t *roles = json_object();
    json_auto_t *data =
        json_pack("{so so ss ss so}", "programs", list_program_names(report), "executables",
                  list_executables(report), "role", stack_lists[document->leading].name, "measure",
                  report->sort == SORT_WAIT ? "time" : "count", "frames", frames.items);

    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        const struct stack_list *list = &stack_lists[kind];
        json_object_set_new(data, list->name, list_stacks(&frames, report, kind));
        json_object_set_new(roles, list->name,
                            json_pack("{ss ss ss sb}", "root", list->page.root, "event",
                                      list->event, "time", list->page.time, "isCause",
                                      list->is_cause));
    }
    json_object_update_new(data, json_pack("{so so}", "units", list_time_units(), "roles", roles));
    json_dump_callback(data, write_script_safe, out, JSON_COMPACT);
}
