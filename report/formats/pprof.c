/* A gzipped profile.proto, with the sample types of Go's mutex profile and five more. */
#include "report/formats/formats.h"

#include <glib.h>
#include <string.h>

#include "report/analysis/analysis.h"

/* As much of the protocol buffers wire format as it takes to write a profile. */

enum {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
    WIRE_TYPE_BITS = 3,
    VARINT_BITS = 7,
    VARINT_MORE = 1 << VARINT_BITS,
};

/* One element of a packed repeated field. */
static void protobuf_varint(GByteArray *message, uint64_t value)
{
    do {
        uint8_t byte = value % VARINT_MORE;
        value >>= VARINT_BITS;
        if (value)
            byte |= VARINT_MORE;
        g_byte_array_append(message, &byte, 1);
    } while (value);
}

static void protobuf_number(GByteArray *message, unsigned field, uint64_t value)
{
    protobuf_varint(message, field << WIRE_TYPE_BITS | WIRE_VARINT);
    protobuf_varint(message, value);
}

static void protobuf_bytes(GByteArray *message, unsigned field, const void *bytes, size_t size)
{
    protobuf_varint(message, field << WIRE_TYPE_BITS | WIRE_BYTES);
    protobuf_varint(message, size);
    g_byte_array_append(message, bytes, (unsigned)size);
}

/* Appends `inner` as a field, and frees it. */
static void protobuf_nest(GByteArray *message, unsigned field, GByteArray *inner)
{
    protobuf_bytes(message, field, inner->data, inner->len);
    g_byte_array_unref(inner);
}

/* The numbers of the fields that we write, message by message. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_TIME = 9,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,

    VALUE_TYPE_NAME = 1,
    VALUE_TYPE_UNIT = 2,

    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,

    LABEL_KEY = 1,
    LABEL_TEXT = 2,

    MAPPING_ID = 1,
    MAPPING_LIMIT = 3,
    MAPPING_FILE = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7, /* 8 and 9 are has_filenames and has_line_numbers */
    MAPPING_HAS_INLINE_FRAMES = 10,

    LOCATION_ID = 1,
    LOCATION_MAPPING = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,

    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,

    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_SYMBOL = 3,
    FUNCTION_FILE = 4,
};

/* Those of a list's pprof_types. */
static const char *const units[] = {"count", "nanoseconds", "bytes"};

/* Fields may stand in any order, so each item is written when it is first needed. The tables map
 * the items written to their ids. */
struct profile {
    GByteArray *message;
    GHashTable *strings, *mappings, *functions, *locations;
    const struct report *report;
};

/* Finds the id of an item, counting from 1. Returns whether it is new. */
static bool id_is_new(GHashTable *ids, const void *key, size_t key_bytes, unsigned *id)
{
    g_autoptr(GBytes) bytes = g_bytes_new(key, key_bytes);
    *id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, bytes));
    if (*id)
        return false;
    *id = g_hash_table_size(ids) + 1;
    g_hash_table_insert(ids, g_steal_pointer(&bytes), GUINT_TO_POINTER(*id));
    return true;
}

/* pprof prints strings on the terminal as they are, so they are made safe here. */
static unsigned string_index(struct profile *profile, const char *text)
{
    const char *safe = words_escaped(text);
    unsigned id;
    if (id_is_new(profile->strings, safe, strlen(safe), &id))
        protobuf_bytes(profile->message, PROFILE_STRING, safe, strlen(safe));
    return id - 1;
}

static unsigned mapping_id(struct profile *profile, const struct module *module)
{
    unsigned id;
    if (!id_is_new(profile->mappings, &module, sizeof module, &id))
        return id;
    GByteArray *mapping = g_byte_array_new();
    protobuf_number(mapping, MAPPING_ID, id);
    /* A mapping of the whole address space tells pprof that addresses are the ELF file's own. */
    protobuf_number(mapping, MAPPING_LIMIT, UINT64_MAX);
    protobuf_number(mapping, MAPPING_FILE, string_index(profile, module->path));
    protobuf_number(mapping, MAPPING_BUILD_ID, string_index(profile, module->build_id));
    /* Without these pprof would give stripped code the nearest exported name. */
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        protobuf_number(mapping, field, true);
    protobuf_nest(profile->message, PROFILE_MAPPING, mapping);
    return id;
}

