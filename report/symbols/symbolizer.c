#include "report/symbols/symbolizer.h"

#include <inttypes.h>
#include <unistd.h>

#include "report/symbols/host_process.h"
#include "report/symbols/image.h"
#include "report/symbols/root.h"

struct symbolizer {
    struct symbolizer_options options;
    struct debug_dirs *debug_dirs;
    GHashTable *images; /* by an interned string of the CPU, the content id and the path */
};

struct symbolizer *symbolizer_new(const struct symbolizer_options *options)
{
    struct symbolizer *symbolizer = g_new0(struct symbolizer, 1);
    if (options)
        symbolizer->options = *options;
    symbolizer->debug_dirs = debug_dirs_new(symbolizer->options.debug_dirs);
    symbolizer->images = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)image_free);
    elf_version(EV_CURRENT);
    return symbolizer;
}

void symbolizer_free(struct symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    g_hash_table_unref(symbolizer->images);
    debug_dirs_free(symbolizer->debug_dirs);
    g_free(symbolizer);
}

const struct symbolizer_options *symbolizer_options(const struct symbolizer *symbolizer)
{
    return &symbolizer->options;
}

/* A string that identifies the file's content, or NULL if the file may not be the one that ran.
 * Without a build id, it must not have changed since the process started. That is judged by ctime,
 * which unlike mtime can't be set back. */
static const char *content_id_of(const struct module *module, const char *root,
                                 const struct capture_process *process)
{
    struct stat status;
    if (module->build_id)
        return module->build_id;
    int fd = root_open(root, module->file, &status, NULL);
    if (fd < 0)
        return NULL;
    close(fd);
    uint64_t changed_ns =
        (uint64_t)status.st_ctim.tv_sec * 1000000000 + (uint64_t)status.st_ctim.tv_nsec;
    return changed_ns <= process->start_realtime_ns ? intern_printf("at %" PRIu64, changed_ns)
                                                    : NULL;
}

struct image *symbolizer_image(struct symbolizer *symbolizer, const struct module *module,
                               const struct capture_process *process)
{
    const char *content_id =
        module ? content_id_of(module, symbolizer->options.sysroot, process) : NULL;
    unsigned machine = process ? process->machine : EM_NONE;
    const char *key =
        module ? intern_printf("%u:%s:%s", machine, content_id ? content_id : "", module->path)
               : NULL;
    struct image *image = g_hash_table_lookup(symbolizer->images, key);

    if (!image) {
        pid_t pid = process ? host_process_find(process, 0).pid : 0;
        struct file_search search = {
            .module = module,
            .machine = machine,
            .options = &symbolizer->options,
            .debug_dirs = symbolizer->debug_dirs,
            .process_root = pid ? intern_printf("/proc/%d/root", pid) : NULL,
            .process_exe = pid ? intern_printf("/proc/%d/exe", pid) : NULL,
        };
        image = image_new(&search, content_id ? file_find_code(&search) : (struct found_file){0});
        g_hash_table_insert(symbolizer->images, (void *)key, image);
    }
    return image;
}
