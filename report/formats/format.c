#include "report/formats/format.h"

#include "report/formats/json.h"
#include "report/words.h"

static const struct format formats[] = {
    {.name = "text"},
    {.name = "json", .endings = {".json"}, .write = json_report_write},
    {.name = "folded", .endings = {".folded"}, .write = folded_write, .hides_caveats = true},
    {.name = "pprof",
     .endings = {".pprof", ".pb.gz"},
     .write = pprof_write,
     .binary = true,
     .hides_caveats = true},
    {.name = "html", .endings = {".html"}, .write = html_write},
};

static const struct format *const text_format = &formats[0];

const struct format *format_named(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (g_ascii_strcasecmp(formats[i].name, name) == 0)
            return &formats[i];
    }
    return NULL;
}

const struct format *format_for_path(const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path ? path : "", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        for (const char *const *ending = formats[i].endings; *ending; ending++) {
            if (g_str_has_suffix(lower, *ending))
                return &formats[i];
        }
    }
    return text_format;
}

bool format_is_text(const struct format *format)
{
    return format == text_format;
}

void format_write(const struct format *format, FILE *out, const struct report *report, unsigned top)
{
    struct text_options options = {
        .top = top, .colour = stream_has_colour(out), .columns = stream_columns(out)};
    if (format_is_text(format))
        text_write(out, report, &options);
    else
        format->write(out, report);
}
