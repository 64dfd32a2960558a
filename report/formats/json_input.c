/* Reads a large JSON object one member or list item at a time. */
#include "report/formats/json_input.h"

#include <string.h>

#include "report/display/display.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    NESTING_MAX = 32,
    VALUE_MIB_MAX = 16,
    MEMBERS_MAX = 1000,
    ITEMS_MAX = 4000000,
};

bool json_input_error(struct json_input *input, const char *format, ...)
{
    size_t line = 1;
    for (size_t i = 0; i < (size_t)(input->at - input->file); i++)
        line += input->file[i] == '\n';

    va_list arguments;
    va_start(arguments, format);
    g_autofree char *problem = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return set_error(input->error, "%s is not a valid JSON report: from line %zu, %s", input->name,
                     line, words_escaped(problem));
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t'))
        at++;
    return at;
}

static const char *skip_preamble(const char *text, size_t size)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    bool marked = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0;
    return skip_space(marked ? text + mark : text, text + size);
}

bool json_report_may_start(const char *text, size_t size)
{
    const char *first = skip_preamble(text, size);
    return first < text + size && *first == '{';
}

static bool take(struct json_input *input, char wanted)
{
    input->at = skip_space(input->at, input->end);
    if (input->at == input->end || *input->at != wanted)
        return false;
    input->at = skip_space(input->at + 1, input->end);
    return true;
}

static bool error_truncated(struct json_input *input)
{
    return json_input_error(input, "the text ends early: the file is truncated");
}

static bool expect(struct json_input *input, char wanted)
{
    if (take(input, wanted))
        return true;
    return input->at == input->end ? error_truncated(input)
                                   : json_input_error(input, "'%c' is expected", wanted);
}

/* `at` is an opening quote. Returns the closing one, or NULL. */
static const char *closing_quote(const char *at, const char *end)
{
    while ((at = memchr(at + 1, '"', (size_t)(end - at - 1)))) {
        const char *escapes = at;
        while (escapes[-1] == '\\')
            escapes--;
        if ((at - escapes) % 2 == 0)
            break;
    }
    return at;
}

/* Where the value at input->at ends, by its brackets and quotes alone, or NULL on an error. */
static const char *find_end(struct json_input *input)
{
    unsigned depth = 0, commas = 0;

    for (const char *at = input->at; at < input->end; at++) {
        if (*at == '"') {
            if (!(at = closing_quote(at, input->end)))
                break;
        } else if (*at == '[' || *at == '{') {
            if (++depth >= NESTING_MAX)
                break;
        } else if (depth) {
            if (depth == 1 && *at == ',' && ++commas == ITEMS_MAX)
                break;
            depth -= *at == ']' || *at == '}';
        } else if (*at == ']' || *at == '}' || *at == ',' || *at == ':') {
            return at;
        }
    }
    if (depth >= NESTING_MAX)
        json_input_error(input, "it is nested deeper than the limit of %d levels", NESTING_MAX);
    else if (commas == ITEMS_MAX)
        json_input_error(input, "a list has more items than the limit of %s",
                         words_count(ITEMS_MAX).text);
    else
        error_truncated(input);
    return NULL;
}

/* Parses the value at input->at, and points `end` after it. */
static bool parse_value(struct json_input *input, json_t **value, const char **end)
{
    *end = find_end(input);
    if (!*end)
        return false;
    size_t size = (size_t)(*end - input->at);
    if (!size)
        return json_input_error(input, "something is missing before '%c'", *input->at);
    if (size > VALUE_MIB_MAX << 20)
        return json_input_error(input, "one item is larger than the limit of %d MiB",
                                VALUE_MIB_MAX);

    json_error_t problem;
    *value = json_loadb(input->at, size, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (*value)
        return true;
    input->at += MIN((size_t)MAX(problem.position, 0), size);
    return json_input_error(input, "%s", problem.text);
}

static bool add_member(struct json_input *input)
{
    json_t *key = NULL;
    const char *end = NULL;
    if (!parse_value(input, &key, &end))
        return false;
    g_autofree char *name = g_strdup(json_string_value(key));
    json_decref(key);
    if (!name)
        return json_input_error(input, "a key is expected");
    if (g_hash_table_contains(input->members, name))
        return json_input_error(input, "\"%s\" stands twice", name);
    if (g_hash_table_size(input->members) == MEMBERS_MAX)
        return json_input_error(input, "it has more members than the limit of %d", MEMBERS_MAX);

    input->at = end;
    if (!expect(input, ':') || !(end = find_end(input)))
        return false;
    g_hash_table_insert(input->members, g_steal_pointer(&name), (void *)input->at);
    input->at = end;
    return true;
}

bool json_input_open(struct json_input *input, const char *text, size_t size)
{
    input->start = text;
    input->end = text + size;
    input->at = skip_preamble(text, size);
    input->members = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (!expect(input, '{'))
        return false;
    if (take(input, '}'))
        return true;
    do {
        if (!add_member(input))
            return false;
    } while (take(input, ','));
    return expect(input, '}') &&
           (input->at == input->end ||
            json_input_error(input, "more text follows: give each report a file of its own"));
}

void json_input_close(struct json_input *input)
{
    g_hash_table_unref(input->members);
}

bool json_input_member(struct json_input *input, const char *key, json_t **value)
{
    const char *start = g_hash_table_lookup(input->members, key), *end;
    *value = NULL;
    input->at = start ? start : input->start;
    return !start || parse_value(input, value, &end);
}

bool json_input_texts(struct json_input *input, const char *key, json_text_reader *read,
                      void *context)
{
    const char *start = g_hash_table_lookup(input->members, key);
    if (!start)
        return true;
    input->at = start;
    if (!take(input, '['))
        return (input->end - start > 4 && memcmp(start, "null", 4) == 0) ||
               json_input_error(input, "\"%s\" must be a list", key);
    if (take(input, ']'))
        return true;
    do {
        const char *end = find_end(input);
        if (!end || !read(input, input->at, (size_t)(end - input->at), context))
            return false;
        input->at = end;
    } while (take(input, ','));
    return expect(input, ']');
}

bool json_input_parse(struct json_input *input, json_item_reader *read, void *context)
{
    json_auto_t *item = NULL;
    const char *end;
    return parse_value(input, &item, &end) && read(input, item, context);
}

struct list {
    json_item_reader *read;
    void *context;
};

static bool parse_item(struct json_input *input, G_GNUC_UNUSED const char *text,
                       G_GNUC_UNUSED size_t size, void *context)
{
    const struct list *list = context;
    return json_input_parse(input, list->read, list->context);
}

bool json_input_list(struct json_input *input, const char *key, json_item_reader *read,
                     void *context)
{
    return json_input_texts(input, key, parse_item, &(struct list){read, context});
}
