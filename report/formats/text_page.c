/* Builds text in memory, for both the full text report and the one-screen summary. */
#include "report/formats/formats.h"

#include <string.h>

#include "report/analysis/analysis.h"

#define FRAME_INDENT "      "

enum {
    COLUMNS_DEFAULT = 120,
    COLUMNS_MIN = 40,
    ALIGNED_NAME_MAX = 60, /* longer names don't widen the column for the other lines */
    GAP = 3,
};

struct text_options text_options_for(FILE *stream, unsigned top)
{
    return (struct text_options){
        .top = top, .colour = stream_has_colour(stream), .columns = stream_columns(stream)};
}

struct page page_new(const struct text_options *options)
{
    return (struct page){
        .text = g_string_new(NULL),
        .colour = options->colour,
        .columns = options->columns ? MAX(options->columns, COLUMNS_MIN) : COLUMNS_DEFAULT,
        .shorten = options->columns != 0,
        .short_names = options->columns != 0,
    };
}

void page_finish(struct page *page, FILE *out)
{
    /* In one piece, because other processes may share an unbuffered stderr. */
    fwrite(page->text->str, 1, page->text->len, out);
    g_string_free(page->text, TRUE);
}

unsigned page_lines(const struct page *page)
{
    unsigned lines = 0;
    for (const char *at = page->text->str; *at; at++)
        lines += *at == '\n';
    return lines;
}

void page_print(struct page *page, enum style style, const char *format, ...)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1",     [STYLE_DIM] = "2",    [STYLE_GOOD] = "32",
        [STYLE_WARNING] = "33", [STYLE_BAD] = "1;31",
    };
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    if (page->colour && style != STYLE_PLAIN && *text)
        g_string_append_printf(page->text, "\033[%sm%s\033[0m", codes[style], text);
    else
        g_string_append(page->text, text);
}

void page_end_line(struct page *page)
{
    while (page->text->len && page->text->str[page->text->len - 1] == ' ')
        g_string_truncate(page->text, page->text->len - 1);
    g_string_append_c(page->text, '\n');
}

void page_paragraph(struct page *page, enum style style, const char *text, unsigned lines_max)
{
    const char *rest = words_escaped(text), *indent = "";

    for (; *rest && lines_max; lines_max--, indent = "  ") {
        unsigned columns = page->columns - (unsigned)strlen(indent);
        if (lines_max == 1)
            rest = words_shortened(rest, columns);
        int bytes = words_first_line(rest, columns);
        page_print(page, style, "%s%.*s", indent, bytes, rest);
        page_end_line(page);
        rest += bytes + (rest[bytes] == ' ');
    }
}

void page_heading(struct page *page, const char *text)
{
    page_end_line(page);
    page_paragraph(page, STYLE_BOLD, text, G_MAXUINT);
}

void page_labelled(struct page *page, const char *label, const char *text)
{
    for (const char *rest = words_escaped(text); *rest; label = "") {
        int bytes = words_first_line(rest, page->columns - LABEL_COLUMNS - 2);
        page_print(page, STYLE_PLAIN, "  %-*s%.*s", LABEL_COLUMNS, label, bytes, rest);
        page_end_line(page);
        rest += bytes + (rest[bytes] == ' ');
    }
}

void page_verdict(struct page *page, const struct document *document)
{
    static const enum style styles[] = {
        [SEVERITY_UNKNOWN] = STYLE_WARNING,
        [SEVERITY_NEGLIGIBLE] = STYLE_GOOD,
        [SEVERITY_MODERATE] = STYLE_WARNING,
        [SEVERITY_SEVERE] = STYLE_BAD,
    };
    const struct report *report = document->report;
    const struct totals *totals = &report->totals;
    bool complete = report->allocator.coverage == COVERAGE_FULL && totals->count &&
                    !totals->unfinished_count && !totals->unattributed_count;

    page_paragraph(page, STYLE_BOLD, intern_printf("heapjam: %s", document->title), 2);
    page_paragraph(page, styles[report_severity(report)], document->verdict, 8);
    for (size_t i = 0; i < COSTS; i++)
        page_labelled(
            page, cost_names[i],
            intern_printf("%s%s", document->costs[i], !i && complete ? " All were recorded." : ""));
}

/* A frame with no name has its address in the first column, and nothing in the second. */
static const char *frame_place(const struct page *page, const struct frame *frame)
{
    if (frame->place == frame->label)
        return "";
    return page->shorten ? words_shortened(frame->place, page->columns / 3)
                         : words_escaped(frame->place);
}

static const char *frame_name(const struct page *page, const struct frame *frame, unsigned columns)
{
    if (!page->short_names)
        return words_escaped(frame->label);
    return words_short_name(frame->label, page->shorten ? columns : G_MAXUINT);
}

static void print_padded(struct page *page, enum style style, const char *text, unsigned columns)
{
    page_print(page, style, "%s", text);
    page_print(page, STYLE_PLAIN, "%*s", (int)(columns - MIN(columns, words_columns(text)) + GAP),
               "");
}

