/* Turns the stacks of one capture into those of a report. */

#include "report/symbols/internal.h"

struct stack_builder {
    struct modules modules;
    struct tail_calls *tail_calls;
    struct generated_code *generated;
    const char *prefix;
};

static bool has_waits(const struct capture *capture)
{
    for (size_t i = 0; i < capture->tally_count; i++)
        if (capture->tallies[i].sums[SUM_EVENTS])
            return true;
    return false;
}

struct stack_builder *stack_builder_new(struct symbolizer *symbolizer,
                                        const struct capture *capture, uint64_t duration_ns)
{
    struct stack_builder *builder = g_new0(struct stack_builder, 1);
    builder->modules =
        (struct modules){capture, symbolizer, g_new0(struct image *, capture->module_count)};
    builder->prefix = has_waits(capture) ? embedded_allocator_prefix(&builder->modules) : NULL;
    builder->tail_calls = tail_calls_new(&builder->modules, builder->prefix);
    builder->generated = generated_code_new(capture, duration_ns, symbolizer_options(symbolizer));
    return builder;
}

void stack_builder_free(struct stack_builder *builder)
{
    generated_code_free(builder->generated);
    tail_calls_free(builder->tail_calls);
    g_free(builder->modules.images);
    g_free(builder);
}

/* Inlined frames don't count towards the depth. */
static void cut_to_depth(struct stack *stack, uint32_t depth)
{
    guint kept = 0;
    for (; kept < stack->frames->len && depth; kept++)
        depth -= !((const struct frame *)stack->frames->pdata[kept])->inlined;
    stack->truncated |= kept < stack->frames->len;
    g_ptr_array_set_size(stack->frames, (gint)kept);
}

struct stack *stack_builder_build(struct stack_builder *builder, const struct capture_stack *from,
                                  enum operation operation)
{
    struct allocator_entry entry = {.operation = OP_INTERNAL};
    if (from->flags & STACK_INSIDE)
        entry = allocator_find_entry(&builder->modules, from);
    if (operation != OP_NONE)
        entry.operation = operation;

    struct stack *stack = stack_new(STACK_WAITER, operation_label(entry.operation));
    struct callee callee = {.operation = entry.operation,
                            .adjacent = !(from->flags & STACK_INSIDE)};
    for (unsigned i = entry.caller; i < from->depth; i++) {
        if (modules_flags(&builder->modules, from->frames[i]) & MODULE_HEAPJAM) {
            callee = (struct callee){0};
            continue;
        }
        const struct frame *generated = generated_code_frame(builder->generated, from->frames[i]);
        if (generated) {
            g_ptr_array_add(stack->frames, (void *)generated);
            callee = (struct callee){0};
            continue;
        }
        const struct site *site = modules_site(&builder->modules, from->frames[i]);
        guint trimmed = i == entry.caller ? entry.inlined : 0;
        if (!trimmed)
            tail_calls_restore(builder->tail_calls, site, callee, stack->frames);
        for (guint j = trimmed; j < site->frames->len; j++)
            g_ptr_array_add(stack->frames, site->frames->pdata[j]);
        callee = (struct callee){.site = site};
    }
    stack->truncated = from->flags & STACK_TRUNCATED;
    cut_to_depth(stack, builder->modules.capture->process->depth);
    return stack;
}

void stack_builder_add_modules(struct stack_builder *builder, struct report *report)
{
    const struct capture *capture = builder->modules.capture;

    report->allocator.prefix = builder->prefix;
    for (size_t i = 1; i < capture->module_count; i++) {
        const struct module *module = modules_get(&builder->modules, i);
        unsigned flags = capture->modules[i].flags;
        const char *remark = missing_names_remark(builder->modules.images[i]);
        if (module && !(flags & MODULE_HEAPJAM))
            g_ptr_array_insert(report->modules, flags & MODULE_PROGRAM ? 0 : -1, (void *)module);
        report_add_hint(report, remark);
    }
    generated_code_add_remarks(builder->generated, report);
}
