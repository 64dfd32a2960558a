/* The programs and allocators that --ignore leaves out. */
#include "report/analysis/analysis.h"

#include <fnmatch.h>
#include <string.h>

#include "report/display/display.h"

bool path_is_ignored(const GPtrArray *globs, const char *path)
{
    for (guint i = 0; globs && path && *path && i < globs->len; i++) {
        const char *glob = globs->pdata[i];
        if (fnmatch(glob, strchr(glob, '/') ? path : path_basename(path), 0) == 0)
            return true;
    }
    return false;
}

bool process_is_ignored(const GPtrArray *globs, const struct process *process)
{
    return (process->command->len && path_is_ignored(globs, process->command->pdata[0])) ||
           path_is_ignored(globs, process->executable) || path_is_ignored(globs, process->script);
}

bool allocator_is_ignored(const GPtrArray *globs, const char *label, const char *module)
{
    g_autofree char *name = g_strndup(label, strcspn(label, " "));

    return path_is_ignored(globs, label) || path_is_ignored(globs, name) ||
           path_is_ignored(globs, module);
}

const char *ignore_option_for(const char *path)
{
    g_autoptr(GString) glob = g_string_new(NULL), option = g_string_new("--ignore ");

    for (const char *at = path_basename(path); *at; at++) {
        if (strchr("*?[\\", *at))
            g_string_append_c(glob, '\\');
        g_string_append_c(glob, *at);
    }
    append_shell_word(option, glob->str);
    return intern_string(option->str);
}
