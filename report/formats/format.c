/* The output formats. */
#include "report/formats/formats.h"

/* The row for NAME in collector/common/variables.h needs a NAME_writer in this folder. */
#define DECLARE_WRITER(name, ...) extern const struct format_writer name##_writer;
#define FORMAT_ROW(name, ...) {#name, &name##_writer},

FORMATS_BESIDE_TEXT(DECLARE_WRITER)

static const struct format formats[] = {{"text", &text_writer}, FORMATS_BESIDE_TEXT(FORMAT_ROW)};

const char *format_names(void)
{
    g_autoptr(GString) names = g_string_new(formats[0].name);
    for (size_t i = 1; i < G_N_ELEMENTS(formats); i++)
        g_string_append_printf(names, "%s%s", i + 1 < G_N_ELEMENTS(formats) ? ", " : " or ",
                               formats[i].name);
    return intern_string(names->str);
}

const struct format *format_named(const char *name)
{
    int index = format_index(name);
    return index < 0 ? NULL : &formats[index];
}

const struct format *format_for_path(const char *path)
{
    return &formats[path ? format_of_path(path, NULL) : FORMAT_TEXT];
}

bool format_is_text(const struct format *format)
{
    return format == &formats[FORMAT_TEXT];
}

bool format_needs_gzip(const struct format *format, const char *path)
{
    g_autofree char *lower = g_ascii_strdown(path, -1);
    return !format->writer->binary && format == format_for_path(path) && !format_is_text(format) &&
           g_str_has_suffix(lower, ".gz");
}
