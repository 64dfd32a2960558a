/* Formats numbers for people to read. */
#include "report/display/display.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    EXACT_BYTES_MAX = 1024 + 16 /* size classes end up to a block header above 1 KiB */
};

static G_GNUC_PRINTF(1, 2) struct words words_of(const char *format, ...)
{
    struct words words;
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(words.text, sizeof words.text, format, arguments);
    va_end(arguments);
    return words;
}

/* With "." as the decimal point in any locale. */
static struct words decimal(double value, int places)
{
    struct words words;
    g_ascii_formatd(words.text, sizeof words.text, words_of("%%.%df", places).text, value);
    return words;
}

struct words words_count(uint64_t count)
{
    struct words digits = words_of("%" PRIu64, count), words = {0};
    size_t length = strlen(digits.text), used = 0;

    for (size_t i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            words.text[used++] = ',';
        words.text[used++] = digits.text[i];
    }
    return words;
}

struct words words_count_of(uint64_t count, const char *noun)
{
    return words_of("%s %s%s", words_count(count).text, noun, count == 1 ? "" : "s");
}

const struct time_unit time_units[] = {
    {"ns", 1, 999.5, 0},
    {"us", 1e3, 999.5, 9.95},
    {"ms", 1e6, 999.5, 9.95},
    {"s", 1e9, 599.5, 99.95},
    {"min", 60e9, 119.5, 99.95},
    {"h", 3600e9, G_MAXDOUBLE, 99.95},
    {0},
};

struct words words_duration(uint64_t ns)
{
    const struct time_unit *unit = time_units;
    while ((double)ns / unit->ns >= unit->limit)
        unit++;
    double value = (double)ns / unit->ns;
    return words_of("%s %s", decimal(value, value < unit->decimals_below).text, unit->name);
}

/* Gives the number, and points `unit` at its unit. */
static struct words scaled_bytes(uint64_t bytes, const char **unit)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    unsigned power = (g_bit_storage(bytes) - 1) / 10;
    double value = ldexp((double)bytes, -10 * (int)power);

    *unit = units[power];
    return decimal(value, value < 10 && lround(value * 10) % 10);
}

struct words words_bytes(uint64_t bytes)
{
    const char *unit;
    struct words number = scaled_bytes(bytes, &unit);
    return words_of("%s %s", number.text, unit);
}

struct words words_size_range(const struct size_range *range)
{
    if (!range->known)
        return words_of("unknown size");
    if (range->max >= SIZE_UNBOUNDED)
        return words_of("over %s", words_bytes(range->min).text);
    if (range->max <= EXACT_BYTES_MAX)
        return words_of("%" PRIu64 "-%" PRIu64 " B", range->min, range->max);

    const char *min_unit, *max_unit;
    struct words min = scaled_bytes(range->min, &min_unit);
    struct words max = scaled_bytes(range->max, &max_unit);
    if (min_unit == max_unit)
        return words_of("%s-%s %s", min.text, max.text, max_unit);
    return words_of("%s %s-%s %s", min.text, min_unit, max.text, max_unit);
}

struct words words_percent(uint64_t part, uint64_t whole)
{
    double percent = whole ? 100 * (double)MIN(part, whole) / (double)whole : 0;
    if (percent > 0 && percent < 1)
        return words_of("<1%%");
    if (percent > 99 && part < whole)
        return words_of(">99%%");
    return words_of("%.0f%%", percent);
}

struct words words_threads(double threads)
{
    if (threads <= 0)
        return words_of("0");
    if (threads < 0.001)
        return words_of("<0.001");
    return decimal(threads, threads < 0.0995 ? 3 : threads < 9.995 ? 2 : 1);
}

struct words words_stack_sizes(const struct stack *stack)
{
    struct size_range span = {.min = UINT64_MAX};

    array_for_each(const struct size_range, range, stack->size_classes) {
        if (range->known) {
            span.known = true;
            span.min = MIN(span.min, range->min);
            span.max = MAX(span.max, range->max);
        }
    }
    return span.known ? words_size_range(&span) : (struct words){0};
}

struct words words_rate(double rate)
{
    return rate < 100 ? words_threads(rate) : words_count((uint64_t)MIN(rate + 0.5, 1e18));
}
