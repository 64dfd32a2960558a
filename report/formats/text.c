/* Lays out the whole document as text. */
#include "report/formats/formats.h"

#include "report/analysis/analysis.h"

enum {
    NO_LIMIT = G_MAXINT,
    TABLE_ROWS = 20,
    FOLDED_LINES = 4,
    NAME_COLUMNS = 26,
    NAME_COLUMNS_MAX = 60,
};

static void write_cell(struct page *page, enum style style, const struct column *column,
                       const char *text)
{
    if (column->title[MEDIUM_TEXT])
        page_print(page, style, "%s%*s", column->width < 0 ? "  " : " ", column->width, text);
}

static void write_row(struct page *page, const struct table *table, const struct row *row,
                      unsigned name_columns, struct waits whole)
{
    const char *name =
        page->shorten ? words_shortened(row->name, name_columns) : words_escaped(row->name);

    page_print(page, STYLE_PLAIN, "  %s%*s %13s %6s %9s %6s", name,
               (int)(name_columns - MIN(name_columns, words_columns(name))), "",
               words_count(row->waits.count).text,
               words_percent(row->waits.count, whole.count).text,
               words_duration(row->waits.wait_ns).text,
               words_percent(row->waits.wait_ns, whole.wait_ns).text);
    for (size_t i = 0; i < TABLE_COLUMNS; i++)
        write_cell(page, row->styles[i], &table->columns[i], row->cells[i]);
    if (row->program)
        page_print(page, STYLE_PLAIN, "   in %s", words_escaped(row->program));
    if (row->allocator)
        page_print(page, STYLE_PLAIN, "   [%s]", words_escaped(row->allocator));
    if (row->warning)
        page_print(page, STYLE_WARNING, "   %s", row->warning);
    page_end_line(page);
}

static void write_rest(struct page *page, guint rows, guint shown)
{
    if (rows > shown)
        page_print(page, STYLE_PLAIN, "  ... and %s more\n", words_count(rows - shown).text);
}

static void write_table(struct page *page, const struct document *document, enum table_id id,
                        guint rows_max)
{
    const struct table *table = &document->tables[id];
    guint shown = MIN(table->rows->len, table->may_be_cut ? rows_max : NO_LIMIT);
    unsigned name_columns = NAME_COLUMNS;
    struct page titles = {.text = NULL};

    if (!shown)
        return;
    if (table->title[MEDIUM_TEXT])
        page_heading(page, table->title[MEDIUM_TEXT]);
    /* Nearly every label of a second allocator is longer than the usual column. */
    array_for_each(const struct row, row, table->rows)
        if (id == TABLE_ALLOCATORS && !page->shorten)
            name_columns =
                CLAMP(words_columns(words_escaped(row->name)), name_columns, NAME_COLUMNS_MAX);

    g_autoptr(GString) more_titles = titles.text = g_string_new(NULL);
    for (const struct column *column = table->columns; column < table->columns + TABLE_COLUMNS;
         column++)
        write_cell(&titles, STYLE_PLAIN, column, column->title[MEDIUM_TEXT]);
    page_print(page, STYLE_DIM, "  %-*s %12ss %6s %9s %6s%s", (int)name_columns,
               table->name_column[MEDIUM_TEXT], stack_lists[table->kind].event, "", "time", "",
               more_titles->str);
    page_end_line(page);
    for (guint i = 0; i < shown; i++)
        write_row(page, table, &g_array_index(table->rows, struct row, i), name_columns,
                  report_events(document->report, table->kind));
    write_rest(page, table->rows->len, shown);
}

static void write_overview(struct page *page, const struct document *document)
{
    const struct report *report = document->report;

    page_verdict(page, document);
    if (report_percentile_ns(report, 1))
        page_print(page, STYLE_PLAIN, "Median wait %s, 99th percentile %s, longest %s.\n",
                   words_duration(report_percentile_ns(report, 0.5)).text,
                   words_duration(report_percentile_ns(report, 0.99)).text,
                   words_duration(report->totals.max_wait_ns).text);
    ptr_array_for_each(const char, caveat, document->caveats)
        page_paragraph(page, STYLE_WARNING, caveat, NO_LIMIT);
    page_paragraph(page, STYLE_PLAIN, document->release_stack, NO_LIMIT);

    page_labelled(page, "Try:", document_fallback_advice(report));
    if (report->findings->len)
        page_heading(page, "Findings");
    array_for_each(const struct finding, finding, report->findings) {
        const char *text = text_of_finding(report, finding, finding->text);
        page_paragraph(page, STYLE_PLAIN,
                       finding->memory ? intern_printf("%s %s", text, finding->memory) : text,
                       NO_LIMIT);
        /* On one line however long, so that it can be copied. */
        if (*words_variables(finding->environment))
            page_print(page, STYLE_PLAIN, "    %s\n", words_variables(finding->environment));
        if (finding ==
                &g_array_index(report->findings, struct finding, report->findings->len - 1) ||
            finding[1].program != finding->program)
            page_labelled(page, "Measure:", finding->measure);
    }
}

