/* Which JSON member holds which field. Writing and reading share these tables, so they agree. */
#ifndef REPORT_FORMATS_JSON_H
#define REPORT_FORMATS_JSON_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#define JSON_REPORT_FORMAT "heapjam-report"

enum {
    JSON_REPORT_VERSION = 1
};

enum field_type {
    FIELD_STRING,
    FIELD_BOOL,
    FIELD_U32,
    FIELD_U64,
    FIELD_VARIABLES, /* a string with one NAME=VALUE a line, which is an object in JSON */
};

enum {
    FIELD_REQUIRED = 1,
    FIELD_ZERO_IS_NULL = 2,
};

/* A table ends with a field that has no key. */
struct field {
    const char *key;
    size_t offset;
    enum field_type type;
    unsigned flags;
};

extern const struct field process_fields[], process_totals_fields[], missing_process_fields[],
    module_fields[], allocator_fields[], listed_allocator_fields[], kernel_fields[],
    kernel_calls_fields[], kernel_stack_fields[], totals_fields[], waiter_fields[], holder_fields[],
    frame_fields[], size_range_fields[], lock_fields[], held_lock_fields[], thread_group_fields[],
    interval_fields[], finding_fields[], report_fields[];

/* json_input.c: Reads a large JSON object one member or list item at a time. Only that value is
 * parsed into a jansson tree, so the memory needed stays near the size of the text. */

/* An object in a file's text. Set the first three fields, and open it. */
struct json_input {
    const char *name, *file;
    GError **error;

    const char *start, *end;
    GHashTable *members; /* key to where its value starts */
    const char *at;      /* the start of the value that is being read */
};

/* Whether these first bytes of a file could be those of a JSON report. */
bool json_report_may_start(const char *text, size_t size);

/* Every function below that fails returns false, and has set the error. */

/* Finds the members, and checks the limits. Call json_input_close() whatever it returns. */
bool json_input_open(struct json_input *input, const char *text, size_t size);
void json_input_close(struct json_input *input);

/* `value` becomes a new reference, or NULL if the member is absent. */
bool json_input_member(struct json_input *input, const char *key, json_t **value);

/* Fills fields of `item` from the members, as json_input_fields() does. */
bool json_input_member_fields(struct json_input *input, const struct field *fields, void *item);

typedef bool json_text_reader(struct json_input *input, const char *text, size_t size,
                              void *context);
typedef bool json_item_reader(struct json_input *input, json_t *item, void *context);

/* Calls `read` with the text of each item of a list member. An absent or null list is empty. */
bool json_input_texts(struct json_input *input, const char *key, json_text_reader *read,
                      void *context);

/* For a json_text_reader to call: parses the current item, and passes it to `read`. */
bool json_input_parse(struct json_input *input, json_item_reader *read, void *context);

/* As json_input_texts(), but `read` gets each item parsed. */
bool json_input_list(struct json_input *input, const char *key, json_item_reader *read,
                     void *context);

/* The same for a list inside an object that is already parsed. */
bool json_input_items(struct json_input *input, json_t *object, const char *key,
                      json_item_reader *read, void *context);

/* Fills fields of `item` from members of `object`. Those that are absent or null stay as they are.
 */
bool json_input_fields(struct json_input *input, json_t *object, const struct field *fields,
                       void *item);

bool json_input_error(struct json_input *input, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
