/* Reading the file that an object was loaded from: it has the symbol table, and reading data from
 * it adds no pages to the host's memory. One thread at a time, with 6 KiB of stack. */
#ifndef PRELOAD_ELF_FILE_H
#define PRELOAD_ELF_FILE_H

#include "preload/elf/object.h"

struct object_file {
    const struct object *object;
    long fd; /* negative if the file is gone, or is no longer the one that was loaded */
    ElfW(Ehdr) header;
};

/* It may hold a descriptor until object_file_close(). */
void object_file_open(struct object_file *file, const struct object *object);
void object_file_close(const struct object_file *file);

enum {
    PIECE_OVERLAP_BYTES = 128
};

/* Start from all zero. Pieces overlap, so anything up to that size lies whole in one of them. */
struct data_piece {
    const char *bytes; /* aligned as `address` is; valid until the next call of anything here */
    size_t size;
    uintptr_t address;
    struct range rest;
    unsigned next_part;
};

/* Gives the next piece of the object's constants. With no file, it is read in memory. */
bool object_file_next_constants(const struct object_file *file, struct data_piece *piece);

/* The loaded function within `within` whose name is the shortest that ends in `stem`, or empty. */
struct range object_file_function(const struct object_file *file, const char *stem,
                                  struct range within);

#endif
