/* Builds text in memory, for both the full text report and the one-screen summary. */
#include "report/formats/formats.h"

#include <string.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"

#define FRAME_INDENT "      "

enum {
    COLUMNS_DEFAULT = 120,
    COLUMNS_MIN = 40,
    ALIGNED_NAME_MAX = 60, /* longer names don't widen the column for the other lines */
    GAP = 3,
    LOCKS_NAMED = 3,
};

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

/* How many bytes of the text go on its first line. */
static int line_bytes(const char *text, unsigned columns)
{
    const char *at = text, *space = NULL;
    for (unsigned used = 0; *at; at = g_utf8_next_char(at)) {
        if (*at == ' ' && at > text)
            space = at;
        used += g_unichar_iswide(g_utf8_get_char(at)) ? 2 : 1;
        if (used > columns && space)
            return (int)(space - text);
    }
    return (int)(at - text);
}

void page_paragraph(struct page *page, enum style style, const char *text, unsigned lines_max)
{
    const char *rest = words_escaped(text), *indent = "";

    for (; *rest && lines_max; lines_max--, indent = "  ") {
        unsigned columns = page->columns - (unsigned)strlen(indent);
        if (lines_max == 1)
            rest = words_shortened(rest, columns);
        int bytes = line_bytes(rest, columns);
        page_print(page, style, "%s%.*s", indent, bytes, rest);
        page_end_line(page);
        rest += bytes + (rest[bytes] == ' ');
    }
}

void page_verdict(struct page *page, const struct report *report)
{
    static const enum style styles[] = {
        [SEVERITY_UNKNOWN] = STYLE_WARNING,
        [SEVERITY_NEGLIGIBLE] = STYLE_GOOD,
        [SEVERITY_MODERATE] = STYLE_WARNING,
        [SEVERITY_SEVERE] = STYLE_BAD,
    };
    const struct totals *totals = &report->totals;
    bool complete = report->allocator.coverage == COVERAGE_FULL && totals->count &&
                    !totals->unfinished_count && !totals->unattributed_count;

    page_paragraph(page, STYLE_BOLD, intern_printf("heapjam: %s", report_title(report)), 2);
    page_paragraph(
        page, STYLE_PLAIN,
        intern_printf("%s%s", report_headline(report), complete ? " All were recorded." : ""), 3);
    if (report_kernel_matters(report))
        page_paragraph(page, STYLE_PLAIN, report_kernel_headline(report), 4);
    page_paragraph(page, styles[report_severity(report)], report_verdict(report), 6);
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
    const struct outline_line *first = (const struct outline_line *)outline->data;
    unsigned name_columns = 0, place_columns = 0, note_columns = 0;

    for (guint i = 0; i < outline->len; i++) {
        place_columns = MAX(place_columns, words_columns(frame_place(page, first[i].frame)));
        note_columns = MAX(note_columns, (unsigned)strlen(first[i].note));
    }
    unsigned others = (unsigned)strlen(FRAME_INDENT) + 2 * GAP + place_columns + note_columns;
    unsigned room = MAX(page->columns - MIN(page->columns, others), COLUMNS_MIN / 2);
    for (guint i = 0; i < outline->len; i++) {
        unsigned columns = words_columns(frame_name(page, first[i].frame, room));
        if (page->shorten || columns <= ALIGNED_NAME_MAX)
            name_columns = MAX(name_columns, columns);
    }

    for (guint i = 0; i < outline->len; i++) {
        page_print(page, STYLE_PLAIN, FRAME_INDENT);
        print_padded(page, STYLE_PLAIN, frame_name(page, first[i].frame, room), name_columns);
        print_padded(page, STYLE_DIM, frame_place(page, first[i].frame), place_columns);
        page_print(page, STYLE_DIM, "%s", first[i].note);
        page_end_line(page);
    }
}

static void print_figures(struct page *page, const struct report *report, enum role role,
                          const struct stack *stack)
{
    if (role == ROLE_WAITER) {
        page_print(page, STYLE_BOLD, "%s (%s)   %s total   %s max",
                   words_count_of(stack->count, "wait").text,
                   words_percent(stack->count, report->totals.count).text,
                   words_duration(stack->wait_ns).text, words_duration(stack->max_wait_ns).text);
    } else if (role == ROLE_KERNEL) {
        page_print(page, STYLE_BOLD, "%s   %s total (%s)   %s max",
                   words_count_of(stack->count, "call").text, words_duration(stack->wait_ns).text,
                   words_percent(stack->wait_ns, report->kernel.time_ns).text,
                   words_duration(stack->max_wait_ns).text);
        if (stack->released_bytes)
            page_print(page, STYLE_BOLD, "   %s given back",
                       words_bytes(stack->released_bytes).text);
    } else {
        page_print(page, STYLE_BOLD, "caused %s of waiting (%s)   %s   %s max",
                   words_duration(stack->wait_ns).text,
                   words_percent(stack->wait_ns, report->totals.wait_ns).text,
                   words_count_of(stack->count, "hold").text,
                   words_duration(stack->max_wait_ns).text);
    }
    struct words sizes = words_stack_sizes(stack);
    page_print(page, STYLE_BOLD, "   %s%s%s", words_escaped(words_operation(stack)),
               *sizes.text ? "   " : "", sizes.text);
    if (report_shown_label(report, stack->allocator))
        page_print(page, STYLE_PLAIN, "   [%s]", words_escaped(stack->allocator));
}

