/* Reads a large JSON object piece by piece. Only one member, or one item of a list, is a jansson
 * tree at a time, so the memory needed stays near the size of the text. */
#ifndef REPORT_FORMATS_JSON_INPUT_H
#define REPORT_FORMATS_JSON_INPUT_H

#include <jansson.h>

#include "report/formats/json_fields.h"

struct json_input {
    const char *name, *start, *end;
    GHashTable *members; /* key to where its value starts */
    const char *at;      /* the start of the piece that is being read */
    GError **error;
};

/* Every function here that fails returns false, and has set the error. */

/* Finds the members, and checks the limits. Call json_input_close() whatever it returns. */
bool json_input_open(struct json_input *input, const char *text, size_t size);
void json_input_close(struct json_input *input);

/* `value` becomes a new reference, or NULL if the member is absent. */
bool json_input_member(struct json_input *input, const char *key, json_t **value);

typedef bool json_item_reader(struct json_input *input, json_t *item, void *context);

/* Calls `read` for each item of a member that is a list. An absent or null one is empty. */
bool json_input_list(struct json_input *input, const char *key, json_item_reader *read,
                     void *context);

/* The same for a list within a piece. */
bool json_input_items(struct json_input *input, json_t *object, const char *key,
                      json_item_reader *read, void *context);

/* Fills fields of `item` from members of `object`. Those that are absent or null stay as they are.
 */
bool json_input_fields(struct json_input *input, json_t *object, const struct field *fields,
                       void *item);

bool json_input_refuse(struct json_input *input, const char *format, ...) G_GNUC_PRINTF(2, 3);

#endif
