#include "collector/own_files.h"

#include <string.h>

#include "collector/common/formats.h"
#include "collector/convert.h"

struct span {
    const char *start;
    size_t bytes;
};

static bool starts_with(struct span span, const char *prefix)
{
    return span.bytes >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

static bool equals(struct span span, const char *word)
{
    return span.bytes == strlen(word) && starts_with(span, word);
}

static bool contains(struct span span, const char *part)
{
    return memmem(span.start, span.bytes, part, strlen(part)) != NULL;
}

/* What follows the last `separator`, or all of it. */
static struct span after_last(struct span span, char separator)
{
    size_t at = span.bytes;
    while (at && span.start[at - 1] != separator)
        at--;
    return (struct span){span.start + at, span.bytes - at};
}

/* Takes the next complete line off `rest`, without its newline. */
static bool take_line(struct span *rest, struct span *line)
{
    const char *newline = memchr(rest->start, '\n', rest->bytes);
    if (!newline)
        return false;
    *line = (struct span){rest->start, (size_t)(newline - rest->start)};
    *rest = (struct span){newline + 1, rest->bytes - line->bytes - 1};
    return true;
}

static struct span last_line(const struct excerpt *excerpt)
{
    return after_last((struct span){excerpt->tail, excerpt->bytes - 1}, '\n');
}

/* `head` is the part of the file's start in which to look for the mark. */
static bool has_signature(const struct excerpt *excerpt, struct span head,
                          const struct format_signature *signature)
{
    if (!signature->start || !starts_with(head, signature->start) ||
        !contains(head, signature->mark))
        return false;
    for (const char *const *start = signature->last_lines; *start; start++)
        if (starts_with(last_line(excerpt), *start))
            return true;
    return !*signature->last_lines;
}

static bool is_operation(struct span name)
{
    static const char *const others[] = {"fork", "thread_exit", "background", "internal"};

    for (unsigned operation = OP_NONE + 1; operation < OP_COUNT; operation++)
        if (equals(name, operation_name(operation)))
            return true;
    for (size_t i = 0; i < LENGTH(others); i++)
        if (equals(name, others[i]))
            return true;
    return false;
}

static bool is_folded_line(struct span line)
{
    struct span weight = after_last(line, ' ');
    if (!weight.bytes || weight.bytes == line.bytes)
        return false;
    for (size_t i = 0; i < weight.bytes; i++)
        if (weight.start[i] < '0' || weight.start[i] > '9')
            return false;

    struct span leaf = after_last((struct span){line.start, line.bytes - weight.bytes - 1}, ';');
    return is_operation(leaf) || equals(leaf, "[no stack]") || starts_with(leaf, "[heapjam: ");
}

/* The format has no room for a mark, but each of our stacks ends in an allocator's function. */
static bool is_folded_report(const struct excerpt *excerpt)
{
    struct span rest = {excerpt->head, excerpt->bytes}, line;

    while (take_line(&rest, &line))
        if (!is_folded_line(line))
            return false;
    return rest.start != excerpt->head && is_folded_line(last_line(excerpt));
}

/* In every version, the process is the first section. */
static bool capture_has_ending(const struct excerpt *excerpt)
{
    struct capture_section process;
    uint32_t ending;
    size_t at = offsetof(struct capture_process, ending);

    if (excerpt->bytes < sizeof(struct capture_header))
        return false;
    memcpy(&process, excerpt->head + offsetof(struct capture_header, sections), sizeof process);
    if (process.offset > excerpt->bytes - at - sizeof ending)
        return false;
    memcpy(&ending, excerpt->head + process.offset + at, sizeof ending);
    return ending != ENDING_NONE;
}

enum file_content file_content_of(const struct excerpt *excerpt)
{
    struct span head = {excerpt->head, excerpt->bytes}, first_line;

    if (!excerpt->bytes)
        return CONTENT_EMPTY;
    if (capture_has_magic(excerpt->head, excerpt->bytes))
        return capture_has_ending(excerpt) ? CONTENT_CAPTURE : CONTENT_CAPTURE_WITHOUT_ENDING;
    for (int format = 0; format_signature(format); format++)
        if (has_signature(excerpt, head, format_signature(format)))
            return CONTENT_REPORT;
    if (take_line(&head, &first_line) &&
        has_signature(excerpt, first_line, &plain_report_signature))
        return CONTENT_REPORT;
    return is_folded_report(excerpt) ? CONTENT_REPORT : CONTENT_FOREIGN;
}