static unsigned function_id(struct profile *profile, const struct frame *frame)
{
    const char *key[] = {frame->label, frame->symbol, frame->file};
    unsigned id;
    if (!id_is_new(profile->functions, key, sizeof key, &id))
        return id;
    GByteArray *function = g_byte_array_new();
    protobuf_number(function, FUNCTION_ID, id);
    protobuf_number(function, FUNCTION_NAME, string_index(profile, frame->label));
    protobuf_number(function, FUNCTION_SYMBOL, string_index(profile, frame->symbol));
    protobuf_number(function, FUNCTION_FILE, string_index(profile, frame->file));
    protobuf_nest(profile->message, PROFILE_FUNCTION, function);
    return id;
}

/* A location is one address: its inlined frames, and last the function that they are in. */
static unsigned location_id(struct profile *profile, const struct frame *const *frames,
                            unsigned count)
{
    unsigned id;
    if (!id_is_new(profile->locations, frames, count * sizeof *frames, &id))
        return id;
    GByteArray *location = g_byte_array_new();
    protobuf_number(location, LOCATION_ID, id);
    if (frames[0]->module)
        protobuf_number(location, LOCATION_MAPPING, mapping_id(profile, frames[0]->module));
    protobuf_number(location, LOCATION_ADDRESS, frames[0]->offset);
    for (unsigned i = 0; i < count; i++) {
        GByteArray *line = g_byte_array_new();
        protobuf_number(line, LINE_FUNCTION, function_id(profile, frames[i]));
        protobuf_number(line, LINE_NUMBER, frames[i]->line);
        protobuf_nest(location, LOCATION_LINE, line);
    }
    protobuf_nest(profile->message, PROFILE_LOCATION, location);
    return id;
}

static unsigned placeholder_id(struct profile *profile, const char *name)
{
    const struct frame *frame = intern_frame(&(struct frame){.function = intern_string(name)});
    return location_id(profile, &frame, 1);
}

static GByteArray *pack_locations(struct profile *profile, const struct stack *stack)
{
    GByteArray *ids = g_byte_array_new();
    const struct frame *const *frames = (const struct frame *const *)stack->frames->pdata;
    for (unsigned first = 0, i = 0; i < stack->frames->len; i++) {
        if (frames[i]->inlined && i + 1 < stack->frames->len)
            continue;
        protobuf_varint(ids, location_id(profile, frames + first, i + 1 - first));
        first = i + 1;
    }
    if (stack->truncated)
        protobuf_varint(ids, placeholder_id(profile, FRAME_TRUNCATED));
    if (!ids->len)
        protobuf_varint(ids, placeholder_id(profile, FRAME_NO_STACK));
    return ids;
}

/* A label and a value type are both a pair of strings. */
static GByteArray *string_pair(struct profile *profile, const char *first, const char *second)
{
    static_assert(LABEL_KEY == VALUE_TYPE_NAME && LABEL_TEXT == VALUE_TYPE_UNIT, "one shape");
    GByteArray *pair = g_byte_array_new();
    protobuf_number(pair, LABEL_KEY, string_index(profile, first));
    protobuf_number(pair, LABEL_TEXT, string_index(profile, second));
    return pair;
}

/* What was not measured has no type, so that it can't be read as zero. */
static const char *type_name(const struct report *report, enum stack_kind kind, size_t unit)
{
    return report_measures(report, kind) || report_events(report, kind).count
               ? stack_lists[kind].pprof_types[unit]
               : NULL;
}

/* Adds a sample for a part of the stack's events. */
static void add_sample(struct profile *profile, const struct stack *stack,
                       const GByteArray *locations, const struct size_range *part)
{
    uint64_t values[] = {part->count, part->wait_ns, stack->returned_bytes};
    GByteArray *packed = g_byte_array_new();

    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        for (size_t unit = 0; unit < G_N_ELEMENTS(units); unit++)
            if (type_name(profile->report, kind, unit))
                protobuf_varint(packed, kind == stack->kind ? values[unit] : 0);

    GByteArray *sample = g_byte_array_new();
    protobuf_bytes(sample, SAMPLE_LOCATIONS, locations->data, locations->len);
    protobuf_nest(sample, SAMPLE_VALUES, packed);
    protobuf_nest(sample, SAMPLE_LABEL, string_pair(profile, "operation", stack->operation));
    protobuf_nest(sample, SAMPLE_LABEL,
                  stack->call ? string_pair(profile, "system_call", stack->call)
                              : string_pair(profile, "size_class", words_size_range(part).text));
    if (report_shown_program(profile->report, stack->program))
        protobuf_nest(sample, SAMPLE_LABEL, string_pair(profile, "program", stack->program));
    if (report_shown_label(profile->report, stack->allocator))
        protobuf_nest(sample, SAMPLE_LABEL, string_pair(profile, "allocator", stack->allocator));
    protobuf_nest(profile->message, PROFILE_SAMPLE, sample);
}