/* Unless their number is asked for, the stacks get room by how much they matter. */
static void write_stacks(struct page *page, const struct document *document, enum stack_kind kind,
                         unsigned top)
{
    const struct report *report = document->report;
    const struct stack_list *list = &stack_lists[kind];
    struct stack *const *stacks = (struct stack *const *)report->stacks[kind]->pdata;
    bool matters = report_kind_matters(report, kind) ||
                   (list->is_of_waits && report_lock_severity(report) == SEVERITY_UNKNOWN);
    guint count = report->stacks[kind]->len;
    guint shown = MIN(top ? top : matters ? TOP_IN_LOG : TOP_IN_SUMMARY, count);
    guint worst = list->by_time ? 0 : document_hidden_worst(report, kind, shown);
    const char *order = list->is_cause                               ? "the waiting caused"
                        : report_sort_key(report, kind) == SORT_WAIT ? "time"
                                                                     : "count";

    if (!list->is_cause && (top || matters))
        page_call_sites(page, report, kind, shown);
    if (count)
        page_heading(page, intern_printf("%s, by %s (%s of %s%s)", list->title, order,
                                         words_count(shown).text, words_count(count).text,
                                         worst > shown ? ", and the one that waited longest" : ""));
    for (guint i = 0; i < shown + (worst > shown); i++) {
        guint rank = i < shown ? i : worst - 1;
        bool is_whole = top || (matters ? !rank || stack_is_major(report, stacks[rank])
                                        : !rank && kind == document->leading);
        page_end_line(page);
        page_stack(page, report, kind, rank, is_whole ? 0 : FOLDED_LINES, i == shown);
    }
    if (list->is_cause && document->handoff)
        page_end_line(page);
    page_paragraph(page, STYLE_PLAIN, list->is_cause ? document->handoff : NULL, NO_LIMIT);
}

static void write_kernel(struct page *page, const struct document *document, unsigned top)
{
    const struct kernel_totals *kernel = &document->report->kernel;

    page_heading(page, "System calls");
    page_paragraph(page, kernel->measured ? STYLE_PLAIN : STYLE_WARNING, document->kernel_absent,
                   NO_LIMIT);
    page_paragraph(page, STYLE_PLAIN, report_kernel_headline(document->report), NO_LIMIT);
    write_table(page, document, TABLE_CALLS, NO_LIMIT);
    if (kernel->unattributed_count)
        page_paragraph(page, STYLE_PLAIN,
                       intern_printf("No stack is known for %s (%s): recording had not begun, or "
                                     "heapjam's table was full.",
                                     words_count_of(kernel->unattributed_count, "call").text,
                                     words_duration(kernel->unattributed_ns).text),
                       NO_LIMIT);
    write_stacks(page, document, STACK_KERNEL, top);
}

/* The stacks, with the tables that go with them. */
static void write_list(struct page *page, const struct document *document, enum stack_kind kind,
                       unsigned top)
{
    if (kind == STACK_KERNEL)
        write_kernel(page, document, top);
    else
        write_stacks(page, document, kind, top);
    for (enum table_id id = TABLE_SIZES; kind == STACK_HOLDER && id <= TABLE_TIMELINE; id++)
        write_table(page, document, id, MAX(top, TABLE_ROWS));
}

static void write_processes(struct page *page, const struct report *report, unsigned rows)
{
    g_autoptr(GArray) parts = parts_ranked(report, false);

    page_heading(page, parts->len == 1 ? "Process" : "Processes, by the allocator's cost");
    for (guint i = 0; i < MIN(rows, parts->len); i++) {
        const struct part *part = &g_array_index(parts, struct part, i);
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "  %s, %s:", document_process_place(part->first),
                        document_process_size(part->first));
        ptr_array_for_each(const char, word, part->first->command)
            g_string_append_printf(line, " %s", word);
        page_print(page, STYLE_PLAIN, "%s\n",
                   words_shortened(line->str, page->shorten ? page->columns : NO_LIMIT));
        if (parts->len > 1 && document_process_cost(part))
            page_print(page, STYLE_DIM, "      %s\n", document_process_cost(part));
    }
    write_rest(page, parts->len, rows);
    for (guint i = 0; i < MIN(rows, report->missing->len); i++) {
        const char *program = g_array_index(report->missing, struct missing_process, i).program;
        page_print(page, STYLE_WARNING, "  not traced: %s\n",
                   program ? words_escaped(path_basename(program)) : "others");
    }
    write_rest(page, report->missing->len, rows);
}

static void text_write(FILE *out, const struct report *report, const struct text_options *options)
{
    struct document document = document_of(report);
    struct page page = page_new(options);
    unsigned top = options->top, rows = MAX(top, TABLE_ROWS);

    page.short_names |= out == stdout;
    write_overview(&page, &document);
    write_table(&page, &document, TABLE_ALLOCATORS, rows);
    write_list(&page, &document, document.leading, top);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (kind != document.leading)
            write_list(&page, &document, kind, top);
    write_processes(&page, report, rows);
    page_finish(&page, out);
    document_clear(&document);
}

const struct format_writer text_writer = {.write = text_write};
