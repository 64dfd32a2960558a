#include "report/symbols/namer.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/symbols/inside.h"
#include "report/symbols/tail_calls.h"

struct namer {
    struct modules modules;
    struct tail_calls *tail_calls;
    const char *prefix;
};

static bool has_waits(const struct capture *capture)
{
    for (size_t i = 0; i < capture->tally_count; i++)
        if (capture->tallies[i].sums[SUM_EVENTS])
            return true;
    return false;
}

struct namer *namer_new(struct symbolizer *symbolizer, const struct capture *capture)
{
    struct namer *namer = g_new0(struct namer, 1);
    namer->modules =
        (struct modules){capture, symbolizer, g_new0(struct image *, capture->module_count)};
    namer->prefix = has_waits(capture) ? allocator_prefix(&namer->modules) : NULL;
    namer->tail_calls = tail_calls_new(&namer->modules, namer->prefix);
    return namer;
}

void namer_free(struct namer *namer)
{
    tail_calls_free(namer->tail_calls);
    g_free(namer->modules.images);
    g_free(namer);
}

/* An inlined frame is free: it is part of the one that follows. */
static void cut_to_depth(struct stack *stack, uint32_t depth)
{
    guint kept = 0;
    for (; kept < stack->frames->len && depth; kept++)
        depth -= !((const struct frame *)stack->frames->pdata[kept])->inlined;
    stack->truncated |= kept < stack->frames->len;
    g_ptr_array_set_size(stack->frames, (gint)kept);
}

struct stack *namer_stack(struct namer *namer, const struct capture_stack *from,
                          enum operation operation)
{
    struct entry entry = {.operation = report_string("internal")};
    if (from->flags & STACK_INSIDE)
        entry = inside_find_entry(&namer->modules, from, namer->prefix);
    if (operation != OP_NONE)
        entry.operation = report_string(operation_name(operation));

    struct stack *stack = stack_new(entry.operation);
    struct callee callee = {.operation = entry.operation,
                            .adjacent = !(from->flags & STACK_INSIDE)};
    for (unsigned i = entry.caller; i < from->depth; i++) {
        if (modules_flags(&namer->modules, from->frames[i]) & MODULE_HEAPJAM) {
            callee = (struct callee){0};
            continue;
        }
        const struct site *site = modules_site(&namer->modules, from->frames[i]);
        guint trimmed = i == entry.caller ? entry.inlined : 0;
        if (!trimmed)
            tail_calls_restore(namer->tail_calls, site, callee, stack->frames);
        for (guint j = trimmed; j < site->frames->len; j++)
            g_ptr_array_add(stack->frames, site->frames->pdata[j]);
        callee = (struct callee){.site = site};
    }
    stack->truncated = from->flags & STACK_TRUNCATED;
    cut_to_depth(stack, namer->modules.capture->process->depth);
    return stack;
}

static const char *remark_on(const struct image *image)
{
    if (!image || !image->module || !image->sites || image->code || image->debug)
        return NULL;
    const char *path = image->module->path;
    if (*path != '/') /* the vDSO of another kernel */
        return NULL;
    if (access(path, R_OK) != 0)
        return report_printf("%s can't be read (%s), so its frames have no names. Make the report "
                             "where the program ran, as JSON.",
                             path, strerror(errno));
    return report_printf("%s has changed since the capture (%s), so its frames have no names. "
                         "Restore it, or trace again.",
                         path,
                         image->module->build_id ? "rebuilt: its build id differs"
                                                 : "it is newer, and has no build id");
}

void namer_describe(struct namer *namer, struct report *report)
{
    const struct capture *capture = namer->modules.capture;

    report->allocator.prefix = namer->prefix;
    for (size_t i = 1; i < capture->module_count; i++) {
        const struct module *module = modules_get(&namer->modules, i);
        unsigned flags = capture->modules[i].flags;
        const char *remark = remark_on(namer->modules.images[i]);
        if (module && !(flags & MODULE_HEAPJAM))
            g_ptr_array_insert(report->modules, flags & MODULE_PROGRAM ? 0 : -1, (void *)module);
        if (remark)
            g_ptr_array_add(report->remarks, (void *)remark);
    }
}
