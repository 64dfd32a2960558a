/* Which function of a loaded object calls which. It needs no symbols: the unwind table says where
 * functions start, and bytes that aren't a call are very unlikely to point at exactly a start. */
#ifndef PRELOAD_ELF_CALLS_H
#define PRELOAD_ELF_CALLS_H

#include "preload/elf/object.h"

/* Returns the next function of the object that `code` calls or jumps to, directly or through an
 * import slot, and moves the start of `code` past that call. Empty if there is no other. */
struct range object_next_callee(const struct object *object, struct range *code);

bool object_calls_import(const struct object *object, struct range function, const char *name);

enum {
    CALL_GRAPH_FUNCTIONS = 1 << 13
};

/* Finds the code of a static library within the object that it was linked into. */
struct call_graph {
    const struct object *object;
    struct unwind_index index;
    size_t anchor, first; /* in that index; the bits count from `first` */
    uint8_t reached[CALL_GRAPH_FUNCTIONS / 8], followed[CALL_GRAPH_FUNCTIONS / 8];
};

/* Each takes a function that is certainly the library's. Only those near the first are looked at.
 */
void call_graph_start(struct call_graph *graph, const struct object *object, uintptr_t function);
void call_graph_add(struct call_graph *graph, uintptr_t function);

/* The stretch of code that holds those functions and what they call, or empty. The linker keeps a
 * library's code together, apart from the start-up code and cold paths, which this leaves out. */
struct range call_graph_extent(struct call_graph *graph);

#endif
