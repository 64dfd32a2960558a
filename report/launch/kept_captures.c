/* The captures that `heapjam run --capture` keeps. */
#include "report/launch/launch.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "report/display/display.h"

void kept_captures_init(struct kept_captures *kept, const char *pattern, const char *folder)
{
    *kept = (struct kept_captures){
        .pattern = pattern,
        .folder = folder,
        .links = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
}

static struct claimed_file claim_path(struct kept_captures *kept, const char *name)
{
    struct capture_owner owner = scratch_capture_owner(name);
    struct claimed_file file =
        claimed_file_take(&(struct path_request){kept->pattern, owner.pid, owner.program, true});

    if (file.notice && !kept->has_given_notice)
        print_notice("%s", file.notice);
    kept->has_given_notice |= file.notice != NULL;
    return file;
}

void kept_captures_link(struct kept_captures *kept, const char *name)
{
    if (!kept->pattern)
        return;
    struct claimed_file file = claim_path(kept, name);
    g_autofree char *target = g_build_filename(kept->folder, name, NULL);

    if (!file.error && unlink(file.path) == 0 && symlink(target, file.path) == 0)
        g_hash_table_insert(kept->links, g_strdup(name), g_strdup(file.path));
    claimed_file_release(&file);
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
    struct claimed_file file =
        link ? (struct claimed_file){g_strdup(link), .fd = -1} : claim_path(kept, name);

    if (!file.error && compact_capture_save(compact, file.path) < 0)
        file.error = errno;
    if (file.error && !kept->failures++)
        kept->first_failure = intern_printf("%s: %s", file.path, g_strerror(file.error));
    claimed_file_release(&file);
    kept_captures_unlink(kept, name);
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
}
