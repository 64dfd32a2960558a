/* Interned strings, modules and frames. */
#include "report/model/model.h"

#include <inttypes.h>
#include <string.h>

#include "collector/hash.h"

/* The values of one kind. */
struct pool {
    GHashTable *lasting, *scratch;
    GHashFunc hash;
    GEqualFunc equal;
};

static bool in_scratch;

static void *pool_find(struct pool *pool, const void *value)
{
    if (!pool->lasting) {
        pool->lasting = g_hash_table_new(pool->hash, pool->equal);
        pool->scratch = g_hash_table_new_full(pool->hash, pool->equal, g_free, NULL);
    }
    void *found = g_hash_table_lookup(pool->lasting, value);
    return found || !in_scratch ? found : g_hash_table_lookup(pool->scratch, value);
}

/* Takes ownership of a value that pool_find() did not find. */
static void *pool_add(struct pool *pool, void *value)
{
    g_hash_table_add(in_scratch ? pool->scratch : pool->lasting, value);
    return value;
}

static struct pool strings = {.hash = g_str_hash, .equal = g_str_equal};

const char *intern_or_empty(const char *text)
{
    text = text ? text : "";
    g_autofree char *repaired =
        g_utf8_validate(text, -1, NULL) ? NULL : g_utf8_make_valid(text, -1);
    const char *valid = repaired ? repaired : text, *found = pool_find(&strings, valid);
    return found ? found : pool_add(&strings, g_strdup(valid));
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

void strings_add(GPtrArray *list, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(list, (void *)intern_or_empty(text));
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

static struct pool modules = {.hash = module_hash, .equal = module_equal};

const struct module *intern_module(const char *path, const char *build_id)
{
    struct module wanted = {.path = path, .file = path, .build_id = build_id};
    struct module *module = pool_find(&modules, &wanted);
    if (!module) {
        const char *name = path_basename(path), *ending = strstr(name, ".so");
        module = g_memdup2(&wanted, sizeof wanted);
        module->library = ending ? intern_printf("%.*s", (int)(ending - name), name) : NULL;
        pool_add(&modules, module);
    }
    return module;
}

const struct module *intern_module_of_file(const char *file, const char *build_id)
{
    struct module *module = (struct module *)intern_module(intern_string(file), build_id);

    if (strcmp(module->file, file) != 0)
        module->file = g_intern_string(file);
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
        return frame->function && !frame->module ? intern_string("generated code")
                                                 : address_text(frame);
    if (!frame->line)
        return intern_string(path_basename(frame->file));
    return intern_printf("%s:%u", path_basename(frame->file), frame->line);
}

static struct pool frames = {.hash = frame_hash, .equal = frame_equal};

const struct frame *intern_frame(const struct frame *frame)
{
    struct frame *shared = pool_find(&frames, frame);
    if (!shared) {
        shared = g_memdup2(frame, sizeof *frame);
        shared->label = frame->function ? frame->function : address_text(frame);
        shared->place = place_text(frame);
        shared->known_kind = 0;
        pool_add(&frames, shared);
    }
    return shared;
}

void intern_scratch_begin(void)
{
    in_scratch = true;
}

void intern_scratch_end(void)
{
    struct pool *pools[] = {&frames, &modules, &strings};

    for (size_t i = 0; i < G_N_ELEMENTS(pools); i++)
        if (pools[i]->scratch)
            g_hash_table_remove_all(pools[i]->scratch);
    in_scratch = false;
}
