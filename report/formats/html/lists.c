/* Tables and lists whose rows have a count and a time. */
#include "report/formats/html/html.h"

#include "report/analysis/analysis.h"

enum {
    NAME_COLUMNS = 100,
    CALLERS_SHOWN = 3,
    CALLER_COLUMNS = 60,
};

/* A row's place in its list under each enum sort_key. The script only puts the rows there. */
struct place {
    guint index; /* among the list's items */
    struct waits waits;
    const char *program; /* NULL unless the report has several */
    guint ranks[2];
    bool is_kept;
};

void html_printf(FILE *out, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *markup = g_markup_vprintf_escaped(format, arguments);
    va_end(arguments);
    fputs(markup, out);
}

void html_label(FILE *out, const char *label)
{
    if (label)
        html_printf(out, " <small class=\"label\">%s</small>", words_escaped(label));
}

void html_program_attribute(FILE *out, const char *program)
{
    if (program)
        html_printf(out, " data-program=\"%s\"", words_escaped(program));
}

static void write_program(FILE *out, const char *program)
{
    if (program)
        html_printf(out, " <small class=\"program\">%s</small>", words_escaped(program));
}

/* At least 1% unless `part` is 0, so that a small bar is still visible. */
static double bar_percent(uint64_t part, uint64_t whole)
{
    return part ? CLAMP(100.0 * (double)part / (double)MAX(whole, 1), 1.0, 100.0) : 0;
}

void html_open_bar(FILE *out, const char *tag, struct waits part, struct waits whole)
{
    fprintf(out, "<%s style=\"--count:%.1f%%;--time:%.1f%%\"", tag,
            bar_percent(part.count, whole.count), bar_percent(part.wait_ns, whole.wait_ns));
}

static void add_place(GArray *places, struct waits waits, const char *program)
{
    g_array_append_vals(
        places, &(struct place){.index = places->len, .waits = waits, .program = program}, 1);
}

static int heaviest_first(const void *left, const void *right, void *key)
{
    const struct place *a = left, *b = right;
    int order = DESCENDING(waits_by_key(a->waits, *(enum sort_key *)key),
                           waits_by_key(b->waits, *(enum sort_key *)key));
    return order ? order : ASCENDING(a->index, b->index);
}

/* Orders them by `sort`, and keeps those that are among their program's first `top` by either
 * key. */
static void rank_places(GArray *places, enum sort_key sort, guint top)
{
    enum sort_key keys[] = {sort == SORT_WAIT ? SORT_COUNT : SORT_WAIT, sort};
    guint kept = 0;

    for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
        g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
        guint rank = 0;
        g_array_sort_with_data(places, heaviest_first, &keys[k]);
        array_for_each(struct place, place, places) {
            guint ahead = GPOINTER_TO_UINT(g_hash_table_lookup(counts, place->program));
            g_hash_table_insert(counts, (void *)place->program, GUINT_TO_POINTER(ahead + 1));
            place->ranks[keys[k]] = rank++;
            place->is_kept |= ahead < top;
        }
    }
    array_for_each(const struct place, place, places)
        if (place->is_kept)
            g_array_index(places, struct place, kept++) = *place;
    g_array_set_size(places, kept);
}

/* Leaves the tag open. */
static void open_row(FILE *out, const char *tag, const struct place *place, struct waits whole,
                     bool hidden)
{
    html_open_bar(out, tag, place->waits, whole);
    fprintf(out, " data-count=\"%u\" data-time=\"%u\"%s", place->ranks[SORT_COUNT],
            place->ranks[SORT_WAIT], hidden ? " hidden" : "");
    html_program_attribute(out, place->program);
}

static void write_frame(FILE *out, const struct frame *frame, bool with_place)
{
    html_printf(out, "%s", words_short_name(frame->label, NAME_COLUMNS));
    if (with_place && frame->place != frame->label)
        html_printf(out, " <small class=\"place\">%s</small>", words_escaped(frame->place));
}

static void write_cells(FILE *out, const struct table *table, const struct row *row,
                        struct waits whole)
{
    if (row->frame) {
        fprintf(out, "<td><span class=\"name site\" data-site=\"%u\">", row->stack);
        write_frame(out, row->frame, row->frame->file); /* Without lines, a site is a function. */
        fputs("</span>", out);
    } else {
        html_printf(out, "<td>%s%s", words_escaped(row->name), words_escaped(row->detail));
    }
    html_label(out, row->allocator);
    write_program(out, row->program);
    html_printf(
        out, "<td>%s<td>%s<td><span class=\"of-count\">%s</span><span class=\"of-time\">%s</span>",
        words_count(row->waits.count).text, words_duration(row->waits.wait_ns).text,
        words_percent(row->waits.count, whole.count).text,
        words_percent(row->waits.wait_ns, whole.wait_ns).text);
    for (size_t i = 0; i < TABLE_COLUMNS; i++)
        if (table->columns[i].title[MEDIUM_HTML])
            html_printf(out, "<td>%s", row->cells[i]);
}

