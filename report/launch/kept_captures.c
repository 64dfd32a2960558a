#include "report/launch/kept_captures.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/display/terminal.h"
#include "report/launch/scratch_captures.h"
#include "report/launch/vacant_path.h"
#include "report/model/report.h"

void kept_captures_init(struct kept_captures *kept, const char *pattern, const char *folder)
{
    *kept = (struct kept_captures){
        .pattern = pattern,
        .folder = folder,
        .links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .paths = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
}

static char *choose_path(struct kept_captures *kept, const char *name)
{
    struct capture_owner owner = scratch_capture_owner(name);
    struct path_request request = {kept->pattern, owner.pid, owner.program, true, kept->paths};
    const char *notice = NULL;
    char *path = vacant_path(&request, kept->has_given_notice ? NULL : &notice);

    if (notice)
        print_notice("%s", notice);
    kept->has_given_notice |= notice != NULL;
    return path;
}

void kept_captures_link(struct kept_captures *kept, const char *name)
{
    if (!kept->pattern)
        return;
    g_autofree char *path = choose_path(kept, name);
    g_autofree char *target = g_build_filename(kept->folder, name, NULL);
    if (!vacant_path_clear(path) || symlink(target, path) != 0)
        return;
    g_hash_table_add(kept->paths, path);
    g_hash_table_insert(kept->links, g_strdup(name), g_steal_pointer(&path));
}

/* The path of the link to a capture. NULL if there was none, or someone has replaced it. */
static const char *find_link(const struct kept_captures *kept, const char *name)
{
    const char *path = g_hash_table_lookup(kept->links, name);
    g_autofree char *target = path ? g_file_read_link(path, NULL) : NULL;
    g_autofree char *wanted = g_build_filename(kept->folder, name, NULL);
    return target && strcmp(target, wanted) == 0 ? path : NULL;
}

void kept_captures_save(struct kept_captures *kept, const char *name,
                        const struct compact_capture *compact)
{
    if (!kept->pattern)
        return;
    const char *link = find_link(kept, name);
    char *path = link ? g_strdup(link) : choose_path(kept, name);

    bool saved = (link || vacant_path_clear(path)) && compact_capture_save(compact, path) >= 0;
    if (!saved && !kept->failures++)
        kept->first_failure = intern_printf("%s: %s", path, g_strerror(errno));
    kept_captures_unlink(kept, name);
    if (link || !saved)
        g_free(path);
    else
        g_hash_table_add(kept->paths, path);
}

void kept_captures_unlink(struct kept_captures *kept, const char *name)
{
    const char *link = find_link(kept, name);
    if (link)
        unlink(link);
    g_hash_table_remove(kept->links, name);
}

bool kept_captures_check(const struct kept_captures *kept)
{
    if (kept->failures == 1)
        print_notice("cannot keep the capture %s", kept->first_failure);
    else if (kept->failures)
        print_notice("cannot keep %u captures. The first was %s", kept->failures,
                     kept->first_failure);
    return !kept->failures;
}

void kept_captures_clear(struct kept_captures *kept, bool folder_stays)
{
    g_autoptr(GList) names = folder_stays ? NULL : g_hash_table_get_keys(kept->links);
    for (GList *name = names; name; name = name->next)
        kept_captures_unlink(kept, name->data);
    g_clear_pointer(&kept->links, g_hash_table_unref);
    g_clear_pointer(&kept->paths, g_hash_table_unref);
}
