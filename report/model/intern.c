#include "report/model/intern.h"

#include <inttypes.h>
#include <string.h>

#include "collector/hash.h"

enum {
    STRING_BLOCK_BYTES = 64 << 10
};

const char *intern_or_empty(const char *text)
{
    static GStringChunk *strings;
    if (!strings)
        strings = g_string_chunk_new(STRING_BLOCK_BYTES);

    if (!text || g_utf8_validate(text, -1, NULL))
        return g_string_chunk_insert_const(strings, text ? text : "");
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_string_chunk_insert_const(strings, valid);
}

const char *intern_string(const char *text)
{
    return text && *text ? intern_or_empty(text) : NULL;
}

const char *intern_printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return intern_string(text);
}

const char *path_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static guint module_hash(const void *item)
{
    const struct module *module = item;
    return hash_slot(hash_add(hash_add(0, (uintptr_t)module->path), (uintptr_t)module->build_id),
                     32);
}

static gboolean module_equal(const void *left, const void *right)
{
    const struct module *a = left, *b = right;
    return a->path == b->path && a->build_id == b->build_id;
}

const struct module *intern_module(const char *path, const char *build_id)
{
    static GHashTable *modules;
    if (!modules)
        modules = g_hash_table_new(module_hash, module_equal);

    struct module wanted = {.path = path, .build_id = build_id};
    struct module *module = g_hash_table_lookup(modules, &wanted);
    if (!module) {
        const char *name = path_basename(path), *ending = strstr(name, ".so");
        module = g_memdup2(&wanted, sizeof wanted);
        module->library = ending ? intern_printf("%.*s", (int)(ending - name), name) : NULL;
        g_hash_table_add(modules, module);
    }
    return module;
}

static guint frame_hash(const void *item)
{
    const struct frame *frame = item;
    uint64_t hash = hash_add(hash_add(0, frame->offset), (uintptr_t)frame->module);
    return hash_slot(hash_add(hash_add(hash, (uintptr_t)frame->function), frame->line), 32);
}

static gboolean frame_equal(const void *left, const void *right)
{
    const struct frame *a = left, *b = right;
    return a->function == b->function && a->symbol == b->symbol && a->file == b->file &&
           a->line == b->line && a->inlined == b->inlined && a->tail_call == b->tail_call &&
           a->module == b->module && a->offset == b->offset;
}

static const char *address_text(const struct frame *frame)
{
    if (!frame->module)
        return intern_printf("0x%" PRIx64, frame->offset);
    return intern_printf("%s+0x%" PRIx64, path_basename(frame->module->path), frame->offset);
}

static const char *place_text(const struct frame *frame)
{
    if (!frame->file)
        return address_text(frame);
    if (!frame->line)
        return intern_string(path_basename(frame->file));
    return intern_printf("%s:%u", path_basename(frame->file), frame->line);
}

const struct frame *intern_frame(const struct frame *frame)
{
    static GHashTable *frames;
    if (!frames)
        frames = g_hash_table_new(frame_hash, frame_equal);

    struct frame *shared = g_hash_table_lookup(frames, frame);
    if (!shared) {
        shared = g_memdup2(frame, sizeof *frame);
        shared->label = frame->function ? frame->function : address_text(frame);
        shared->place = place_text(frame);
        g_hash_table_add(frames, shared);
    }
    return shared;
}
