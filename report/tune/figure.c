/* Reads the figure to maximize or minimize from a load's output. */
#include "report/tune/tune.h"

#include <math.h>
#include <string.h>

/* A number with commas between its thousands, and any other. */
#define THOUSANDS "[1-9]\\d{0,2}(?:,\\d{3})+(?:\\.\\d+)?(?!\\d)"
#define DECIMAL "\\d*[.,]?\\d+(?:[eE][-+]?\\d+)?"

/* A tool such as wrk changes the unit with the size of the figure. */
static double unit_at(const char *text)
{
    static const struct {
        const char *name;
        double size;
    } units[] = {{"ns", 1e-9},   {"us", 1e-6},    {"\u00b5s", 1e-6}, {"ms", 1e-3},
                 {"k", 1e3},     {"K", 1e3},      {"M", 1e6},        {"kB", 0x1p10},
                 {"KB", 0x1p10}, {"KiB", 0x1p10}, {"MB", 0x1p20},    {"MiB", 0x1p20},
                 {"GB", 0x1p30}, {"GiB", 0x1p30}};

    text += *text == ' ';
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++)
        if (g_str_has_prefix(text, units[i].name) && !g_ascii_isalpha(text[strlen(units[i].name)]))
            return units[i].size;
    return 1;
}

/* Where a group of the last match is. Returns false if there is none. */
static bool find_last(const GRegex *pattern, const char *text, int bytes, int group, int *start,
                      int *end)
{
    g_autoptr(GMatchInfo) match = NULL;
    bool is_found = false;

    for (g_regex_match_full(pattern, text, bytes, 0, 0, &match, NULL); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        int from = 0, to = 0;
        if (g_match_info_fetch_pos(match, group, &from, &to) && to > from) {
            *start = from;
            *end = to;
            is_found = true;
        }
    }
    return is_found;
}

const char *figure_read(struct load *load, const char *output, double *figure)
{
    g_autoptr(GRegex) number = g_regex_new(THOUSANDS "|" DECIMAL, 0, 0, NULL);
    const char *option = load->maximizes ? "--maximize" : "--minimize";
    int start = 0, end = 0, from = 0, to = 0;

    if (!find_last(load->pattern, output, -1, g_regex_get_capture_count(load->pattern) > 0, &start,
                   &end))
        return intern_printf("the pattern of %s matches nothing in the load's output", option);
    const char *found = output + start;
    if (!find_last(number, found, end - start, 0, &from, &to) || (from && found[from - 1] == '-'))
        return intern_printf("the pattern of %s gives '%.*s', which is not a number from 0 up",
                             option, end - start, found);

    g_autoptr(GString) digits = g_string_new_len(found + from, to - from);
    if (strchr(digits->str, ',')) {
        bool may_be_thousands = g_regex_match_simple("^" THOUSANDS "$", digits->str, 0, 0);
        load->comma = load->comma ? load->comma : may_be_thousands ? "" : ".";
        if (!may_be_thousands && !*load->comma)
            return intern_printf("the comma in '%s' can't mean what it did in earlier figures. Run "
                                 "the load with LC_ALL=C",
                                 digits->str);
        g_string_replace(digits, ",", load->comma, 0);
    }
    load->unit = load->unit > 0 ? load->unit : unit_at(found + to);
    *figure = g_ascii_strtod(digits->str, NULL) * (unit_at(found + to) / load->unit);
    if (!isfinite(*figure) || (load->maximizes && *figure == 0))
        return intern_printf("the figure of %s is %g", option, *figure);
    return NULL;
}