static void page_frame_lines(struct page *page, const GArray *outline)
{
    unsigned name_columns = 0, place_columns = 0, note_columns = 0;

    array_for_each(const struct outline_line, line, outline) {
        place_columns = MAX(place_columns, words_columns(frame_place(page, line->frame)));
        note_columns = MAX(note_columns, (unsigned)strlen(line->note));
    }
    unsigned others = (unsigned)strlen(FRAME_INDENT) + 2 * GAP + place_columns + note_columns;
    unsigned room = MAX(page->columns - MIN(page->columns, others), COLUMNS_MIN / 2);
    array_for_each(const struct outline_line, line, outline) {
        unsigned columns = words_columns(frame_name(page, line->frame, room));
        if (page->shorten || columns <= ALIGNED_NAME_MAX)
            name_columns = MAX(name_columns, columns);
    }

    array_for_each(const struct outline_line, line, outline) {
        page_print(page, STYLE_PLAIN, FRAME_INDENT);
        print_padded(page, STYLE_PLAIN, frame_name(page, line->frame, room), name_columns);
        print_padded(page, STYLE_DIM, frame_place(page, line->frame), place_columns);
        page_print(page, STYLE_DIM, "%s", line->note);
        page_end_line(page);
    }
}

static void page_frames(struct page *page, const struct stack *stack, unsigned lines_max)
{
    g_autoptr(GArray) outline = lines_max ? outline_folded(stack, lines_max) : outline_whole(stack);

    page_frame_lines(page, outline);
    if (!outline->len)
        page_print(page, STYLE_DIM, FRAME_INDENT "(no caller was found)\n");
}

void page_stack(struct page *page, const struct report *report, enum stack_kind kind, guint rank,
                unsigned lines_max, bool is_longest)
{
    const struct stack *stack = report->stacks[kind]->pdata[rank];
    const char *facts[] = {document_holder_locks(stack), document_holder_in_kernel(stack)};
    struct words sizes = words_stack_sizes(stack);

    page_print(page, STYLE_BOLD, "%s#%u  ", is_longest ? "longest " : stack_lists[kind].prefix,
               rank + 1);
    page_print(page, STYLE_BOLD, "%s",
               document_stack_figures(report, stack, stack_lists[kind].figures));
    if (stack->returned_bytes)
        page_print(page, STYLE_BOLD, "   %s given back", words_bytes(stack->returned_bytes).text);
    page_print(page, STYLE_BOLD, "   %s%s%s", words_escaped(words_operation(stack)),
               *sizes.text ? "   " : "", sizes.text);
    if (report_shown_program(report, stack->program))
        page_print(page, STYLE_BOLD, "   in %s", words_escaped(stack->program));
    if (report_shown_label(report, stack->allocator))
        page_print(page, STYLE_PLAIN, "   [%s]", words_escaped(stack->allocator));
    page_end_line(page);
    for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
        if (facts[i])
            page_print(page, STYLE_PLAIN, "    %s\n", facts[i]);
    if (stack->wake_ns)
        page_print(page, STYLE_PLAIN, "    It spent %s waking the threads that waited.\n",
                   words_duration(stack->wake_ns).text);
    page_frames(page, stack, lines_max);
}

void page_call_sites(struct page *page, const struct report *report, enum stack_kind kind,
                     unsigned rows)
{
    g_autoptr(GArray) sites = report_call_sites(report, kind);
    g_autoptr(GArray) lines = array_new(struct outline_line);
    struct waits all = report_events(report, kind);

    if (!call_sites_say_more(report, kind, sites))
        return;
    for (guint i = 0; i < MIN(rows, sites->len); i++) {
        const struct call_site *site = &g_array_index(sites, struct call_site, i);
        struct outline_line line = {
            site->frame,
            intern_printf("%4s of %ss, %4s of the time%s",
                          words_percent(site->waits.count, all.count).text, stack_lists[kind].event,
                          words_percent(site->waits.wait_ns, all.wait_ns).text,
                          words_escaped(text_of_program(report, site->program)))};
        g_array_append_val(lines, line);
    }
    page_end_line(page);
    page_paragraph(
        page, STYLE_BOLD,
        intern_printf("No stack stands out. Added up by the program's call site (%s of %s):",
                      words_count(lines->len).text, words_count(sites->len).text),
        2);
    page_frame_lines(page, lines);
}

void text_write_frames(FILE *out, const struct stack *stack, unsigned lines_max,
                       const struct text_options *options)
{
    struct page page = page_new(options);
    page.short_names |= out == stdout;
    page_frames(&page, stack, lines_max);
    page_finish(&page, out);
}

const char *text_of_program(const struct report *report, const char *program)
{
    return report_shown_program(report, program) ? intern_printf(" in %s", program) : "";
}

const char *text_of_finding(const struct report *report, const struct finding *finding,
                            const char *words)
{
    g_autoptr(GString) text = g_string_new(finding->id);

    if (report_shown_label(report, finding->allocator))
        g_string_append_printf(text, " [%s]", finding->allocator);
    return intern_printf("%s%s: %s", text->str, document_finding_source(report, finding), words);
}
