/* Reads a large JSON object one member or list item at a time. Only that value is parsed into a
 * jansson tree, so the memory needed stays near the size of the text. */
#ifndef REPORT_FORMATS_JSON_INPUT_H
#define REPORT_FORMATS_JSON_INPUT_H

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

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

bool json_input_error(struct json_input *input, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
