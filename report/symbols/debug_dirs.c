#include "report/symbols/debug_dirs.h"

#include <string.h>
#include <sys/stat.h>

#include "report/symbols/elf_file.h"

struct debug_dirs {
    GQueue unread;           /* paths */
    GHashTable *seen;        /* folders, by device and inode: links may form a circle */
    GHashTable *by_build_id; /* arrays of paths */
    GHashTable *by_name;     /* without ".debug" */
};

struct debug_dirs *debug_dirs_new(const char *const *folders)
{
    struct debug_dirs *dirs = g_new(struct debug_dirs, 1);
    *dirs = (struct debug_dirs){
        .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .by_build_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    for (; folders && *folders; folders++)
        g_queue_push_tail(&dirs->unread, g_strdup(*folders));
    return dirs;
}

void debug_dirs_free(struct debug_dirs *dirs)
{
    g_queue_clear_full(&dirs->unread, g_free);
    g_hash_table_unref(dirs->seen);
    g_hash_table_unref(dirs->by_build_id);
    g_hash_table_unref(dirs->by_name);
    g_free(dirs);
}

static void add_file(struct debug_dirs *dirs, const char *path)
{
    Elf *elf = elf_file_open(NULL, path, NULL);
    if (!elf)
        return;
    const char *build_id = elf_file_build_id(elf), *name = path_basename(path);
    elf_end(elf);

    size_t length = strlen(name) - (g_str_has_suffix(name, ".debug") ? strlen(".debug") : 0);
    g_hash_table_insert(dirs->by_name, g_strndup(name, length), g_strdup(path));
    if (!build_id)
        return;
    if (!g_hash_table_contains(dirs->by_build_id, build_id))
        g_hash_table_insert(dirs->by_build_id, (void *)build_id,
                            g_ptr_array_new_with_free_func(g_free));
    g_ptr_array_add(g_hash_table_lookup(dirs->by_build_id, build_id), g_strdup(path));
}

static void add_folder(struct debug_dirs *dirs, const char *path, const struct stat *status)
{
    if (!g_hash_table_add(dirs->seen, g_strdup_printf("%ju %ju", (uintmax_t)status->st_dev,
                                                      (uintmax_t)status->st_ino)))
        return;
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        g_queue_push_tail(&dirs->unread, g_build_filename(path, name, NULL));
}

static void read_all(struct debug_dirs *dirs)
{
    while (dirs->unread.length) {
        g_autofree char *path = g_queue_pop_head(&dirs->unread);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            add_folder(dirs, path, &status);
        else
            add_file(dirs, path);
    }
}

const GPtrArray *debug_dirs_find(struct debug_dirs *dirs, const char *build_id)
{
    read_all(dirs);
    return g_hash_table_lookup(dirs->by_build_id, build_id);
}

const char *debug_dirs_named_like(struct debug_dirs *dirs, const struct module *module)
{
    read_all(dirs);
    return g_hash_table_lookup(dirs->by_name, path_basename(module->file));
}
