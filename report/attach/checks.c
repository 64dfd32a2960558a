/* Finds what would make attaching fail, or harm the process, without touching it. */
#include "report/attach/attach.h"

#include "report/launch/launch.h"

#include <linux/seccomp.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    LIBC_TRIES = 50, /* for a program that has only just been executed */
    LIBC_PAUSE_US = 10000,
};

static bool check_thread(const struct target *target, pid_t thread, bool despite_seccomp,
                         GError **error)
{
    g_autofree char *status = target_thread_file(target, thread, "status");
    pid_t tracer = (pid_t)status_number(status, "TracerPid");

    if (tracer) {
        g_autofree char *name = proc_read(tracer, "comm");
        return target_refuse(
            target, error,
            "a debugger or another tracer is attached to it: %s (pid %d). Detach that first",
            g_strchomp(name), tracer);
    }
    if (*status_field(status, "State") == 'T')
        return target_refuse(target, error, "it is stopped. Continue it first, with kill -CONT %d",
                             target->pid);
    if (status_number(status, "Seccomp") == SECCOMP_MODE_STRICT)
        return target_refuse(
            target, error,
            "it is in seccomp's strict mode, which would kill it for any system call of heapjam's");
    if (status_number(status, "Seccomp") && !despite_seccomp)
        return target_refuse(
            target, error,
            "it has a seccomp filter, which may kill it for a system call of heapjam's. If the "
            "filter allows those that docs/safety.md lists, as the default ones of container "
            "engines do, add --despite-seccomp. Otherwise run it without the filter");
    return true;
}

static unsigned count_libcs(const struct target *target)
{
    unsigned count = 0;

    for (guint i = 0; i < target->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(target->mappings, struct mapping, i);
        count += mapping->is_executable && mapping_is_libc(mapping) &&
                 !(i && mapping[-1].is_executable && mapping[-1].path == mapping->path);
    }
    return count;
}

static bool check_libraries(struct target *target, GError **error)
{
    static const char *const tools[][2] = {{"vgpreload_", "valgrind"},
                                           {"libtsan", "ThreadSanitizer"}};

    for (unsigned i = 0;
         i < LIBC_TRIES && !count_libcs(target) && target_mapping_named(target, "ld-linux"); i++) {
        g_usleep(LIBC_PAUSE_US);
        target_read_mappings(target);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(tools); i++)
        if (target_mapping_named(target, tools[i][0]))
            return target_refuse(
                target, error,
                "it runs under %s, which must see all code that runs. Run it without that",
                tools[i][1]);
    if (count_libcs(target) > 1)
        return target_refuse(target, error,
                             "it has several copies of libc, from dlmopen() or LD_AUDIT. " USE_RUN);
    if (count_libcs(target))
        return true;
    if (target_mapping_named(target, "ld-musl") || target_mapping_named(target, "libc.so") ||
        target_mapping_named(target, "libc.musl"))
        return target_refuse(target, error,
                             "it uses musl, and heapjam can attach only with glibc. " USE_RUN);
    return target_refuse(
        target, error,
        "it is statically linked, so it can't load heapjam's library. " LINK_DYNAMICALLY);
}

bool target_check(struct target *target, bool despite_seccomp, GError **error)
{
    g_autoptr(GArray) threads = target_threads(target);

    if (target->pid == getpid() || !target->mappings->len)
        return target_refuse(target, error, "it is %s",
                             target->mappings->len ? "heapjam itself" : "a kernel thread");
    if (flock(target->folder, LOCK_EX | LOCK_NB) != 0)
        return target_refuse(target, error, "another heapjam is attached to it. Stop that first");
    if (threads->len > ATTACH_THREADS_MAX)
        return target_refuse(target, error, "it has more threads than the limit of %d. " USE_RUN,
                             ATTACH_THREADS_MAX);
    array_for_each(const pid_t, thread, threads)
        if (!check_thread(target, *thread, despite_seccomp, error))
            return false;
    return check_libraries(target, error);
}

bool target_has_filter(const struct target *target)
{
    g_autoptr(GArray) threads = target_threads(target);
    bool has_filter = false;

    for (guint i = 0; i < threads->len && !has_filter; i++) {
        g_autofree char *status =
            target_thread_file(target, g_array_index(threads, pid_t, i), "status");
        has_filter = status_number(status, "Seccomp");
    }
    return has_filter;
}
