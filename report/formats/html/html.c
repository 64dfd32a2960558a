/* Fills in page.html, which needs no network. Only its flame graph needs scripts. */
#include "report/formats/html/html.h"

#include <string.h>

#include "report/analysis/analysis.h"

/* Defined in assets.S. */
extern const char html_page[], html_style[], html_script[];

enum {
    SHA256_BYTES = 32,
    AXIS_STEPS = 4,
};

static const char *const titles[FINDING_KINDS + 1] = {
    [FINDING_FEW_ARENAS] = "Threads share too few arenas",
    [FINDING_ABOVE_THREAD_CACHE] = "Blocks are too large for the thread cache",
    [FINDING_CROSS_THREAD_FREE] = "Threads free each other's blocks",
    [FINDING_LONG_HOLDER] = "One call holds the lock for long",
    [FINDING_PREEMPTED_HOLDER] = "Threads are short of CPUs",
    [FINDING_HEAP_TRIMMING] = "The heap shrinks and grows again",
    [FINDING_MMAP_PER_BLOCK] = "Each block is mapped and unmapped",
    [FINDING_EAGER_PURGE] = "Memory goes back to the kernel too soon",
    [FINDING_SMALL_THREAD_CACHES] = "The thread caches are too small",
    [FINDING_SHARED_MANUAL_ARENA] = "Threads share an arena that the program made",
    [FINDING_ALLOCATOR_WORK] = "Ordinary calls take much CPU time",
    [FINDING_COSTLY_SETTING] = "A setting slows the allocator",
    [FINDING_COSTLY_CALL] = "The program makes a costly call",
    [FINDING_NO_ROOM_FOR_ARENAS] = "There is no address space for an arena",
    [FINDING_CPU_LIMIT] = "A CPU limit stops threads that hold a lock",
    [FINDING_KINDS] = "",
};

static void write_figures(FILE *out, const char *attributes, const GArray *figures,
                          enum severity severity)
{
    if (!figures->len)
        return;
    fprintf(out, "<dl%s class=\"figures %s\">\n", attributes, severity_name(severity));
    array_for_each(const struct figure, figure, figures)
        html_printf(out, "<div><dt>%s</dt><dd>%s</dd></div>\n", figure->name, figure->value.text);
    fputs("</dl>\n", out);
}

static void write_verdict(FILE *out, const struct document *document)
{
    const char *sentence = strchr(document->verdict, ' ') + 1;

    html_printf(out, "<h2><span class=\"badge\">%s</span>%c%s</h2>\n<dl id=\"costs\">\n",
                severity_word(report_severity(document->report)), g_ascii_toupper(*sentence),
                words_escaped(sentence + 1));
    for (size_t i = 0; i < COSTS; i++)
        html_printf(out, "<dt>%s</dt><dd>%s</dd>\n", cost_names[i],
                    words_escaped(document->costs[i]));
    if (document_fallback_advice(document->report))
        html_printf(out, "<dt>try</dt><dd>%s</dd>\n",
                    words_escaped(document_fallback_advice(document->report)));
    fputs("</dl>\n", out);
    write_figures(out, " id=\"figures\"", document->wait_figures,
                  report_lock_severity(document->report));
    if (!document->caveats->len)
        return;
    fputs("<ul id=\"caveats\">\n", out);
    ptr_array_for_each(const char, caveat, document->caveats)
        html_printf(out, "<li>%s</li>\n", words_escaped(caveat));
    fputs("</ul>\n", out);
}

