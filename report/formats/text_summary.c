#include "report/formats/text_summary.h"

#include "report/analysis/verdict.h"
#include "report/display/figures.h"
#include "report/display/names.h"

enum {
    SCREEN_LINES = 24,
    MAJOR_FRAME_LINES = 4, /* at least, even if the screen then overflows */
    MINOR_FRAME_LINES = 2,
    MAJOR_SHARE_DIVISOR = 10, /* a major stack has over 1/10 of the waits, or of their time */
    FRAME_LINES_MAX = 12,
    NOTES_END_LINE = 13, /* with these limits, three stacks never make more than 40 lines */
    SENTENCE_LINES = 2,
};

static void write_one_line(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    page_print(page, STYLE_PLAIN, "heapjam: %s. %s", words_escaped(report_title(report)),
               report_headline(report));
    for (guint i = 0; i < caveats->len; i++)
        page_print(page, STYLE_WARNING, " %s", words_escaped(caveats->pdata[i]));
    if (report->release_stack)
        page_print(page, STYLE_PLAIN, " %s", text_of_release_stack(report));
    page_end_line(page);
}

/* The first finding in full, and the others by their ids. */
static const char *text_of_findings(const struct report *report)
{
    g_autoptr(GString) text = g_string_new(text_of_finding(report, 0));
    for (guint i = 1; i < report->findings->len; i++)
        g_string_append_printf(text, "%s%s%s", i == 1 ? " Also found: " : ", ",
                               g_array_index(report->findings, struct finding, i).id,
                               i + 1 == report->findings->len ? "." : "");
    return intern_string(text->str);
}

/* Caveats come before advice, because they say whether the figures can be trusted. */
static void write_notes(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) notes = report_caveats(report);
    guint caveats = notes->len, shown = 0;

    if (report->release_stack)
        g_ptr_array_add(notes, (void *)text_of_release_stack(report));
    if (report->findings->len)
        g_ptr_array_add(notes, (void *)text_of_findings(report));

    for (; shown < notes->len && page_lines(page) + SENTENCE_LINES <= NOTES_END_LINE; shown++)
        page_paragraph(page, shown < caveats ? STYLE_WARNING : STYLE_PLAIN, notes->pdata[shown],
                       NOTES_END_LINE - page_lines(page));
    if (shown < notes->len)
        page_paragraph(page, STYLE_WARNING,
                       intern_printf("The full report has %s.",
                                     words_count_of(notes->len - shown, "more note").text),
                       1);
}

static void write_footer(struct page *page, const struct report *report,
                         const struct text_options *options, unsigned shown)
{
    const struct stack *holder = report->holders->len ? report->holders->pdata[0] : NULL;

    page_paragraph(page, STYLE_PLAIN, text_of_worst_if_not_shown(report, shown), SENTENCE_LINES);
    if (holder && report_severity(report) >= SEVERITY_MODERATE)
        page_paragraph(page, STYLE_PLAIN,
                       intern_printf("Top holder: %s, caused %s of the waiting.",
                                     words_call_site(holder),
                                     words_percent(holder->wait_ns, report->totals.wait_ns).text),
                       1);
    if (options->log_name && options->log_is_text)
        page_print(page, STYLE_PLAIN, "Top %u in %s\n", options->top ? options->top : TOP_IN_LOG,
                   words_escaped(options->log_name));
    else if (options->log_name)
        page_print(page, STYLE_PLAIN, "Full report in %s\n", words_escaped(options->log_name));
}

/* Gives each stack its minimum of frame lines, and then hands out the rest of `room` in turn. */
static void allot_frame_lines(const struct report *report, unsigned shown, int room,
                              unsigned lines[TOP_IN_SUMMARY])
{
    struct stack *const *stacks = (struct stack *const *)report->stacks->pdata;
    bool major[TOP_IN_SUMMARY];

    for (unsigned i = 0; i < shown; i++) {
        major[i] = !i || stacks[i]->count > report->totals.count / MAJOR_SHARE_DIVISOR ||
                   stacks[i]->wait_ns > report->totals.wait_ns / MAJOR_SHARE_DIVISOR;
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
    unsigned shown = MIN(options->top ? options->top : TOP_IN_SUMMARY, report->stacks->len);
    unsigned lines[TOP_IN_SUMMARY] = {0};
    struct page footer = page_new(options);

    page_verdict(page, report);
    write_notes(page, report);
    write_footer(&footer, report, options, shown);

    /* With more stacks than the default, the summary need not fit one screen. Each stack takes a
     * blank line and a heading, and a blank line follows the last. */
    bool fits = shown <= TOP_IN_SUMMARY;
    if (fits)
        allot_frame_lines(
            report, shown,
            SCREEN_LINES - (int)(page_lines(page) + page_lines(&footer) + 2 * shown + 1), lines);
    for (unsigned i = 0; i < shown; i++) {
        page_end_line(page);
        page_stack(page, report, ROLE_WAITER, i, fits ? lines[i] : FRAME_LINES_MAX);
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
    if (report->totals.count || report->totals.unfinished_count)
        write_screen(&page, report, options);
    else
        write_one_line(&page, report);
    page_finish(&page, out);
}
