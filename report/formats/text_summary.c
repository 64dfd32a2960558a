/* The one screen that a host's exit prints. */
#include "report/formats/page.h"
#include "report/verdict.h"
#include "report/words.h"

enum {
    SCREEN_LINES = 24,
    FRAME_LINES_MIN = 5, /* for each stack, even if the screen then overflows */
    FRAME_LINES_MAX = 12,
    NOTES_END_LINE = 13, /* with these limits, three stacks never make more than 40 lines */
    SENTENCE_LINES = 2,
};

static void write_one_line(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) caveats = report_caveats(report);

    page_print(page, STYLE_PLAIN, "heapjam: %s. %s", words_safe(report_title(report)),
               report_headline(report));
    for (guint i = 0; i < caveats->len; i++)
        page_print(page, STYLE_WARNING, " %s", words_safe(caveats->pdata[i]));
    if (report->release_stack)
        page_print(page, STYLE_PLAIN, " %s", text_of_release_stack(report));
    g_string_append_c(page->text, '\n');
}

/* Caveats come first: advice is worth little to a reader who trusts the wrong figures. */
static void write_notes(struct page *page, const struct report *report)
{
    g_autoptr(GPtrArray) notes = report_caveats(report);
    guint caveats = notes->len, shown = 0;

    if (report->release_stack)
        g_ptr_array_add(notes, (void *)text_of_release_stack(report));
    for (guint i = 0; i < report->findings->len; i++)
        g_ptr_array_add(notes, (void *)text_of_finding(report, i));

    for (; shown < notes->len && page_lines(page) + SENTENCE_LINES <= NOTES_END_LINE; shown++)
        page_paragraph(page, shown < caveats ? STYLE_WARNING : STYLE_PLAIN, notes->pdata[shown],
                       NOTES_END_LINE - page_lines(page));
    if (shown < notes->len)
        page_paragraph(page, STYLE_WARNING,
                       report_printf("The full report has %s.",
                                     words_counted(notes->len - shown, "more note").text),
                       1);
}

static void write_ending(struct page *page, const struct report *report,
                         const struct text_options *options, unsigned shown)
{
    const struct stack *holder = report->holders->len ? report->holders->pdata[0] : NULL;

    page_paragraph(page, STYLE_PLAIN, text_of_unshown_worst(report, shown), SENTENCE_LINES);
    if (holder && report_severity(report) >= SEVERITY_MODERATE)
        page_paragraph(page, STYLE_PLAIN,
                       report_printf("Top holder: %s, caused %s of the waiting.",
                                     words_call(holder),
                                     words_percent(holder->wait_ns, report->totals.wait_ns).text),
                       1);
    if (options->log_name && options->log_is_text)
        page_print(page, STYLE_PLAIN, "Top %u in %s\n", options->top ? options->top : TEXT_LOG_TOP,
                   words_safe(options->log_name));
    else if (options->log_name)
        page_print(page, STYLE_PLAIN, "Full report in %s\n", words_safe(options->log_name));
}

static void write_screen(struct page *page, const struct report *report,
                         const struct text_options *options)
{
    unsigned shown = MIN(options->top ? options->top : TEXT_SUMMARY_TOP, report->stacks->len);
    struct page ending = page_new(options);

    page_verdict(page, report);
    write_notes(page, report);
    write_ending(&ending, report, options, shown);

    for (unsigned i = 0; i < shown; i++) {
        /* Each stack has a blank line and a heading, and the last a blank line after it too. */
        unsigned used = page_lines(page) + page_lines(&ending) + 2 * (shown - i) + 1;
        unsigned lines = (SCREEN_LINES - MIN(used, SCREEN_LINES)) / (shown - i);
        g_string_append_c(page->text, '\n');
        /* A reader who asks for more stacks than fit has given up on one screen. */
        page_stack(page, report, ROLE_WAITER, i,
                   shown > TEXT_SUMMARY_TOP ? FRAME_LINES_MAX
                                            : CLAMP(lines, FRAME_LINES_MIN, FRAME_LINES_MAX));
    }
    if (shown && ending.text->len)
        g_string_append_c(page->text, '\n');
    g_string_append(page->text, ending.text->str);
    g_string_free(ending.text, TRUE);
}

void text_write_summary(FILE *out, const struct report *report, const struct text_options *options)
{
    struct page page = page_new(options);

    page.shorten = true;
    if (report->totals.count || report->totals.unfinished_count)
        write_screen(&page, report, options);
    else
        write_one_line(&page, report);
    page_end(&page, out);
}