void html_table(FILE *out, const struct report *report, const struct table *table, guint top)
{
    const char *event = stack_lists[table->kind].event;
    struct waits whole = report_events(report, table->kind);
    g_autoptr(GArray) places = array_new(struct place);

    array_for_each(const struct row, row, table->rows)
        add_place(places, row->waits, row->program);
    rank_places(places, report->sort, top);
    html_printf(out,
                "<div class=\"scroll\"><table>\n<thead><tr><th>%s<th class=\"count\">%c%ss<th "
                "class=\"time\">Time<th>Share",
                table->name_column[MEDIUM_HTML], g_ascii_toupper(*event), event + 1);
    for (size_t i = 0; i < TABLE_COLUMNS; i++)
        if (table->columns[i].title[MEDIUM_HTML])
            html_printf(out, "<th>%s", table->columns[i].title[MEDIUM_HTML]);
    fprintf(out, "</thead><tbody class=\"ranked\" data-top=\"%u\">\n", top);
    array_for_each(const struct place, place, places) {
        open_row(out, "tr", place, whole, place->ranks[report->sort] >= top);
        fputc('>', out);
        write_cells(out, table, &g_array_index(table->rows, struct row, place->index), whole);
        fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
}

static void write_site(FILE *out, const struct report *report, const struct stack *stack)
{
    guint index = 0;
    const struct frame *frame = stack_first_program_frame(stack, &index);

    fputs("<span class=\"name\">", out);
    write_program(out, report_shown_program(report, stack->program));
    html_printf(out, "<span class=\"site\"><b>%s</b>", words_escaped(words_operation(stack)));
    html_label(out, report_shown_label(report, stack->allocator));
    if (frame) {
        fputs(" in ", out);
        write_frame(out, frame, true);
    }
    if (stack->locks->len)
        html_printf(out, "<small>, holding %s%s</small>",
                    words_escaped(g_array_index(stack->locks, struct held_lock, 0).name),
                    stack->locks->len > 1 ? " and others" : "");
    fputs("</span> <span class=\"callers\">", out);
    for (guint i = 0; frame && i < CALLERS_SHOWN; i++) {
        frame = stack_next_program_frame(stack, &index);
        if (frame)
            html_printf(out, " &lsaquo; %s", words_short_name(frame->label, CALLER_COLUMNS));
    }
    fputs("</span></span>", out);
}

static void write_frames(FILE *out, const struct stack *stack)
{
    enum frame_kind own = html_own_kind(stack);

    fputs("<ol class=\"name\">\n", out);
    ptr_array_for_each(const struct frame, frame, stack->frames) {
        fputs(frame_kind(frame) < own ? "<li class=\"library\">" : "<li>", out);
        write_frame(out, frame, true);
        fprintf(out, "<small>%s%s</small></li>\n", frame->inlined ? " (inlined)" : "",
                frame->tail_call ? " (tail call)" : "");
    }
    fputs(stack->truncated ? "<li>" FRAME_TRUNCATED "</li></ol>" : "</ol>", out);
}

static void write_stack(FILE *out, const struct report *report, const struct stack *stack)
{
    const char *facts[] = {document_holder_locks(stack), document_holder_in_kernel(stack)};
    bool is_cause = stack_lists[stack->kind].is_cause;

    fputs("<summary>", out);
    write_site(out, report, stack);
    html_printf(out,
                " <span class=\"cells\"><span>%s</span> <span class=\"%s\">%s</span> <span "
                "class=\"%s\">%s</span> <span>%s</span></span></summary>",
                stack->returned_bytes
                    ? intern_printf("%s given back", words_bytes(stack->returned_bytes).text)
                    : intern_or_empty(words_stack_sizes(stack).text),
                is_cause ? "" : "count",
                document_stack_figures(report, stack, is_cause ? "{count}" : "{count} ({count%})"),
                is_cause ? "ranking" : "time",
                document_stack_figures(report, stack,
                                       is_cause ? "caused {time} ({time%})" : "{time} ({time%})"),
                intern_or_empty(document_stack_figures(report, stack, "{max}")));
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        if (facts[i])
            html_printf(out, "<p class=\"footnote\">%s</p>", facts[i]);
    write_frames(out, stack);
}

/* The number of holds says little, so holders rank by time under either key. */
static struct waits weight_of(const struct stack_list *list, struct waits waits)
{
    return list->is_cause ? (struct waits){waits.wait_ns, waits.wait_ns} : waits;
}

static void write_stack_list(FILE *out, const struct document *document, enum stack_kind kind)
{
    const struct report *report = document->report;
    const struct stack_list *list = &stack_lists[kind];
    const GPtrArray *stacks = report->stacks[kind];
    guint worst = list->is_cause ? 0 : document_hidden_worst(report, kind, TOP_IN_LOG);
    g_autoptr(GArray) places = array_new(struct place);

    if (!stacks->len)
        return;
    ptr_array_for_each(const struct stack, stack, stacks)
        add_place(places, weight_of(list, stack_waits(stack)),
                  report_shown_program(report, stack->program));
    rank_places(places, report->sort, TOP_IN_LOG);

    html_printf(out, "<section id=\"%s\"><div class=\"heading\"><h2>%s</h2>", list->page.id,
                list->title);
    if (stacks->len > TOP_IN_LOG)
        html_printf(out, "<p>The top %d of %s. The flame graph has them all.</p>", TOP_IN_LOG,
                    words_count(stacks->len).text);
    fputs("</div>\n", out);
    if (worst)
        html_printf(out,
                    "<p class=\"note of-count\">The stack that took the most time is not among "
                    "these: %s, with %s. Rank by time to see it.</p>\n",
                    words_escaped(words_call_site(stacks->pdata[worst - 1])),
                    document_stack_figures(report, stacks->pdata[worst - 1], "{time} ({time%})"));
    fprintf(out, "<div class=\"ranked\" data-role=\"%s\" data-top=\"%d\">\n", list->name,
            TOP_IN_LOG);
    array_for_each(const struct place, place, places) {
        open_row(out, "details", place, weight_of(list, report_events(report, kind)),
                 place->ranks[report->sort] >= TOP_IN_LOG);
        fprintf(out, " data-stack=\"%u\">", place->index);
        write_stack(out, report, stacks->pdata[place->index]);
        fputs("</details>\n", out);
    }
    fputs("</div>\n", out);
    if (list->is_cause)
        html_printf(out, "<p class=\"footnote\">%s</p>\n", document->handoff);
    fputs("</section>\n", out);
}

void html_stacks(FILE *out, const struct document *document)
{
    write_stack_list(out, document, document->leading);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (kind != document->leading)
            write_stack_list(out, document, kind);
}

static void write_process(FILE *out, const struct process *process, const char *cost)
{
    g_autoptr(GString) command = g_string_new(NULL);

    for (guint i = 0; i < process->command->len; i++)
        append_shell_word(g_string_append(command, i ? " " : ""), process->command->pdata[i]);
    html_printf(out,
                "<span class=\"name\"><code>%s</code></span> <span class=\"cells\"><span>%s</span> "
                "<span>%s</span>",
                words_escaped(command->str), words_escaped(document_process_place(process)),
                document_process_size(process));
    if (cost)
        html_printf(out, " <span class=\"cost\">%s</span>", cost);
    fputs("</span></div>\n", out);
}

void html_process(FILE *out, const struct document *document)
{
    if (!report_only_process(document->report) || document->report->missing->len)
        return;
    fputs("<section id=\"processes\"><h2>Process</h2><div class=\"process\">", out);
    write_process(out, report_only_process(document->report), NULL);
    fputs("</section>\n", out);
}

void html_processes(FILE *out, const struct document *document)
{
    const struct report *report = document->report;
    g_autoptr(GArray) parts = parts_ranked(report, false);
    uint64_t all_ns = 0;

    if (parts->len + report->missing->len < 2)
        return;
    array_for_each(const struct part, part, parts)
        saturated_add(&all_ns, part_cost_ns(part));
    fputs("<section id=\"processes\"><h2>Processes, by the allocator's cost</h2><div "
          "class=\"scroll\">\n",
          out);
    array_for_each(const struct part, part, parts) {
        fprintf(out, "<div class=\"process\" style=\"--share:%.1f%%\"",
                bar_percent(part_cost_ns(part), all_ns));
        html_program_attribute(out, report_shown_program(report, process_name(part->first)));
        fputc('>', out);
        write_process(out, part->first, document_process_cost(part));
    }
    array_for_each(const struct missing_process, missing, report->missing)
        html_printf(out,
                    "<div class=\"process\" style=\"--share:0%%\"><span "
                    "class=\"name\"><code>%s</code></span> <span class=\"cells\"><span "
                    "class=\"cost\">not traced</span></span></div>\n",
                    missing->program ? words_escaped(missing->program) : "others");
    fputs("</div></section>\n", out);
}
