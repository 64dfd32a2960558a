#include "report/formats/text_summary.h"

#include "report/analysis/emphasis.h"
#include "report/display/figures.h"
#include "report/display/names.h"

enum {
    SCREEN_LINES = 24,
    LINES_MAX = 40,        /* stacks after the first are left out to keep within this */
    MAJOR_FRAME_LINES = 4, /* at least, even if the screen then overflows */
    MINOR_FRAME_LINES = 2,
    MAJOR_SHARE_DIVISOR = 10, /* a major stack has over 1/10 of the events, or of their time */
    FRAME_LINES_MAX = 12,
    NOTES_END_LINE = 13, /* for all but the first finding */
    SENTENCE_LINES = 2,
};

static void write_one_line(struct page *page, const struct report *report, const char *log_name)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    page_print(page, STYLE_PLAIN, "heapjam: %s. %s", words_escaped(report_title(report)),
               report_headline(report));
    for (guint i = 0; i < caveats->len; i++)
        page_print(page, STYLE_WARNING, " %s", words_escaped(caveats->pdata[i]));
    if (report->release_stack)
        page_print(page, STYLE_PLAIN, " %s", text_of_release_stack(report));
    /* The library can't judge this cost, and may have left a log that nobody asked for. */
    if (log_name && report_kernel_cost_ns(report))
        page_print(page, STYLE_PLAIN, " Its system calls are in %s", words_escaped(log_name));
    page_end_line(page);
}

/* The first in full, and the others by their ids. */
static void write_findings(struct page *page, const struct report *report)
{
    const struct finding *findings = (const struct finding *)report->findings->data;
    if (!report->findings->len)
        return;

    g_autoptr(GString) text = g_string_new(text_of_finding(report, 0));
    for (guint i = 1; i < report->findings->len; i++)
        g_string_append_printf(text, "%s%s%s", i == 1 ? " Also found: " : ", ", findings[i].id,
                               i + 1 == report->findings->len ? "." : "");
    page_paragraph(page, STYLE_PLAIN, text->str, LINES_MAX);
}

/* Caveats come before advice, because they say whether the figures can be trusted. */
static void write_notes(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) notes = report_caveats(report);
    guint caveats = notes->len, shown = 0;
    unsigned end = MAX(NOTES_END_LINE, page_lines(page) + 2 * SENTENCE_LINES);

    if (report->release_stack)
        g_ptr_array_add(notes, (void *)text_of_release_stack(report));
    for (; shown < notes->len && page_lines(page) + SENTENCE_LINES <= end; shown++)
        page_paragraph(page, shown < caveats ? STYLE_WARNING : STYLE_PLAIN, notes->pdata[shown],
                       end - page_lines(page));
    if (shown < notes->len)
        page_paragraph(page, STYLE_WARNING,
                       intern_printf("The full report has %s.",
                                     words_count_of(notes->len - shown, "more note").text),
                       1);
}

static void write_top_holder(struct page *page, const struct report *report)
{
    if (!report->holders->len || report_lock_severity(report) < SEVERITY_MODERATE)
        return;
    const struct stack *holder = report->holders->pdata[0];
    const char *calls = intern_printf(", %s of that in system calls",
                                      words_percent(holder->kernel_ns, holder->wait_ns).text);
    page_paragraph(page, STYLE_PLAIN,
                   intern_printf("Top holder: %s, caused %s of the waiting%s.",
                                 words_call_site(holder),
                                 words_percent(holder->wait_ns, report->totals.wait_ns).text,
                                 holder->kernel_ns ? calls : ""),
                   holder->kernel_ns ? SENTENCE_LINES : 1);
}

static void write_top_call(struct page *page, const struct report *report)
{
    if (!report->kernel_stacks->len || !report_kernel_matters(report))
        return;
    const struct stack *stack = report->kernel_stacks->pdata[0];
    page_paragraph(page, STYLE_PLAIN,
                   intern_printf("Top system call: %s, %s of their time.", words_call_site(stack),
                                 words_percent(stack->wait_ns, report->kernel.time_ns).text),
                   1);
}

/* `role` is that of the stacks above it. */
static void write_footer(struct page *page, const struct report *report,
                         const struct text_options *options, enum role role, unsigned shown)
{
    if (role == ROLE_WAITER) {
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

/* Gives each stack its minimum of frame lines, and then hands out the rest of `room` in turn. */
static void allot_frame_lines(const struct report *report, enum role role, unsigned shown, int room,
                              unsigned lines[TOP_IN_SUMMARY])
{
    struct stack *const *stacks = (struct stack *const *)report_stacks(report, role)->pdata;
    struct waits all = report_events(report, role);
    bool major[TOP_IN_SUMMARY];

    for (unsigned i = 0; i < shown; i++) {
        major[i] = !i || stacks[i]->count > all.count / MAJOR_SHARE_DIVISOR ||
                   stacks[i]->wait_ns > all.wait_ns / MAJOR_SHARE_DIVISOR;
        lines[i] = major[i] ? MAJOR_FRAME_LINES : MINOR_FRAME_LINES;
        room -= (int)MIN(lines[i], stacks[i]->frames->len);
    }
    for (unsigned round = 0; round < FRAME_LINES_MAX; round++) {
        for (unsigned i = 0; i < shown && room > 0; i++) {
            if (lines[i] < MIN(stacks[i]->frames->len, FRAME_LINES_MAX) &&
                (major[i] || round >= MAJOR_FRAME_LINES)) {
                lines[i]++;
                room--;
            }
        }
    }
}

static void write_screen(struct page *page, const struct report *report,
                         const struct text_options *options)
{
    enum role role =
        report_kernel_leads(report) && report->kernel_stacks->len ? ROLE_KERNEL : ROLE_WAITER;
    unsigned shown =
        MIN(options->top ? options->top : TOP_IN_SUMMARY, report_stacks(report, role)->len);
    unsigned lines[TOP_IN_SUMMARY] = {0};
    struct page footer = page_new(options);

    page_verdict(page, report);
    write_notes(page, report);
    write_findings(page, report);
    for (;; shown--) {
        g_string_truncate(footer.text, 0);
        write_footer(&footer, report, options, role, shown);
        if (options->top || shown <= 1 ||
            page_lines(page) + page_lines(&footer) + shown * (2 + MAJOR_FRAME_LINES) < LINES_MAX)
            break;
    }

    /* With more stacks than the default, the summary need not fit one screen. Each stack takes a
     * blank line and a heading, and a blank line follows the last. */
    bool fits = shown <= TOP_IN_SUMMARY;
    if (fits)
        allot_frame_lines(
            report, role, shown,
            SCREEN_LINES - (int)(page_lines(page) + page_lines(&footer) + 2 * shown + 1), lines);
    for (unsigned i = 0; i < shown; i++) {
        page_end_line(page);
        page_stack(page, report, role, i, fits ? lines[i] : FRAME_LINES_MAX);
    }
    if (shown && footer.text->len)
        page_end_line(page);
    g_string_append(page->text, footer.text->str);
    g_string_free(footer.text, TRUE);
}

void text_write_summary(FILE *out, const struct report *report, const struct text_options *options)
{
    struct page page = page_new(options);

    page.shorten = true;
    if (report_is_eventful(report))
        write_screen(&page, report, options);
    else
        write_one_line(&page, report, options->log_name);
    page_finish(&page, out);
}