static void page_frames(struct page *page, const struct stack *stack, unsigned lines_max)
{
    g_autoptr(GArray) outline = lines_max ? outline_folded(stack, lines_max) : outline_whole(stack);

    page_frame_lines(page, outline);
    if (!outline->len)
        page_print(page, STYLE_DIM, FRAME_INDENT "(no caller was found)\n");
}

const char *text_of_holder_locks(const struct stack *holder)
{
    const struct held_lock *locks = (const struct held_lock *)holder->locks->data;
    guint count = holder->locks->len;
    uint64_t known_holds = 0;

    if (!count)
        return NULL;
    g_autoptr(GString) text = g_string_new(count == 1 ? "Lock held:" : "Locks held:");
    for (guint i = 0; i < count; i++)
        saturated_add(&known_holds, locks[i].count);
    for (guint i = 0; i < MIN(count, LOCKS_NAMED); i++) {
        g_string_append_printf(text, "%s %s", i ? "," : "", words_escaped(locks[i].name));
        if (count > 1 || known_holds < holder->count)
            g_string_append_printf(text, " (%s)",
                                   words_percent(locks[i].wait_ns, holder->wait_ns).text);
    }
    if (known_holds < holder->count)
        g_string_append(text, " and others");
    else if (count > LOCKS_NAMED)
        g_string_append_printf(text, " and %s more", words_count(count - LOCKS_NAMED).text);
    return intern_printf("%s.", text->str);
}

static void print_holder_facts(struct page *page, const struct stack *holder)
{
    if (holder->locks->len)
        page_print(page, STYLE_PLAIN, "    %s\n", text_of_holder_locks(holder));
    if (holder->kernel_ns)
        page_print(page, STYLE_PLAIN, "    %s\n", text_of_holder_in_kernel(holder));
    if (holder->wake_ns)
        page_print(page, STYLE_PLAIN, "    It spent %s waking the threads that waited.\n",
                   words_duration(holder->wake_ns).text);
}

void page_stack(struct page *page, const struct report *report, enum role role, guint rank,
                unsigned lines_max)
{
    static const char *const prefixes[] = {
        [ROLE_WAITER] = "", [ROLE_HOLDER] = "holder ", [ROLE_KERNEL] = "system call "};
    const struct stack *stack = report_stacks(report, role)->pdata[rank];

    page_print(page, STYLE_BOLD, "%s#%u  ", prefixes[role], rank + 1);
    print_figures(page, report, role, stack);
    page_end_line(page);
    if (role == ROLE_HOLDER)
        print_holder_facts(page, stack);
    page_frames(page, stack, lines_max);
}

void page_call_sites(struct page *page, const struct report *report, enum role role,
                     const GArray *sites, unsigned rows)
{
    g_autoptr(GArray) lines = g_array_new(FALSE, FALSE, sizeof(struct outline_line));
    struct waits all = report_events(report, role);

    for (guint i = 0; i < MIN(rows, sites->len); i++) {
        const struct call_site *site = &g_array_index(sites, struct call_site, i);
        struct outline_line line = {
            site->frame, intern_printf("%4s of %s, %4s of the time",
                                       words_percent(site->waits.count, all.count).text,
                                       role == ROLE_KERNEL ? "calls" : "waits",
                                       words_percent(site->waits.wait_ns, all.wait_ns).text)};
        g_array_append_val(lines, line);
    }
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

const char *text_of_worst_if_not_shown(const struct report *report, unsigned shown)
{
    const struct stack *worst = NULL;
    guint rank = 0;

    for (guint i = 0; i < report->stacks->len; i++) {
        const struct stack *stack = report->stacks->pdata[i];
        if (!worst || stack->wait_ns > worst->wait_ns) {
            worst = stack;
            rank = i;
        }
    }
    if (!worst || rank < shown)
        return NULL;
    return intern_printf(
        "The stack that waited longest is not shown: #%u, %s, %s in total. HEAPJAM_SORT=wait or "
        "--sort wait puts it first.",
        rank + 1, words_call_site(worst), words_duration(worst->wait_ns).text);
}

const char *text_of_release_stack(const struct report *report)
{
    if (!report->release_stack)
        return NULL;
    return intern_printf("The release stack was on, and deferred %s.",
                         words_count_of(report->deferred_frees, "free").text);
}

const char *text_of_unmeasured_calls(const struct report *report)
{
    if (report->kernel.measured)
        return NULL;
    return intern_string(report->kernel.count
                             ? "Only some of the allocators' system calls were measured."
                             : "The allocator's system calls were not measured.");
}

const char *text_of_holder_in_kernel(const struct stack *holder)
{
    return intern_printf("For %s of that waiting (%s), it was in system calls with the lock held.",
                         words_duration(holder->kernel_ns).text,
                         words_percent(holder->kernel_ns, holder->wait_ns).text);
}

const char *text_of_finding(const struct report *report, guint index)
{
    const struct finding *finding = &g_array_index(report->findings, struct finding, index);
    g_autoptr(GString) text = g_string_new(finding->id);

    if (report_shown_label(report, finding->allocator))
        g_string_append_printf(text, " [%s]", finding->allocator);
    if (report->processes->len > 1 && finding->pid)
        g_string_append_printf(text, " (pid %u)", finding->pid);
    return intern_printf("%s: %s", text->str, finding->text);
}
