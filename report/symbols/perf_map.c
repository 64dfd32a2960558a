/* Names generated code from the perf map of its process. */
#include "report/symbols/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/system/system.h"

/* Reads a perf map. Each line is "START SIZE NAME", with both numbers in hexadecimal. */

enum {
    BUFFER_BYTES = 64 << 10,  /* a longer line is skipped */
    READ_BYTES_MAX = 1 << 30, /* of a larger file the end is read, which has the latest entries */
    CODE_BYTES_MAX = 1 << 30, /* a larger size is damage */
};

/* Reads a number and the space after it. The JVM writes "0x" before it, and the others don't. */
static bool read_number(const char **text, uint64_t *number)
{
    const char *at = *text + (g_str_has_prefix(*text, "0x") ? 2 : 0), *first = at;

    for (*number = 0; g_ascii_isxdigit(*at) && !(*number >> 60); at++)
        *number = *number << 4 | (unsigned)g_ascii_xdigit_value(*at);
    *text = at + 1;
    return at > first && *at == ' ';
}

static guint first_from(const GArray *addresses, uint64_t start)
{
    guint low = 0, high = addresses->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(addresses, uint64_t, middle) < start)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add_line(GHashTable *names, const GArray *addresses, const char *line)
{
    uint64_t start, size;
    if (!read_number(&line, &start) || !read_number(&line, &size) || !*line ||
        size > CODE_BYTES_MAX)
        return;

    for (guint i = first_from(addresses, start); i < addresses->len; i++) {
        uint64_t address = g_array_index(addresses, uint64_t, i);
        if (address - start >= size)
            break;
        g_hash_table_insert(names, (void *)address, g_strdup(line));
    }
}

/* Returns a table from each of the addresses that the map covers to its name. `addresses` is
 * sorted, and of uint64_t. A later line replaces an earlier one, and a damaged or unfinished line
 * is skipped. The memory that this takes does not depend on the file's size. */
static GHashTable *perf_map_read(int fd, const GArray *addresses)
{
    GHashTable *names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    char buffer[BUFFER_BYTES];
    struct stat status = {0};

    fstat(fd, &status);
    off_t offset = MAX(status.st_size - READ_BYTES_MAX, 0);
    bool is_in_line = offset > 0;
    for (ssize_t size;
         offset < status.st_size && (size = pread(fd, buffer, BUFFER_BYTES, offset)) > 0;) {
        char *line = buffer;
        for (char *end; (end = memchr(line, '\n', (size_t)(buffer + size - line)));
             line = end + 1) {
            *end = '\0';
            if (!is_in_line && strlen(line) == (size_t)(end - line))
                add_line(names, addresses, line);
            is_in_line = false;
        }
        is_in_line = line == buffer;
        offset += is_in_line ? size : line - buffer;
    }
    return names;
}

/* Finds a process's perf map. */

#define FILE_CLOCK_LAG_NS (SECOND / 100) /* files get the time of the kernel's last tick */
#define EXIT_NS SECOND /* other threads may still generate code after the ending is recorded */

enum {
    HELD_MAX = 256 /* descriptors */
};

struct perf_map_file {
    int fd;              /* for the caller to close; or negative */
    const char *path;    /* as the user would name it; NULL if there is no such file */
    const char *refusal; /* why it is not used, as in "is not a regular file" */
};

/* A process with a /tmp of its own, as it was last seen. These are kept until the program ends. */
struct container {
    struct host_process host;
    int tmp_fd;
};

static GHashTable *containers; /* by key_of() */

/* Who may own a map, and when it may have been written. */
struct terms {
    uint64_t users[2]; /* each an id plus one, or 0 */
    uint64_t earliest_ns, latest_ns;
};

static const char *key_of(const struct capture_process *process)
{
    return intern_printf("%u %" PRIu64, process->pid, process->start_realtime_ns);
}

static const char *name_of(const struct capture_process *process)
{
    return intern_printf("perf-%u.map", process->pid);
}

static struct container *known_container(const struct capture_process *process)
{
    return containers ? g_hash_table_lookup(containers, key_of(process)) : NULL;
}

/* Returns a descriptor of the process's /tmp, or -1 if that is ours or can't be reached. */
static int open_other_tmp(pid_t pid)
{
    g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
    struct stat theirs, ours;
    int fd = pid ? root_open_folder(root, "/tmp") : -1;

    if (fd < 0 || fstat(fd, &theirs) != 0 || stat("/tmp", &ours) != 0 ||
        theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino)
        return MAX(fd, -1);
    close(fd);
    return -1;
}

