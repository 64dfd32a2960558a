/* The one-screen summary that is printed when a traced program ends. */
#include "report/formats/formats.h"

#include "report/analysis/analysis.h"

enum {
    SCREEN_LINES = 24,
    FINDING_LINES_MAX = 40,
    CALL_SITE_ROWS = 3,
    MAJOR_FRAME_LINES = 4, /* a major stack gets these before a minor one gets more than 2 */
    FRAME_LINES_MAX = 12,
    NOTES_END_LINE = 14, /* for all but the first finding */
    SENTENCE_LINES = 2,
};

/* No line is wrapped, so that they stay few in a log. */
static void write_brief(struct page *page, const struct document *document, const char *log_name)
{
    const struct report *report = document->report;
    g_autoptr(GString) notes = g_string_new(NULL);

    page_print(page, STYLE_PLAIN, "heapjam: %s. %s\n", words_escaped(document->title),
               document->headline);
    page_print(page, report_severity(report) == SEVERITY_NEGLIGIBLE ? STYLE_GOOD : STYLE_WARNING,
               "%s", words_escaped(document->verdict));
    page_end_line(page);
    ptr_array_for_each(const char, caveat, document->caveats)
        if (!g_ptr_array_find(report->hints, caveat, NULL))
            g_string_append_printf(notes, " %s", caveat);
    if (document->release_stack)
        g_string_append_printf(notes, " %s", document->release_stack);
    if (log_name)
        g_string_append_printf(notes, " Full report in %s", log_name);
    if (notes->len)
        page_print(page, STYLE_PLAIN, "%s\n", words_escaped(notes->str + 1));
}

static const char *after(const char *text, const char *start)
{
    return text + (g_str_has_prefix(text, start) ? strlen(start) : 0);
}

/* The first in full, and the others by their ids. */
static void write_findings(struct page *page, const struct report *report)
{
    const struct finding *first = (const struct finding *)report->findings->data;
    const char *variables = words_variables(first->environment);
    bool has_parts = first->evidence && first->advice;
    g_autoptr(GString) text =
        g_string_new(text_of_finding(report, first, has_parts ? first->evidence : first->text));
    const char *advice = has_parts ? after(first->advice, "Try ") : "";

    for (guint i = 1; i < report->findings->len; i++)
        g_string_append_printf(
            text, "%s%s%s%s", i == 1 ? " Also found: " : ", ", first[i].id,
            first[i].program == first->program ? "" : text_of_program(report, first[i].program),
            i + 1 == report->findings->len ? "." : "");
    page_paragraph(page, STYLE_PLAIN, text->str, FINDING_LINES_MAX);
    /* On one line however long, so that it can be copied. */
    if (*variables)
        page_print(page, STYLE_PLAIN, "  %-*s%s\n", LABEL_COLUMNS, "Try:", variables);
    advice = after(advice, variables);
    page_labelled(page, *variables ? "" : "Try:", advice + strspn(advice, ",. "));
}

static void write_advice(struct page *page, const struct report *report)
{
    const char *fallback = document_fallback_advice(report);

    if (!fallback && !report->findings->len)
        return;
    page_end_line(page);
    if (fallback)
        page_labelled(page, "Try:", fallback);
    else
        write_findings(page, report);
    page_print(page, STYLE_PLAIN, "  %-*s%s\n", LABEL_COLUMNS, "Measure:",
               words_shortened(report_tune_command(report), page->columns - LABEL_COLUMNS - 2));
}

/* Caveats come before advice, because they say whether the figures can be trusted. */
static void write_notes(struct page *page, const struct document *document)
{
    g_autoptr(GPtrArray) notes = g_ptr_array_copy(document->caveats, NULL, NULL);
    guint caveats = notes->len, shown = 0;
    unsigned end = MAX(NOTES_END_LINE, page_lines(page) + 2 * SENTENCE_LINES);

    if (document->release_stack)
        g_ptr_array_add(notes, (void *)document->release_stack);
    for (; shown < notes->len && page_lines(page) + SENTENCE_LINES <= end; shown++)
        page_paragraph(page, shown < caveats ? STYLE_WARNING : STYLE_PLAIN, notes->pdata[shown],
                       end - page_lines(page));
    if (shown < notes->len)
        page_paragraph(page, STYLE_WARNING,
                       intern_printf("The full report has %s.",
                                     words_count_of(notes->len - shown, "more note").text),
                       1);
}

static const char *text_of_held_locks(const struct stack *holder)
{
    if (!holder->locks->len)
        return "a lock";
    const struct held_lock *first = &g_array_index(holder->locks, struct held_lock, 0);
    if (first->count >= holder->count)
        return intern_printf("the lock \"%s\"", first->name);
    return intern_printf("several locks (most of all \"%s\")", first->name);
}

static void write_top_holder(struct page *page, const struct report *report)
{
    if (!report->stacks[STACK_HOLDER]->len || report_lock_severity(report) < SEVERITY_MODERATE)
        return;
    const struct stack *holder = report->stacks[STACK_HOLDER]->pdata[0];
    const char *calls = intern_printf(", %s of that while in system calls",
                                      words_percent(holder->kernel_ns, holder->wait_ns).text);
    page_paragraph(
        page, STYLE_PLAIN,
        intern_printf("Top holder%s: %s held %s, which caused %s of the waiting%s.",
                      text_of_program(report, holder->program), words_call_site(holder),
                      text_of_held_locks(holder),
                      words_percent(holder->wait_ns, report->totals.wait_ns).text,
                      holder->kernel_ns > holder->wait_ns / MAJOR_SHARE_DIVISOR ? calls : ""),
        SENTENCE_LINES + 1);
}

