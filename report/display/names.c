/* Names and stacks, made safe and short enough for a terminal. */
#include "report/display/display.h"

#include <string.h>

#define ELLIPSIS "..."

enum {
    CALL_NAME_COLUMNS = 80,
};

static bool is_printable(gunichar c)
{
    GUnicodeType type = g_unichar_type(c);
    return type != G_UNICODE_CONTROL && type != G_UNICODE_FORMAT &&
           type != G_UNICODE_LINE_SEPARATOR && type != G_UNICODE_PARAGRAPH_SEPARATOR;
}

const char *words_escaped(const char *text)
{
    g_autoptr(GString) safe = g_string_new(NULL);

    for (const char *at = intern_or_empty(text); *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (is_printable(c))
            g_string_append_unichar(safe, c);
        else
            g_string_append_printf(safe, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
    }
    return intern_or_empty(safe->str);
}

static unsigned columns_of(const char *character)
{
    gunichar c = g_utf8_get_char(character);
    return g_unichar_iszerowidth(c) ? 0 : g_unichar_iswide(c) ? 2 : 1;
}

unsigned words_columns(const char *safe_text)
{
    unsigned columns = 0;
    for (const char *at = safe_text; *at; at = g_utf8_next_char(at))
        columns += columns_of(at);
    return columns;
}

/* Cuts out the middle, because the end of a qualified name is its most useful part. */
const char *words_shortened(const char *text, unsigned columns)
{
    const char *safe = words_escaped(text);
    if (words_columns(safe) <= columns)
        return safe;

    unsigned dots = MIN(columns, (unsigned)strlen(ELLIPSIS)), room = columns - dots, used = 0;
    const char *head = safe, *tail = safe + strlen(safe);
    for (; used + columns_of(head) <= room / 2; head = g_utf8_next_char(head))
        used += columns_of(head);
    for (; used + columns_of(g_utf8_prev_char(tail)) <= room; tail = g_utf8_prev_char(tail))
        used += columns_of(g_utf8_prev_char(tail));

    g_autoptr(GString) cut = g_string_new_len(safe, head - safe);
    g_string_append_len(cut, ELLIPSIS, dots);
    return intern_or_empty(g_string_append(cut, tail)->str);
}

const char *words_short_name(const char *function, unsigned columns)
{
    return words_shortened(short_name(function), columns);
}

const char *words_operation(const struct stack *stack)
{
    return stack->call ? intern_printf("%s from %s", stack->call, stack->operation)
                       : stack->operation;
}

const char *words_call_site(const struct stack *stack)
{
    const char *operation = words_operation(stack);
    guint own;
    const struct frame *frame = stack_first_program_frame(stack, &own);
    if (!frame)
        return operation;

    /* In stripped code, a caller with a name says more than an offset. */
    for (guint i = own + 1; !frame->function && i < stack->frames->len; i++) {
        const struct frame *caller = stack->frames->pdata[i];
        if (caller->function && caller->module == frame->module)
            return intern_printf("%s under %s", operation,
                                 words_short_name(caller->label, CALL_NAME_COLUMNS));
    }
    if (!frame->function)
        return intern_printf("%s in %s", operation, frame->label);
    return intern_printf("%s in %s (%s)", operation,
                         words_short_name(frame->label, CALL_NAME_COLUMNS), frame->place);
}

const char *words_version(const struct allocator *allocator)
{
    const char *version = intern_or_empty(allocator->version);
    return words_escaped(intern_printf("%.*s", (int)strcspn(version, "-"), version));
}

void append_shell_word(GString *words, const char *text)
{
    bool is_plain = !text[strspn(text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_-+=.,:/")];
    g_autofree char *quoted = g_shell_quote(text);
    g_string_append(words, is_plain ? text : quoted);
}

const char *words_variables(const char *lines)
{
    g_auto(GStrv) list = g_strsplit(intern_or_empty(lines), "\n", -1);
    g_autoptr(GString) words = g_string_new(NULL);

    for (char **name = list; *name; name++) {
        char *value = strchr(*name, '=');
        if (!value)
            continue;
        *value++ = 0;
        append_shell_word(g_string_append(words, words->len ? " " : ""), *name);
        append_shell_word(g_string_append_c(words, '='), value);
    }
    return words_escaped(words->str);
}

/* The lines that stand for a stack's frames in text. */

static const char *mark_of(const struct frame *frame)
{
    if (frame->tail_call)
        return frame->inlined ? "(inlined, tail call)" : "(tail call)";
    return frame->inlined ? "(inlined)" : "";
}

static void add_line(GArray *lines, const struct frame *frame, const char *note)
{
    struct outline_line line = {frame, note};
    g_array_append_val(lines, line);
}

static void add_to_last_note(GArray *lines, const char *text)
{
    if (!lines->len)
        return;
    const char **note = &g_array_index(lines, struct outline_line, lines->len - 1).note;
    *note = intern_printf("%s%s%s", *note, **note ? " " : "", text);
}

GArray *outline_whole(const struct stack *stack)
{
    GArray *lines = array_new(struct outline_line);

    ptr_array_for_each(const struct frame, frame, stack->frames)
        add_line(lines, frame, mark_of(frame));
    if (stack->truncated)
        add_to_last_note(lines, "... truncated");
    return lines;
}

/* The frame to stand for all those inside `own`. Under a script, the outer ones are only its
 * interpreter, so that is the innermost of an extension or the runtime. Otherwise it is the
 * library function that the program called. */
static const struct frame *frame_for_callees(const struct stack *stack, guint own)
{
    for (guint i = 0; i < own; i++)
        if (frame_kind(stack->frames->pdata[i]) == FRAME_NATIVE)
            return stack->frames->pdata[i];
    return stack->frames->pdata[own - 1];
}

GArray *outline_folded(const struct stack *stack, unsigned lines_max)
{
    GArray *lines = array_new(struct outline_line);
    guint at, last, more = 0;
    const struct frame *frame = stack_first_program_frame(stack, &at);
    if (!frame)
        return lines;

    const char *noun = frame_kind(frame) == FRAME_GENERATED ? "native frame" : "library frame";
    if (at && lines_max > 1)
        add_line(lines, frame_for_callees(stack, at),
                 intern_printf("(%s)", words_count_of(at, noun).text));
    add_line(lines, frame, mark_of(frame));
    for (last = at; (frame = stack_next_program_frame(stack, &at)); last = at) {
        if (lines->len >= lines_max) {
            more++;
            continue;
        }
        if (at > last + 1)
            add_to_last_note(lines,
                             intern_printf("via %s", words_count_of(at - last - 1, noun).text));
        add_line(lines, frame, mark_of(frame));
    }
    if (more)
        add_to_last_note(lines, intern_printf("... %s", words_count_of(more, "more frame").text));
    else if (stack->truncated)
        add_to_last_note(lines, "... truncated");
    return lines;
}

int words_first_line(const char *text, unsigned columns)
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

const char *words_list(const GPtrArray *names, guint most)
{
    g_autoptr(GString) list = g_string_new(NULL);

    for (guint i = 0; i < MIN(names->len, most); i++)
        g_string_append_printf(list, "%s%s", i ? ", " : "", (const char *)names->pdata[i]);
    if (names->len > most)
        g_string_append_printf(list, " and %u more", names->len - most);
    return intern_or_empty(list->str);
}
