#include "report/symbols/symbolizer.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "report/symbols/files.h"
#include "report/symbols/image.h"

struct symbolizer {
    struct symbolizer_options options;
    GHashTable *images; /* by an interned string of the content id and the path */
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    if (options)
        symbolizer->options = *options;
    symbolizer->images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)image_free);
    elf_version(EV_CURRENT);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    g_hash_table_unref(symbolizer->images);
    g_free(symbolizer);
}

/* A string that identifies the file's content, or NULL if the file may not be the one that ran.
 * Without a build id, it must not have changed since the process started. That is judged by ctime,
 * which unlike mtime can't be set back. */
static const char *content_id_of(const struct module *module, const struct capture_process *process)
{
    struct stat status;
    if (module->build_id)
        return module->build_id;
    if (stat(module->path, &status) != 0)
        return NULL;
    uint64_t changed_ns =
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    return changed_ns <= process->start_realtime_ns ? intern_printf("at %" PRIu64, changed_ns)
                                                    : NULL;
}

struct image *symbolizer_image(struct symbolizer *symbolizer, const struct module *module,
                               const struct capture_process *process)
{
    const char *content_id = module ? content_id_of(module, process) : NULL;
    const char *key =
        module ? intern_printf("%s:%s", content_id ? content_id : "", module->path) : NULL;
    struct image *image = g_hash_table_lookup(symbolizer->images, key);

    if (!image) {
        image = image_new(module, content_id ? file_find_code(module, process->pid) : NULL,
                          &symbolizer->options);
        g_hash_table_insert(symbolizer->images, (void *)key, image);
    }
    return image;
}
