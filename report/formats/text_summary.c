/* The one-screen summary that is printed when a traced program ends. */
#include "report/formats/formats.h"

#include "report/analysis/analysis.h"

enum {
    SCREEN_LINES = 24,
    FINDING_LINES_MAX = 40,
    CALL_SITE_ROWS = 3,
    MAJOR_FRAME_LINES = 4,    /* a major stack gets these before a minor one gets more than 2 */
    MAJOR_SHARE_DIVISOR = 10, /* a major stack has over 1/10 of the events, or of their time */
    FRAME_LINES_MAX = 12,
    NOTES_END_LINE = 13, /* for all but the first finding */
    SENTENCE_LINES = 2,
};

static void write_one_line(struct page *page, const struct document *document, const char *log_name)
{
    page_print(page, STYLE_PLAIN, "heapjam: %s. %s", words_escaped(document->title),
               document->headline);
    ptr_array_for_each(const char, caveat, document->caveats)
        page_print(page, STYLE_WARNING, " %s", words_escaped(caveat));
    if (document->release_stack)
        page_print(page, STYLE_PLAIN, " %s", document->release_stack);
    /* The library can't judge this cost, and may have left a log that nobody asked for. */
    if (log_name && report_kernel_cost_ns(document->report))
        page_print(page, STYLE_PLAIN, " Its system calls are in %s", words_escaped(log_name));
    page_end_line(page);
}

/* The first in full, and the others by their ids. */
static void write_findings(struct page *page, const struct report *report)
{
    const struct finding *findings = (const struct finding *)report->findings->data;
    if (!report->findings->len)
        return;

    g_autoptr(GString) text = g_string_new(text_of_finding(report, findings));
    for (guint i = 1; i < report->findings->len; i++)
        g_string_append_printf(text, "%s%s%s", i == 1 ? " Also found: " : ", ", findings[i].id,
                               i + 1 == report->findings->len ? "." : "");
    page_paragraph(page, STYLE_PLAIN, text->str, FINDING_LINES_MAX);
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
        intern_printf("Top holder: %s held %s, which caused %s of the waiting%s.",
                      words_call_site(holder), text_of_held_locks(holder),
                      words_percent(holder->wait_ns, report->totals.wait_ns).text,
                      holder->kernel_ns > holder->wait_ns / MAJOR_SHARE_DIVISOR ? calls : ""),
        SENTENCE_LINES + 1);
}

static void write_top_call(struct page *page, const struct report *report)
{
    if (!report->stacks[STACK_KERNEL]->len || !report_kernel_matters(report))
        return;
    const struct stack *stack = report->stacks[STACK_KERNEL]->pdata[0];
    page_paragraph(page, STYLE_PLAIN,
                   intern_printf("Top system call: %s took %s of the time in system calls.",
                                 words_call_site(stack),
                                 words_percent(stack->wait_ns, report->kernel.time_ns).text),
                   SENTENCE_LINES);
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

/* `kind` is that of the stacks above it. */
static void write_footer(struct page *page, const struct report *report,
                         const struct text_options *options, enum stack_kind kind, unsigned shown)
{
    if (shown)
        write_missing_program(page, report->stacks[kind]->pdata[0]);
    if (kind == STACK_WAITER) {
        page_paragraph(page, STYLE_PLAIN, text_of_worst_if_not_shown(report, shown),
                       SENTENCE_LINES);
        write_top_holder(page, report);
        write_top_call(page, report);
    }
    if (options->log_name && options->log_is_text)
        page_print(page, STYLE_PLAIN, "Top %u in %s\n", options->top ? options->top : TOP_IN_LOG,
                   words_escaped(options->log_name));
    else if (options->log_name)
        page_print(page, STYLE_PLAIN, "Full report in %s\n", words_escaped(options->log_name));
}

/* How the stacks share the lines that the rest of the screen leaves. */
struct layout {
    unsigned frame_lines[TOP_IN_SUMMARY];
    bool spaced; /* with an empty line between two stacks */
};

static unsigned frame_lines_wanted(const struct stack *stack)
{
    g_autoptr(GArray) outline = outline_folded(stack, FRAME_LINES_MAX);
    return outline->len;
}

/* Each stack has one line of frames already. `room` is what is left beyond that. */
static struct layout share_out(const struct report *report, enum stack_kind kind, unsigned shown,
                               int room)
{
    struct stack *const *stacks = (struct stack *const *)report->stacks[kind]->pdata;
    struct waits all = report_events(report, kind);
    struct layout layout = {0};

    for (unsigned i = 0; i < shown; i++)
        layout.frame_lines[i] = 1;
    for (unsigned round = 1; round < 2 * FRAME_LINES_MAX; round++) {
        for (unsigned i = 0; i < shown && room > 0; i++) {
            bool major = !i || stacks[i]->count > all.count / MAJOR_SHARE_DIVISOR ||
                         stacks[i]->wait_ns > all.wait_ns / MAJOR_SHARE_DIVISOR;
            if (layout.frame_lines[i] < frame_lines_wanted(stacks[i]) &&
                (major || round == 1 || round >= MAJOR_FRAME_LINES)) {
                layout.frame_lines[i]++;
                room--;
            }
        }
        if (round == 1 && room >= (int)shown - 1) {
            layout.spaced = true;
            room -= (int)shown - 1;
        }
    }
    return layout;
}

/* Stacks after the first are left out if the screen has no room, unless their number was
 * asked for. */
static void write_screen(struct page *page, const struct document *document,
                         const struct text_options *options)
{
    const struct report *report = document->report;
    enum stack_kind kind =
        report->stacks[document->leading]->len ? document->leading : STACK_WAITER;
    unsigned shown = MIN(options->top ? options->top : TOP_IN_SUMMARY, report->stacks[kind]->len);
    struct page footer = page_new(options);
    int room;

    page_verdict(page, document);
    write_notes(page, document);
    write_findings(page, report);
    page_call_sites(page, report, kind, CALL_SITE_ROWS);
    for (;; shown--) {
        g_string_truncate(footer.text, 0);
        write_footer(&footer, report, options, kind, shown);
        /* A stack takes a heading and a frame, and an empty line goes before and after them all. */
        room = SCREEN_LINES - (int)(page_lines(page) + page_lines(&footer) + 2 * shown + 2);
        if (options->top || shown <= 1 || room >= 0)
            break;
    }

    /* With more stacks than the default, the summary need not fit one screen. */
    bool fits = shown <= TOP_IN_SUMMARY;
    struct layout layout = share_out(report, kind, fits ? shown : 0, room);
    for (unsigned i = 0; i < shown; i++) {
        if (!i || !fits || layout.spaced)
            page_end_line(page);
        page_stack(page, report, kind, i, fits ? layout.frame_lines[i] : FRAME_LINES_MAX);
    }
    if (shown && footer.text->len)
        page_end_line(page);
    g_string_append(page->text, footer.text->str);
    g_string_free(footer.text, TRUE);
}

void text_write_summary(FILE *out, const struct report *report, const struct text_options *options)
{
    struct document document = document_of(report);
    struct page page = page_new(options);

    page.shorten = page.short_names = true;
    if (report_is_eventful(report))
        write_screen(&page, &document, options);
    else
        write_one_line(&page, &document, options->log_name);
    page_finish(&page, out);
    document_clear(&document);
}