/* Adds one sample for each size class, or for a system call. In a JSON report the classes may lack
 * times or not cover every wait, so the samples are adjusted to add up to the stack's totals. */
static void add_stack(struct profile *profile, const struct stack *stack)
{
    g_autoptr(GByteArray) locations = pack_locations(profile, stack);
    struct size_range rest = {.count = stack->count, .wait_ns = stack->wait_ns};
    for (unsigned i = 0; i < stack->size_classes->len && rest.count && !stack->call; i++) {
        struct size_range waits = g_array_index(stack->size_classes, struct size_range, i);
        waits.count = MIN(waits.count, rest.count);
        if (!waits.wait_ns || waits.count == rest.count)
            waits.wait_ns = (uint64_t)((unsigned __int128)rest.wait_ns * waits.count / rest.count);
        waits.wait_ns = MIN(waits.wait_ns, rest.wait_ns);
        add_sample(profile, stack, locations, &waits);
        rest.count -= waits.count;
        rest.wait_ns -= waits.wait_ns;
    }
    if (rest.count || rest.wait_ns)
        add_sample(profile, stack, locations, &rest);
}

static void add_stacks(struct profile *profile, enum stack_kind kind)
{
    struct waits unattributed = report_unattributed(profile->report, kind);
    struct stack *rest = stack_new(kind, intern_string("unknown"));

    rest->call = kind == STACK_KERNEL ? rest->operation : NULL;
    rest->count = unattributed.count;
    rest->wait_ns = unattributed.wait_ns;
    rest->returned_bytes = profile->report->kernel.returned_bytes;
    ptr_array_for_each(const struct stack, stack, profile->report->stacks[kind]) {
        add_stack(profile, stack);
        saturated_subtract(&rest->returned_bytes, stack->returned_bytes);
    }
    if (rest->count)
        add_stack(profile, rest);
    stack_free(rest);
}

static void add_comment(struct profile *profile, const char *text)
{
    protobuf_number(profile->message, PROFILE_COMMENT, string_index(profile, text));
}

static void add_description(struct profile *profile, const struct report *report)
{
    GByteArray *message = profile->message;
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        for (size_t unit = 0; unit < G_N_ELEMENTS(units); unit++)
            if (type_name(report, kind, unit))
                protobuf_nest(message, PROFILE_SAMPLE_TYPE,
                              string_pair(profile, type_name(report, kind, unit), units[unit]));
    protobuf_number(message, PROFILE_DEFAULT_SAMPLE_TYPE,
                    string_index(profile, report->sort == SORT_WAIT ? "delay" : "contentions"));
    protobuf_nest(message, PROFILE_PERIOD_TYPE, string_pair(profile, "contentions", "count"));
    protobuf_number(message, PROFILE_PERIOD, 1);
    protobuf_number(message, PROFILE_TIME, report_start_ns(report));
    protobuf_number(message, PROFILE_DURATION, report_duration_ns(report));

    add_comment(profile, intern_printf("heapjam: %s", report_title(report)));
    /* The default sample type does not show them. */
    if (report_kernel_matters(report))
        add_comment(profile, "The allocator's system calls matter: see -sample_index=kernel_time.");
    if (report_kind_matters(report, STACK_CPU))
        add_comment(profile, "The allocator's own work matters: see -sample_index=cpu.");
    g_autoptr(GPtrArray) caveats = report_caveats(report);
    ptr_array_for_each(const char, caveat, caveats)
        add_comment(profile, caveat);
}

static void pprof_write(FILE *out, const struct report *report,
                        G_GNUC_UNUSED const struct text_options *options)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    g_autoptr(GHashTable) strings = bytes_table_new();
    g_autoptr(GHashTable) mappings = bytes_table_new();
    g_autoptr(GHashTable) functions = bytes_table_new();
    g_autoptr(GHashTable) locations = bytes_table_new();
    struct profile profile = {message, strings, mappings, functions, locations, report};

    string_index(&profile, ""); /* The format reserves index 0 for it. */
    add_description(&profile, report);
    ptr_array_for_each(const struct module, module, report->modules)
        mapping_id(&profile, module);
    for (enum stack_kind kind = 0; kind < STACK_KINDS; kind++)
        if (stack_lists[kind].pprof_types[0])
            add_stacks(&profile, kind);
    FILE *gzip = gzip_open(out);
    fwrite(message->data, 1, message->len, gzip);
    fclose(gzip);
}

const struct format_writer pprof_writer = {
    .write = pprof_write, .binary = true, .hides_caveats = true};
