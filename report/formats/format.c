#include "report/formats/format.h"

#include "report/display/terminal.h"

extern const struct format_writer text_writer, json_writer, folded_writer, pprof_writer,
    html_writer;

static const struct format formats[] = {
    {"text", {NULL}, &text_writer},          {"json", {".json"}, &json_writer},
    {"folded", {".folded"}, &folded_writer}, {"pprof", {".pprof", ".pb.gz"}, &pprof_writer},
    {"html", {".html"}, &html_writer},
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
    format->writer->write(out, report, &options);
}
