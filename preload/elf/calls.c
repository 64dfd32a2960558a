/* Which function of a loaded object calls which. */
#include "preload/elf/elf.h"

#include "preload/arch/arch.h"

enum {
    /* A library's public functions can make such a gap, as it doesn't call them itself. */
    GAP_MAX_BYTES = 128 << 10,
    /* A linker may merge a smaller function with an equal one elsewhere. */
    DISTINCT_MIN_BYTES = 64,
};

static struct range segment_around(const struct object *object, uintptr_t address, unsigned flags)
{
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, address);
    return segment && (segment->p_flags & flags) == flags ? object_segment_range(object, segment)
                                                          : (struct range){0};
}

struct range object_next_callee(const struct object *object, struct range *code)
{
    struct range text = segment_around(object, code->start, PF_R | PF_X);
    struct call_target target;

    while (text.end && arch_next_target(code, text, &target)) {
        uintptr_t callee = target.slot ? import_target(object, target.slot) : target.function;
        struct range function =
            range_has(text, callee) ? object_function_at(object, callee) : (struct range){0};
        if (function.end && function.start == callee && function.end <= text.end)
            return function;
    }
    return (struct range){0};
}

bool object_calls_import(const struct object *object, struct range function, const char *name)
{
    struct range text = segment_around(object, function.start, PF_R | PF_X);
    struct import_cursor cursor = imports_named(object, name);

    for (void **slot; function.end <= text.end && (slot = import_next(object, &cursor));)
        if (arch_calls_import(function, text, (uintptr_t)slot))
            return true;
    return false;
}

static bool has_bit(const uint8_t *bits, size_t index)
{
    return bits[index / 8] >> index % 8 & 1;
}

static void set_bit(uint8_t *bits, size_t index)
{
    bits[index / 8] |= (uint8_t)(1 << index % 8);
}

void call_graph_start(struct call_graph *graph, const struct object *object, uintptr_t function)
{
    *graph = (struct call_graph){.object = object, .index = object_unwind_index(object)};
    graph->anchor = unwind_index_find(graph->index, function);
    if (graph->anchor > CALL_GRAPH_FUNCTIONS / 2)
        graph->first = graph->anchor - CALL_GRAPH_FUNCTIONS / 2;
    call_graph_add(graph, function);
}

void call_graph_add(struct call_graph *graph, uintptr_t function)
{
    size_t found = unwind_index_find(graph->index, function);

    if (found < graph->index.count && found - graph->first < CALL_GRAPH_FUNCTIONS)
        set_bit(graph->reached, found - graph->first);
}

/* Returns false if there was nothing left to follow. */
static bool follow_calls(struct call_graph *graph)
{
    bool has_followed = false;

    for (size_t i = 0; i < CALL_GRAPH_FUNCTIONS; i++) {
        if (!has_bit(graph->reached, i) || has_bit(graph->followed, i))
            continue;
        set_bit(graph->followed, i);
        has_followed = true;
        struct range rest = unwind_index_function(graph->index, graph->first + i);
        for (struct range callee; (callee = object_next_callee(graph->object, &rest)).end;)
            call_graph_add(graph, callee.start);
    }
    return has_followed;
}

/* The C runtime's destructor lies between everyone's cold code and everyone's ordinary code. */
static bool has_destructor_in(const struct object *object, struct range gap)
{
    const uintptr_t *destructors = (void *)(object->bias + object_dynamic(object, DT_FINI_ARRAY));

    for (size_t i = object_dynamic(object, DT_FINI_ARRAYSZ) / sizeof *destructors; i--;)
        if (range_has(gap, destructors[i]))
            return true;
    return false;
}

/* `step` is 1 or -1. */
static void extend(const struct call_graph *graph, struct range *extent, int step)
{
    for (size_t i = graph->anchor - graph->first; (i += (size_t)step) < CALL_GRAPH_FUNCTIONS;) {
        struct range function = unwind_index_function(graph->index, graph->first + i);
        if (!has_bit(graph->reached, i) || function.end - function.start < DISTINCT_MIN_BYTES)
            continue;
        if (step > 0 && function.start - extent->end <= GAP_MAX_BYTES)
            extent->end = function.end;
        else if (step < 0 && extent->start - function.end <= GAP_MAX_BYTES &&
                 !has_destructor_in(graph->object, (struct range){function.start, extent->start}))
            extent->start = function.start;
        else
            return;
    }
}

struct range call_graph_extent(struct call_graph *graph)
{
    struct range extent = unwind_index_function(graph->index, graph->anchor);

    if (!extent.end)
        return extent;
    while (follow_calls(graph))
        continue;
    extend(graph, &extent, 1);
    extend(graph, &extent, -1);
    return extent;
}
