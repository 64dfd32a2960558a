#include "report/symbols/proc.h"

#include <string.h>

char *proc_read(pid_t pid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    char *text = NULL;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : g_strdup("");
}

const char *proc_field(const char *line, unsigned index)
{
    for (line += strspn(line, " \t"); index--; line += strspn(line, " \t"))
        line += strcspn(line, " \t\n");
    return line;
}

uint64_t proc_number(const char *line, unsigned index)
{
    return g_ascii_strtoull(proc_field(line, index), NULL, 10);
}

const char *status_field(const char *status, const char *label)
{
    g_autofree char *start = g_strdup_printf("\n%s:\t", label);
    const char *line = strstr(status, start);
    return line ? line + strlen(start) : "";
}

uint64_t status_number(const char *status, const char *label)
{
    return proc_number(status_field(status, label), 0);
}

const char *stat_fields(const char *stat)
{
    const char *name_end = strrchr(stat, ')');
    return name_end ? proc_field(name_end, 1) : "";
}
