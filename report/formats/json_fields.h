/* Which JSON member holds which field. Writing and reading share these tables, so they agree. */
#ifndef REPORT_FORMATS_JSON_FIELDS_H
#define REPORT_FORMATS_JSON_FIELDS_H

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

#endif
