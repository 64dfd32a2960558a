/* The report as one HTML file that needs no network. Only its flame graph needs scripts. */
#include <string.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"
#include "report/formats/formats.h"
#include "report/formats/html/charts.h"
#include "report/formats/html/data.h"
#include "report/formats/html/processes.h"
#include "report/formats/html/stacks.h"
#include "report/formats/html/summary.h"

/* Defined in assets.S. */
extern const char html_page[], html_style[], html_script[];

enum {
    SHA256_BYTES = 32
};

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
    for (enum role role = ROLE_WAITER; role <= ROLE_KERNEL; role++)
        if (report_stacks(report, role)->len || report_unattributed(report, role).count)
            return true;
    return false;
}

static void html_write(FILE *out, const struct report *report,
                       G_GNUC_UNUSED const struct text_options *options)
{
    g_autofree char *script_hash = hash_script();
    g_autofree char *title = g_markup_escape_text(words_escaped(report_title(report)), -1);
    const struct {
        const char *name, *markup;
        void (*write)(FILE *, const struct report *);
    } slots[] = {
        {"{{style}}", .markup = html_style},
        {"{{script}}", .markup = html_script},
        {"{{script_hash}}", .markup = script_hash},
        {"{{version}}", .markup = HEAPJAM_VERSION},
        {"{{title}}", .markup = title},
        {"{{severity}}", .markup = severity_name(report_severity(report))},
        {"{{measure}}", .markup = report->sort == SORT_WAIT ? "by-time" : ""},
        {"{{contents}}", .markup = has_stacks(report) ? "" : "no-stacks"},
        {"{{verdict}}", .write = html_verdict},
        {"{{findings}}", .write = html_findings},
        {"{{kernel}}", .write = html_kernel},
        {"{{timeline}}", .write = html_timeline},
        {"{{call_sites}}", .write = html_call_sites},
        {"{{tables}}", .write = html_tables},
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
            slots[i].write(out, report);
        else
            fputs(slots[i].markup, out);
        rest = slot + strlen(slots[i].name);
    }
    fputs(rest, out);
}

const struct format_writer html_writer = {.write = html_write};