/* Only debug information shows a function that was inlined into a library's template. */
static void write_missing_program(struct page *page, const struct stack *stack)
{
    const struct frame *frame = stack_first_program_frame(stack, NULL);

    if (frame && frame_kind(frame) == FRAME_LIBRARY && !frame->file && frame->module &&
        !frame->module->library && !stack->truncated)
        page_paragraph(page, STYLE_PLAIN,
                       "#1 has only library frames. If the program's own code was inlined into "
                       "them, a build with -g shows it.",
                       SENTENCE_LINES);
}

/* `first` is the first of the stacks above it, or NULL. */
static void write_footer(struct page *page, const struct report *report,
                         const struct text_options *options, const struct stack *first)
{
    if (first)
        write_missing_program(page, first);
    write_top_holder(page, report);
    if (options->log_name && options->log_is_text)
        page_print(page, STYLE_PLAIN, "Top %u in %s\n", options->top ? options->top : TOP_IN_LOG,
                   words_escaped(options->log_name));
    else if (options->log_name)
        page_print(page, STYLE_PLAIN, "Full report in %s\n", words_escaped(options->log_name));
}

/* A stack to show. */
struct pick {
    enum stack_kind kind;
    guint rank;
    unsigned frame_lines;
};

static const struct stack *stack_of(const struct report *report, const struct pick *pick)
{
    return report->stacks[pick->kind]->pdata[pick->rank];
}

/* The first of the leading list, and the waiter with the most time unless that is among them. */
static GArray *pick_stacks(const struct report *report, enum stack_kind kind, unsigned count)
{
    GArray *picks = array_new(struct pick);
    guint waiters = kind == STACK_WAITER ? count : 0;
    guint worst = document_hidden_worst(report, STACK_WAITER, 0);

    for (guint i = 0; i < count; i++)
        g_array_append_vals(picks, &(struct pick){kind, i, 1}, 1);
    if (worst > waiters && (waiters || report_lock_severity(report) != SEVERITY_NEGLIGIBLE))
        g_array_append_vals(picks, &(struct pick){STACK_WAITER, worst - 1, 1}, 1);
    return picks;
}

static unsigned frame_lines_wanted(const struct stack *stack)
{
    g_autoptr(GArray) outline = outline_folded(stack, FRAME_LINES_MAX);
    return outline->len;
}

/* Each stack has one line of frames already. `room` is what is left beyond that. Returns whether
 * there is an empty line between two stacks. */
static bool share_out(const struct report *report, GArray *picks, int room)
{
    bool spaced = false;

    for (unsigned round = 1; round < 2 * FRAME_LINES_MAX; round++) {
        array_for_each(struct pick, pick, picks) {
            const struct stack *stack = stack_of(report, pick);
            if (room > 0 && pick->frame_lines < frame_lines_wanted(stack) &&
                (!pick->rank || stack_is_major(report, stack) || round == 1 ||
                 round >= MAJOR_FRAME_LINES)) {
                pick->frame_lines++;
                room--;
            }
        }
        if (round == 1 && room >= (int)picks->len - 1) {
            spaced = true;
            room -= (int)picks->len - 1;
        }
    }
    return spaced;
}

/* Stacks after the first are left out if the screen has no room, unless their number was
 * asked for. */
static void write_screen(struct page *page, const struct document *document,
                         const struct text_options *options)
{
    const struct report *report = document->report;
    enum stack_kind kind =
        report->stacks[document->leading]->len ? document->leading : STACK_WAITER;
    unsigned count = MIN(options->top ? options->top : TOP_IN_SUMMARY, report->stacks[kind]->len);
    struct page footer = page_new(options);
    g_autoptr(GArray) picks = pick_stacks(report, kind, count);
    int room;

    page_verdict(page, document);
    write_notes(page, document);
    write_advice(page, report);
    page_call_sites(page, report, kind, CALL_SITE_ROWS);
    write_footer(&footer, report, options, count ? report->stacks[kind]->pdata[0] : NULL);
    for (;;) {
        /* A stack takes a heading and a frame, and an empty line goes before and after them all. */
        room = SCREEN_LINES - (int)(page_lines(page) + page_lines(&footer) + 2 * picks->len + 2);
        if (options->top || count <= 1 || room >= 0)
            break;
        g_array_unref(picks);
        picks = pick_stacks(report, kind, --count);
    }
    /* Stacks that were asked for get a second frame, even if the screen is full. */
    room = options->top ? MAX(room, (int)picks->len) : room;
    /* With more stacks than the default, the summary need not fit one screen. */
    bool fits = count <= TOP_IN_SUMMARY, spaced = !fits || share_out(report, picks, room);

    array_for_each(const struct pick, pick, picks) {
        if (spaced || pick == (void *)picks->data)
            page_end_line(page);
        page_stack(page, report, pick->kind, pick->rank, fits ? pick->frame_lines : FRAME_LINES_MAX,
                   pick == &g_array_index(picks, struct pick, count));
    }
    if (picks->len && footer.text->len)
        page_end_line(page);
    g_string_append(page->text, footer.text->str);
    g_string_free(footer.text, TRUE);
}

void text_write_summary(FILE *out, const struct report *report, const struct text_options *options)
{
    struct document document = document_of(report);
    struct page page = page_new(options);

    page.shorten = page.short_names = true;
    /* To ask for a number of stacks is to ask for them. */
    if (report_is_eventful(report) &&
        (report_severity(report) != SEVERITY_NEGLIGIBLE || options->top))
        write_screen(&page, &document, options);
    else
        write_brief(&page, &document, options->log_name);
    page_finish(&page, out);
    document_clear(&document);
}