static void write_findings(FILE *out, const struct document *document)
{
    const struct report *report = document->report;

    if (!report->findings->len)
        return;
    fputs("<section id=\"findings\"><h2>Findings</h2><ul>\n", out);
    array_for_each(const struct finding, finding, report->findings) {
        bool in_parts = finding->evidence && finding->advice;
        const char *source = document_finding_source(report, finding);
        fputs("<li", out);
        html_program_attribute(out, report_shown_program(report, finding->program));
        html_printf(out, "><h3>%s <code>%s</code>", titles[finding_kind_of(finding)],
                    words_escaped(finding->id));
        html_label(out, report_shown_label(report, finding->allocator));
        fputs("</h3>", out);
        if (*source)
            html_printf(out, "<p class=\"source\">In <b>%s</b>:</p>",
                        words_escaped(source + strlen(" in ")));
        html_printf(out, "<p>%s</p>", words_escaped(in_parts ? finding->evidence : finding->text));
        if (in_parts)
            html_printf(out, "<p class=\"advice\">%s</p>", words_escaped(finding->advice));
        if (*words_variables(finding->environment))
            html_printf(out, "<div class=\"setting\"><code class=\"environment\">%s</code></div>",
                        words_variables(finding->environment));
        if (finding->memory)
            html_printf(out, "<p class=\"footnote\">%s</p>", words_escaped(finding->memory));
        if (finding->measure)
            html_printf(out, "<p class=\"footnote\">Measure it with <code>%s</code></p>",
                        words_escaped(finding->measure));
        fputs("</li>\n", out);
    }
    fputs("</ul></section>\n", out);
}

static void write_kinds(FILE *out, G_GNUC_UNUSED const struct document *document)
{
    for (const struct stack_list *list = stack_lists; list < stack_lists + STACK_KINDS; list++)
        html_printf(out,
                    "\n        <label title=\"%s\"><input type=\"radio\" name=\"role\" "
                    "value=\"%s\">%s</label>",
                    list->page.hint, list->name, list->page.button);
}

static struct words time_at_bar(uint64_t bar_ns, double bars)
{
    return words_duration((uint64_t)MIN((double)bar_ns * bars, (double)INT64_MAX));
}

static void write_timeline(FILE *out, const struct document *document)
{
    const struct report *report = document->report;
    const struct waits *bars = (const struct waits *)report->timeline->data;
    unsigned bar_count = report->timeline->len;
    uint64_t bar_ns = report->interval_ns;
    if (!bar_count || !report->totals.count)
        return;
    struct phase phase = report_worst_phase(report);
    struct waits peak = {0};
    for (unsigned i = 0; i < bar_count; i++)
        peak = (struct waits){MAX(peak.count, bars[i].count), MAX(peak.wait_ns, bars[i].wait_ns)};

    html_printf(
        out,
        "<section id=\"timeline\" class=\"of-all\"><div class=\"heading\"><h2>Waits over "
        "time</h2>\n"
        "<p id=\"bar\" role=\"status\"></p><p>A bar is %s. The tallest has <span "
        "class=\"bar-time\">%s of waiting</span>"
        "<span class=\"bar-count\">%s</span>.%s</p>\n"
        "<fieldset id=\"heights\" aria-label=\"What the bars show\">"
        "<label><input type=\"radio\" name=\"heights\" value=\"time\" checked>Time lost</label>"
        "<label><input type=\"radio\" name=\"heights\" "
        "value=\"count\">Waits</label></fieldset></div>\n"
        "<div id=\"bars\" role=\"group\" aria-label=\"Waits over time. The arrow keys go from bar "
        "to bar.\">\n",
        words_duration(bar_ns).text, words_duration(peak.wait_ns).text,
        words_count_of(peak.count, "wait").text,
        phase.duration_ns ? " The worst phase is shaded." : "");
    for (unsigned i = 0; i < bar_count; i++) {
        double middle_ns = (i + 0.5) * (double)bar_ns - (double)phase.start_ns;
        html_open_bar(out, "div", bars[i], peak);
        fputs(middle_ns > 0 && middle_ns < (double)phase.duration_ns ? " class=\"worst\"" : "",
              out);
        html_printf(out, " title=\"From %s: %s, %s of waiting\"></div>\n",
                    time_at_bar(bar_ns, i).text, words_count_of(bars[i].count, "wait").text,
                    words_duration(bars[i].wait_ns).text);
    }
    fputs("</div><p class=\"footnote\"><span>start</span>", out);
    for (unsigned step = 1; step <= AXIS_STEPS; step++)
        html_printf(out, "<span>%s</span>",
                    time_at_bar(bar_ns, (double)bar_count * step / AXIS_STEPS).text);
    fputs("</p></section>\n", out);
}

