/* A running process, as /proc shows it. */
#include "report/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define OWN_FILE_START "/memfd:" ATTACH_FILE_NAME

static bool refuse_for_permission(const struct target *target, GError **error)
{
    g_autofree char *scope = NULL;

    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
        *scope == '3')
        return target_refuse(target, error,
                             "no permission: kernel.yama.ptrace_scope is 3, which "
                             "forbids ptrace until the next boot. " USE_RUN);
    return target_refuse(
        target, error,
        "no permission to trace it with ptrace%s. Run heapjam as root (sudo), which in a container "
        "needs CAP_SYS_PTRACE",
        scope && *scope != '0' ? intern_printf(" (kernel.yama.ptrace_scope is %c)", *scope)
                               : ": it is another user's, or has changed its user");
}

char *target_thread_file(const struct target *target, pid_t thread, const char *name)
{
    g_autofree char *path = g_strdup_printf("task/%d/%s", thread, name);
    return proc_read(target->pid, path);
}

GArray *target_threads(const struct target *target)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/task", target->pid);
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    GArray *threads = array_new(pid_t);

    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        pid_t thread = (pid_t)strtol(name, NULL, 10);
        g_array_append_val(threads, thread);
    }
    return threads;
}

static pid_t first_living_thread(const struct target *target)
{
    g_autoptr(GArray) threads = target_threads(target);

    array_for_each(const pid_t, thread, threads) {
        g_autofree char *status = target_thread_file(target, *thread, "status");
        if (!strchr("ZX", *status_field(status, "State")))
            return *thread;
    }
    return 0;
}

bool target_refuse(const struct target *target, GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *reason = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    /* Any step may fail for that, and in any way. */
    return set_error(error, "cannot attach to %s (pid %d): %s", target->program, target->pid,
                     first_living_thread(target) ? reason : "it has ended");
}

static int open_own(const struct target *target, const char *name, int flags)
{
    g_autofree char *path = g_strdup_printf("task/%d/%s", target->member, name);
    return openat(target->folder, path, flags | O_CLOEXEC);
}

static void read_command(struct target *target)
{
    size_t size = 0;
    g_autofree char *text = proc_read_bytes(target->member, "cmdline", &size);

    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        g_ptr_array_add(target->command, g_strdup(text + at));
}

bool target_open(struct target *target, pid_t pid, GError **error)
{
    *target = (struct target){.pid = pid,
                              .folder = -1,
                              .memory = -1,
                              .command = g_ptr_array_new_with_free_func(g_free),
                              .mappings = array_new(struct mapping)};
    g_autofree char *status = target_thread_file(target, pid, "status");
    g_autofree char *name = target_thread_file(target, pid, "comm");

    /* A thread's id stands for its process. */
    target->pid = *status ? (pid_t)status_number(status, "Tgid") : pid;
    name[strcspn(name, " \n")] = '\0'; /* A process title may go on with arguments. */
    target->program = intern_or_empty(name);
    g_autofree char *path = g_strdup_printf("/proc/%d", target->pid);
    target->folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    target->member = first_living_thread(target);
    if (target->folder < 0 || !target->member)
        return set_error(error, "there is no running process with the pid %d", pid);
    target->memory = open_own(target, "mem", O_RDWR);
    if (target->memory < 0 && errno != ESRCH)
        return refuse_for_permission(target, error);
    target_read_mappings(target);
    read_command(target);
    return true;
}

void target_close(struct target *target)
{
    if (target->folder >= 0)
        close(target->folder);
    if (target->memory >= 0)
        close(target->memory);
    g_array_unref(target->mappings);
    g_ptr_array_unref(target->command);
}

void target_read_mappings(struct target *target)
{
    g_autofree char *text = target_thread_file(target, target->member, "maps");
    char *rest = text;

    g_array_set_size(target->mappings, 0);
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        struct mapping mapping = mapping_parse(line);
        mapping.path = g_intern_string(mapping.path);
        g_array_append_val(target->mappings, mapping);
    }
}

bool mapping_is_libc(const struct mapping *mapping)
{
    const char *name = path_basename(mapping->path);
    return g_str_has_prefix(name, "libc.so.6") || g_str_has_prefix(name, "libc-2.");
}

const struct mapping *target_mapping_named(const struct target *target, const char *start)
{
    array_for_each(const struct mapping, mapping, target->mappings)
        if (g_str_has_prefix(path_basename(mapping->path), start))
            return mapping;
    return NULL;
}

static int compare_with_mapping(const void *address, const void *mapping)
{
    struct range range = ((const struct mapping *)mapping)->range;
    return (*(const uint64_t *)address >= range.end) - (*(const uint64_t *)address < range.start);
}

const struct mapping *target_mapping_at(const struct target *target, uint64_t address)
{
    return bsearch(&address, target->mappings->data, target->mappings->len, sizeof(struct mapping),
                   compare_with_mapping);
}

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size)
{
    return pread(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(target->memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* The host may have closed it, and opened a file of its own with that number. */
int target_open_own_file(const struct target *target, int its_fd)
{
    int place = open_own(target, intern_printf("fd/%d", its_fd), O_PATH), fd = -1;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", place);
    g_autofree char *name = g_file_read_link(path, NULL);

    errno = ENOENT;
    if (name && g_str_has_prefix(name, OWN_FILE_START))
        fd = open(path, O_RDWR | O_CLOEXEC);
    if (place >= 0)
        close(place);
    return fd;
}

int target_open_mapping(const struct target *target, uint64_t start, size_t bytes)
{
    g_autofree char *path =
        g_strdup_printf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->member, start,
                        start + roundup(bytes, (size_t)getpagesize()));
    g_autofree char *name = g_file_read_link(path, NULL);

    /* That is how the kernel names shared memory with no file. */
    errno = ENOENT;
    return name && g_str_has_prefix(name, "/dev/zero") ? open(path, O_RDWR | O_CLOEXEC) : -1;
}

bool target_may_open_mappings(const struct target *target)
{
    const struct mapping *libc = target_mapping_named(target, "libc");
    g_autofree char *path =
        g_strdup_printf("/proc/%d/map_files/%" PRIxPTR "-%" PRIxPTR, target->member,
                        libc ? libc->range.start : 0, libc ? libc->range.end : 0);
    struct stat file;

    return stat(path, &file) == 0;
}

bool target_is_preloaded(const struct target *target, char **capture)
{
    *capture = NULL;
    for (guint i = 0; i < target->mappings->len && !*capture; i++) {
        const struct mapping *mapping = &g_array_index(target->mappings, struct mapping, i);
        char magic[sizeof CAPTURE_MAGIC - 1];
        /* Reading a device's mapping could have an effect. */
        if (mapping->range.end - mapping->range.start >= sizeof(struct capture_table) &&
            mapping->range.end - mapping->range.start < 2 * sizeof(struct capture_table) &&
            *mapping->path == '/' && !mapping->offset &&
            (!g_str_has_prefix(mapping->path, "/dev/") ||
             g_str_has_prefix(mapping->path, "/dev/shm/")) &&
            target_read(target, mapping->range.start, magic, sizeof magic) &&
            memcmp(magic, CAPTURE_MAGIC, sizeof magic) == 0)
            *capture = g_strdup_printf("/proc/%d/root%s", target->member, mapping->path);
    }
    return target_mapping_named(target, "libheapjam");
}