/* An open folder keeps its file system busy, so none is held without need. Takes `tmp_fd`, unless
 * it returns false. */
static bool hold_if_needed(const struct capture_process *process, struct host_process host,
                           int tmp_fd)
{
    if (!containers)
        containers = g_hash_table_new(NULL, NULL);
    if (g_hash_table_size(containers) == HELD_MAX ||
        (faccessat(tmp_fd, name_of(process), F_OK, 0) != 0 && !runtime_was_asked_for_map(host.pid)))
        return false;
    struct container container = {host, tmp_fd};
    g_hash_table_insert(containers, (void *)key_of(process),
                        g_memdup2(&container, sizeof container));
    return true;
}

void perf_map_file_watch(int capture_fd)
{
    struct capture_process process;

    if (!live_bytes_read_process(capture_fd, &process) || !process.pid || known_container(&process))
        return;
    struct host_process host = host_process_find(&process, 0);
    int tmp_fd = open_other_tmp(host.pid);
    if (tmp_fd >= 0 && !hold_if_needed(&process, host, tmp_fd))
        close(tmp_fd);
}

static const char *refusal_of(const struct stat *status, const struct terms *terms)
{
    uint64_t user = (uint64_t)status->st_uid + 1;
    uint64_t written_ns = timespec_ns(status->st_mtim);
    /* Some file systems and archives keep whole seconds. */
    uint64_t lag_ns = FILE_CLOCK_LAG_NS + (status->st_mtim.tv_nsec ? 0 : SECOND);

    if (user != terms->users[0] && user != terms->users[1])
        return terms->users[0] ? "belongs to another user than the program's"
                               : "may not be the program's: this capture does not name its user";
    if (written_ns + lag_ns < terms->earliest_ns)
        return "is older than the process";
    if (written_ns > terms->latest_ns)
        return "was written after the process was last seen, perhaps by a later one with its pid";
    return NULL;
}

/* `tmp_fd` is a folder, or -errno, and `shown` its name. The map itself may not be a link. */
static struct perf_map_file open_in(int tmp_fd, const char *shown, const char *name,
                                    const struct terms *terms)
{
    struct stat status;
    int fd = tmp_fd < 0 ? -ENOENT : folder_open_file(tmp_fd, name, &status);
    struct perf_map_file file = {.fd = -1};

    if (fd == -ENOENT)
        return file;
    file.path = intern_printf("%s/%s", shown, name);
    if (fd == -EINVAL || fd == -EISDIR)
        file.refusal = "is not a regular file";
    else if (fd < 0)
        file.refusal = intern_printf("can't be read (%s)", g_strerror(-fd));
    else if ((file.refusal = refusal_of(&status, terms)))
        close(fd);
    else
        file.fd = fd;
    return file;
}

static struct perf_map_file open_under(const char *root, const char *folder, const char *shown,
                                       const char *name, const struct terms *terms)
{
    int tmp_fd = root_open_folder(root, folder);
    struct perf_map_file file = open_in(tmp_fd, shown, name, terms);
    if (tmp_fd >= 0)
        close(tmp_fd);
    return file;
}

static struct perf_map_file open_original(const struct capture_process *process,
                                          uint64_t duration_ns, const char *sysroot,
                                          struct terms *terms)
{
    const struct container *known = known_container(process);
    struct host_process host = host_process_find(process, known ? known->host.pid : 0);
    const char *name = name_of(process);

    if (!host.pid || process->ending == ENDING_EXEC)
        terms->latest_ns = process->start_realtime_ns + duration_ns + EXIT_NS;
    const struct host_process *seen = known ? &known->host : &host;
    if (seen->pid) {
        terms->users[1] = (uint64_t)seen->user + 1;
        terms->earliest_ns = MIN(terms->earliest_ns, seen->start_realtime_ns);
    }

    struct perf_map_file file = {.fd = -1};
    if (sysroot)
        file = open_under(sysroot, "/tmp", "the root's /tmp", name, terms);
    int tmp_fd = known ? known->tmp_fd : open_other_tmp(host.pid);
    if (!file.path && tmp_fd >= 0)
        file = open_in(tmp_fd, "the container's /tmp", name, terms);
    else if (!file.path && (host.pid || !sysroot))
        file = open_under(NULL, "/tmp", "/tmp", name, terms);
    if (!known && tmp_fd >= 0 && !hold_if_needed(process, host, tmp_fd))
        close(tmp_fd);
    return file;
}

