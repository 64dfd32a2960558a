/* One module's code and debug information, each read when it is first needed. */
#ifndef REPORT_SYMBOLS_IMAGE_H
#define REPORT_SYMBOLS_IMAGE_H

#include "report/model/intern.h"
#include "report/symbols/files.h"
#include "report/symbols/symtab.h"
#include "report/symbols/units.h"

struct image {
    const struct module *module; /* NULL for code outside any file */
    struct file_search search;
    struct found_file code_file;
    Elf *code;           /* NULL if the file is gone or has changed */
    unsigned flags;      /* MODULE_PROGRAM and so on */
    GHashTable *exports; /* NULL until image_exports() */

    /* Of the functions of an allocator in it, once allocator_frames.c has looked. */
    struct prefixes {
        const char *public, *private;
    } prefixes;
    bool has_prefixes;

    /* Set by image_read(). */
    Elf *debug, *alt_debug;
    void *debug_bytes; /* if `debug` was unpacked from the code */
    Dwarf *dwarf, *alt_dwarf;
    struct symtab *symtab;
    struct units *units;
    GHashTable *sites; /* by offset */
};

/* What is known of one address. */
struct site {
    struct image *image;
    uint64_t offset;
    const char *symbol;     /* an interned string, or NULL */
    struct scope *function; /* or NULL */
    GPtrArray *frames;      /* const struct frame, innermost first; at least one */
};

/* Takes ownership of `code`, which may be empty. */
struct image *image_new(const struct file_search *search, struct found_file code);
void image_free(struct image *image);

/* Finds and indexes the symbols, unless that is done. */
void image_read(struct image *image);

bool image_exports(struct image *image, const char *symbol);

const struct site *image_site(struct image *image, uint64_t offset);

#endif