static void write_call_sites(FILE *out, const struct document *document)
{
    const struct stack_list *list = &stack_lists[document->leading];
    struct table table = document_call_sites(document->report, document->leading);
    g_autoptr(GArray) sites = table.rows;

    /* If no two stacks share a line, their own list says it all. */
    if (!sites->len || sites->len == document->report->stacks[document->leading]->len)
        return;
    fprintf(out,
            "<section id=\"call-sites\" data-role=\"%s\"><div class=\"heading\"><h2>%s by call "
            "site in your code</h2>",
            list->name, list->events_title);
    if (sites->len > TOP_IN_LOG)
        fprintf(out, "<p>The top %d of %s.</p>", TOP_IN_LOG, words_count(sites->len).text);
    fputs("</div>\n", out);
    html_table(out, document->report, &table, TOP_IN_LOG);
    fputs("</section>\n", out);
}

static void write_tables(FILE *out, const struct document *document)
{
    for (const struct table *table = document->tables; table < document->tables + TABLES; table++) {
        if (!table->title[MEDIUM_HTML] || !table->rows->len)
            continue;
        html_printf(out, "<section id=\"%s\" class=\"%s\"><h2>%s</h2>", table->id,
                    g_array_index(table->rows, struct row, 0).program ? "" : "of-all",
                    table->title[MEDIUM_HTML]);
        html_table(out, document->report, table, table->rows->len);
        fputs("</section>\n", out);
    }
}

static void write_kernel(FILE *out, const struct document *document)
{
    const struct table *calls = &document->tables[TABLE_CALLS];

    fputs("<section id=\"kernel\" class=\"of-all\"><h2>System calls</h2>\n", out);
    if (document->kernel_absent)
        html_printf(out, "<p>%s</p>\n", document->kernel_absent);
    write_figures(out, "", document->kernel_figures, report_kernel_severity(document->report));
    if (document->report->kernel.count)
        html_table(out, document->report, calls, calls->rows->len);
    fputs("</section>\n", out);
}

/* The page's security policy lets no script run but the one with this hash. */
static char *hash_script(void)
{
    uint8_t digest[SHA256_BYTES];
    size_t size = sizeof digest;
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const uint8_t *)html_script, -1);
    g_checksum_get_digest(checksum, digest, &size);
    return g_base64_encode(digest, size);
}

static bool has_stacks(const struct report *report)
{
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (report->stacks[kind]->len || report_unattributed(report, kind).count)
            return true;
    return false;
}

static void html_write(FILE *out, const struct report *report,
                       G_GNUC_UNUSED const struct text_options *options)
{
    struct document document = document_of(report);
    g_autofree char *script_hash = hash_script();
    g_autofree char *title = g_markup_escape_text(words_escaped(document.title), -1);
    const struct {
        const char *name, *markup;
        void (*write)(FILE *, const struct document *);
    } slots[] = {
        {"{{style}}", .markup = html_style},
        {"{{script}}", .markup = html_script},
        {"{{script_hash}}", .markup = script_hash},
        {"{{version}}", .markup = HEAPJAM_VERSION},
        {"{{title}}", .markup = title},
        {"{{severity}}", .markup = severity_name(report_severity(report))},
        {"{{measure}}", .markup = report->sort == SORT_WAIT ? "by-time" : ""},
        {"{{contents}}", .markup = has_stacks(report) ? "" : "no-stacks"},
        {"{{verdict}}", .write = write_verdict},
        {"{{findings}}", .write = write_findings},
        {"{{kernel}}", .write = write_kernel},
        {"{{timeline}}", .write = write_timeline},
        {"{{call_sites}}", .write = write_call_sites},
        {"{{tables}}", .write = write_tables},
        {"{{kinds}}", .write = write_kinds},
        {"{{stacks}}", .write = html_stacks},
        {"{{processes}}", .write = html_processes},
        {"{{process}}", .write = html_process},
        {"{{data}}", .write = html_data},
    };

    const char *rest = html_page;
    for (const char *slot; (slot = strstr(rest, "{{"));) {
        size_t i = 0;
        while (i < G_N_ELEMENTS(slots) && !g_str_has_prefix(slot, slots[i].name))
            i++;
        g_assert(i < G_N_ELEMENTS(slots));
        fwrite(rest, 1, (size_t)(slot - rest), out);
        if (slots[i].write)
            slots[i].write(out, &document);
        else
            fputs(slots[i].markup, out);
        rest = slot + strlen(slots[i].name);
    }
    fputs(rest, out);
    document_clear(&document);
}

const struct format_writer html_writer = {.write = html_write};
