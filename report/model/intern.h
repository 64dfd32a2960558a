/* Interned strings, modules and frames: each value is stored once, so equal values are the same
 * pointer. They live as long as the program, except in a scratch period. Not safe from several
 * threads at once. */
#ifndef REPORT_MODEL_INTERN_H
#define REPORT_MODEL_INTERN_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct module {
    const char *path;
    const char *file;     /* the same as the system has it, which need not be UTF-8 */
    const char *build_id; /* in hexadecimal */
    const char *library;  /* "libfoo" for /lib/libfoo.so.2; NULL unless it is named like that */
};

struct frame {
    const char *function; /* demangled */
    const char *symbol;
    const char *file;
    unsigned line;
    bool inlined;
    bool tail_call;
    const struct module *module; /* NULL for code outside any file */
    uint64_t offset;

    /* Filled in by intern_frame(), and never NULL. */
    const char *label; /* the function, or else "libfoo.so+0x1a2b" */
    const char *place; /* "events.c:88", or else "libfoo.so+0x1a2b" */

    uint8_t known_kind; /* frame_kind() keeps its answer here, plus one */
};

/* The interned copy of a string, with invalid UTF-8 replaced. NULL and "" give NULL. */
const char *intern_string(const char *text);
const char *intern_printf(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* As intern_string(), but NULL and "" give "". */
const char *intern_or_empty(const char *text);

/* What follows the last slash. It points into `path`, and is not an interned string. */
const char *path_basename(const char *path);

/* The interned copy of a module, which needs a path, or of a frame. Their strings must be
 * interned. */
const struct module *intern_module(const char *path, const char *build_id);
const struct module *intern_module_of_file(const char *file, const char *build_id); /* any bytes */
const struct frame *intern_frame(const struct frame *frame);

/* For a command that repeats without end. What is first interned between these two calls, such as a
 * sentence with figures, is freed by the second. So load nothing in between, since the symbolizer
 * keeps what it interns, and never keep an interned value in a static variable. They don't nest. */
void intern_scratch_begin(void);
void intern_scratch_end(void);

#endif