/* `duration_ns` is how long the process is known to have run since its capture began. A copy in one
 * of the debug folders comes first. That may also be the reader's own file, and of any
 * later time. */
static struct perf_map_file perf_map_file_open(const struct capture_process *process,
                                               uint64_t duration_ns,
                                               const struct symbolizer_options *options)
{
    struct terms terms = {
        .users = {process->user, (uint64_t)geteuid() + 1},
        .earliest_ns = process->start_realtime_ns - process->start_age_ns,
        .latest_ns = UINT64_MAX,
    };
    struct perf_map_file copy = {.fd = -1};

    for (const char *const *dir = options->debug_dirs; dir && *dir && copy.fd < 0; dir++) {
        struct perf_map_file file = open_under(NULL, *dir, *dir, name_of(process), &terms);
        copy = file.path ? file : copy;
    }
    if (copy.fd >= 0)
        return copy;
    terms.users[1] = 0;
    struct perf_map_file original = open_original(process, duration_ns, options->sysroot, &terms);
    return original.fd >= 0 || !copy.path ? original : copy;
}

/* The frames of one capture that are outside any file, with their names from its perf map. */

#define COPY_ADVICE "copy it to a folder, and run 'heapjam report --debug-dir FOLDER CAPTURE'."

struct generated_code {
    GHashTable *frames; /* by address */
    struct perf_map_file file;
    bool is_map_missing;
};

static int by_address(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return ASCENDING(a, b);
}

static GArray *addresses_in(const struct capture *capture)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *addresses = array_new(uint64_t);

    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        const struct capture_stack *stack =
            tally->sums[SUM_EVENTS] && tally->stack ? capture_stack_of(capture, tally) : NULL;
        for (unsigned j = 0; stack && j < stack->depth; j++)
            if (!frame_module(stack->frames[j]) && g_hash_table_add(seen, (void *)stack->frames[j]))
                g_array_append_vals(addresses, &stack->frames[j], 1);
    }
    g_array_sort(addresses, by_address);
    return addresses;
}

static void add_frame(void *address, void *name, void *frames)
{
    struct frame frame = {.symbol = intern_string(name), .offset = (uintptr_t)address};
    runtime_describe_frame(&frame);
    g_hash_table_insert(frames, address, (void *)intern_frame(&frame));
}

struct generated_code *generated_code_new(const struct capture *capture, uint64_t duration_ns,
                                          const struct symbolizer_options *options)
{
    g_autoptr(GArray) addresses = addresses_in(capture);
    struct generated_code *code = g_new(struct generated_code, 1);

    *code = (struct generated_code){.frames = g_hash_table_new(NULL, NULL), .file.fd = -1};
    if (addresses->len)
        code->file = perf_map_file_open(capture->process, duration_ns, options);
    code->is_map_missing = addresses->len && !code->file.path;
    if (code->file.fd >= 0) {
        g_autoptr(GHashTable) names = perf_map_read(code->file.fd, addresses);
        g_hash_table_foreach(names, add_frame, code->frames);
        close(code->file.fd);
    }
    return code;
}

void generated_code_free(struct generated_code *code)
{
    g_hash_table_unref(code->frames);
    g_free(code);
}

const struct frame *generated_code_frame(const struct generated_code *code, uint64_t address)
{
    return g_hash_table_lookup(code->frames, (void *)address);
}

void generated_code_add_remarks(const struct generated_code *code, struct report *report)
{
    if (g_hash_table_size(code->frames)) {
        report_add_hint(report, runtime_warning(report));
        return;
    }

    const char *advice = runtime_advice(report);
    if (code->file.refusal)
        report_add_hint(report,
                        intern_printf("Generated code has no names, because %s %s. If that is "
                                      "the right file, " COPY_ADVICE,
                                      code->file.path, code->file.refusal));
    else if (advice && code->is_map_missing)
        advice = intern_printf("%s If it did write /tmp/perf-PID.map, in a container or on another "
                               "machine, " COPY_ADVICE,
                               advice);
    report_add_hint(report, advice);
}
