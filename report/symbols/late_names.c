/* Adds names and lines to a report that was read from JSON, from files that its writer lacked. */

#include <string.h>

#include "report/display/display.h"
#include "report/symbols/internal.h"

struct naming {
    struct report *report;
    struct symbolizer *symbolizer;
    GHashTable *images;     /* by module; those that were needed */
    GHashTable *call_sites; /* each text of words_call_site() to its new one; NULL if to several */
    bool withheld_lines;
};

static struct image *image_of(struct naming *naming, const struct module *module)
{
    struct image *image = g_hash_table_lookup(naming->images, module);
    if (!image) {
        image = symbolizer_image(naming->symbolizer, module, NULL);
        if (module == naming->report->modules->pdata[0])
            image->flags |= MODULE_PROGRAM;
        g_hash_table_insert(naming->images, (void *)module, image);
    }
    return image;
}

/* The frames to put in this one's place, or NULL if nothing more is known of it. */
static const GPtrArray *better_frames(struct naming *naming, const struct frame *frame)
{
    if (frame->file || frame->inlined || frame->tail_call || !frame->module ||
        !frame->module->build_id)
        return NULL;

    const GPtrArray *frames = image_site(image_of(naming, frame->module), frame->offset)->frames;
    const struct frame *outermost = frames->pdata[frames->len - 1];
    if (!outermost->function || (frame->function && !outermost->file))
        return NULL;
    /* A merge has added up all the calls in a function without lines, under the first
     * one's offset. */
    if (frame->function && naming->report->processes->len > 1) {
        naming->withheld_lines = true;
        return NULL;
    }
    return frames;
}

static void name_stack(struct naming *naming, struct stack *stack)
{
    const char *old_site = words_call_site(stack);
    g_autoptr(GPtrArray) old = g_steal_pointer(&stack->frames);
    const struct frame *inner = NULL;

    stack->frames = g_ptr_array_new();
    for (guint i = 0; i < old->len; inner = old->pdata[i++]) {
        const GPtrArray *better =
            inner && inner->inlined ? NULL : better_frames(naming, old->pdata[i]);
        if (better)
            g_ptr_array_extend(stack->frames, (GPtrArray *)better, NULL, NULL);
        else
            g_ptr_array_add(stack->frames, old->pdata[i]);
    }

    const char *site = words_call_site(stack);
    void *earlier;
    if (g_hash_table_lookup_extended(naming->call_sites, old_site, NULL, &earlier) &&
        earlier != site)
        site = NULL;
    g_hash_table_insert(naming->call_sites, (void *)old_site, (void *)site);
}

static const char *with_new_call_sites(const char *text, GHashTable *call_sites)
{
    GHashTableIter all;
    void *old, *renewed;

    for (g_hash_table_iter_init(&all, call_sites);
         text && g_hash_table_iter_next(&all, &old, &renewed);) {
        const char *at = renewed && renewed != old ? strstr(text, old) : NULL;
        const char *rest = at ? at + strlen(old) : NULL;
        /* The old text may be the start of a longer offset or name. */
        if (at && !g_ascii_isalnum(*rest) && *rest != '_')
            text = intern_printf("%.*s%s%s", (int)(at - text), text, (char *)renewed, rest);
    }
    return text;
}

static void renew_findings(const struct naming *naming)
{
    array_for_each(struct finding, finding, naming->report->findings) {
        finding->text = with_new_call_sites(finding->text, naming->call_sites);
        finding->evidence = with_new_call_sites(finding->evidence, naming->call_sites);
        finding->advice = with_new_call_sites(finding->advice, naming->call_sites);
    }
}

/* Whether the writer had names for all the module's frames, and so it is no loss that we lack its
 * file. */
static bool is_all_named(const struct report *report, const struct module *module)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++) {
        const GPtrArray *stacks = report->stacks[kind];
        ptr_array_for_each(const struct stack, stack, stacks)
            ptr_array_for_each(const struct frame, frame, stack->frames)
                if (frame->module == module && !frame->function)
                    return false;
    }
    return true;
}

static void renew_remarks(const struct naming *naming)
{
    struct report *report = naming->report;

    ptr_array_for_each(const struct module, module, report->modules) {
        const struct image *image = g_hash_table_lookup(naming->images, module);
        for (guint j = report->remarks->len; image && j--;)
            if (missing_names_remark_is_on(report->remarks->pdata[j], image->module))
                g_ptr_array_remove(report->hints, g_ptr_array_steal_index(report->remarks, j));
    }
    ptr_array_for_each(const struct module, module, report->modules) {
        const struct image *image = g_hash_table_lookup(naming->images, module);
        const char *remark = missing_names_remark(image);
        if (remark && (image->code || !is_all_named(report, image->module)))
            report_add_hint(report, remark);
    }
    if (naming->withheld_lines)
        strings_add(report->remarks, "Some functions have no lines, because their calls were "
                                     "added up when processes were merged. Use each "
                                     "process's own capture or JSON report to get them.");
}

bool report_add_late_names(struct report *report, struct symbolizer *symbolizer)
{
    if (!symbolizer ||
        !(symbolizer_options(symbolizer)->sysroot || symbolizer_options(symbolizer)->debug_dirs))
        return false;

    g_autoptr(GHashTable) images = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) call_sites = g_hash_table_new(NULL, NULL);
    struct naming naming = {report, symbolizer, images, call_sites, false};
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        for (guint i = 0; i < report->stacks[kind]->len; i++)
            name_stack(&naming, report->stacks[kind]->pdata[i]);
    if (report->processes->len > 1)
        report->detail = KEY_LINES;
    report_regroup_stacks(report);
    renew_findings(&naming);
    renew_remarks(&naming);
    return true;
}
