/* Tells `heapjam run` which programs this process starts, and what it did if it has no capture. */
#include "preload/exit/exit.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/common/variables.h"
#include "collector/hash.h"
#include "collector/run_folder.h"
#include "preload/base/coarse_clock.h"
#include "preload/base/invocation.h"
#include "preload/base/memory.h"
#include "preload/base/settings.h"
#include "preload/state/state.h"

enum {
    PROBES_MAX = 64
};

static struct exec_notes *table;
static char table_path[PATH_MAX];

/* A note's text, in pieces. */
struct start {
    const char *path, *folders[2];
    enum exec_trouble trouble;
};

long run_folder_map(const char *name, size_t bytes, char path[PATH_MAX])
{
    struct text text = text_in(path, PATH_MAX);

    pattern_expand(&text, settings.run_folder, &(struct pattern_values){0}, 0);
    text_add(&text, "/%s", name);
    long fd = SYSCALL(openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW);
    if (fd < 0)
        return fd;
    long start = SYSCALL(mmap, NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    SYSCALL(close, fd);
    return start;
}

void exec_note_prepare(void)
{
    long start =
        *settings.run_folder ? run_folder_map(EXEC_NOTES_FILE, sizeof *table, table_path) : -ENOENT;
    if (start < 0)
        return;
    memory_add_own((struct range){(uintptr_t)start, (uintptr_t)start + sizeof *table});
    table = (struct exec_notes *)start;
    if (SYSCALL(getppid) == table->short_processes.parent)
        table->short_processes.allocator = allocators[0].facts;
}

void exec_note_unrecorded_exit(void)
{
    /* A child of vfork() has its parent's figures. */
    if (!table || session.has_begun || (session.pid && session.pid != SYSCALL(getpid)))
        return;
    struct short_processes *sum = &table->short_processes;
    struct process_usage usage = session_usage();
    /* It may have an allocator that only a search finds, and be in a signal handler inside that. */
    if (usage.cpu_ns >= RECORDED_CPU_NS)
        session_begin_unthreaded(false);
    if (session.has_begun)
        return;
    for (size_t i = 0; i < LENGTH(session.early); i++) {
        sum->tallies[i].sums[SUM_EVENTS] += session.early[i].weight;
        sum->tallies[i].sums[SUM_WAIT_NS] += session.early[i].wait_ns;
        sum->tallies[i].sums[SUM_FOREIGN_NS] += session.early[i].foreign_ns;
        sum->tallies[i].max_ns = larger(sum->tallies[i].max_ns, session.early[i].max_ns);
    }
    sum->count++;
    sum->unsampled |=
        !coarse_clock_is_running() || !(allocators[0].facts.flags & ALLOCATOR_IS_WRAPPED);
    sum->cpu_ns += usage.cpu_ns;
    sum->system_ns += usage.system_ns;
    sum->minor_faults += usage.minor_faults;
    sum->peak_resident_bytes += usage.peak_resident_bytes;
}

static const char *value_in(char *const environment[], const char *name)
{
    const char *value = environment_value(environment, name);
    return value ? value : "";
}

/* A seccomp filter may keep us from asking. */
bool exec_note_reaches_folder(void)
{
    long error = SYSCALL(faccessat, AT_FDCWD, table_path, F_OK);
    return error != -ENOENT && error != -ENOTDIR && error != -EACCES;
}

/* The current directory would take another system call, so a relative path gets two likely ones. */
static struct start start_of(const char *path, enum exec_path kind, char *const environment[])
{
    if (!environment_preloads_heapjam(environment) || !*value_in(environment, VARIABLE_CAPTURE) ||
        !*value_in(environment, VARIABLE_RUN_FOLDER))
        return (struct start){path, {"", ""}, EXEC_LACKS_VARIABLES};
    if (!exec_note_reaches_folder())
        return (struct start){path, {"", ""}, EXEC_CANNOT_REACH_FOLDER};
    if (kind == EXEC_PATH_NAME_ONLY || *path == '/')
        return (struct start){path, {"", ""}, EXEC_UNTROUBLED};
    if (kind == EXEC_PATH_SEARCHED && !strchr(path, '/'))
        return (struct start){path, {value_in(environ, "PATH"), ""}, EXEC_UNTROUBLED};
    return (struct start){
        path, {value_in(environment, "PWD"), invocation.directory}, EXEC_UNTROUBLED};
}

static uint64_t hash_string(uint64_t hash, const char *string)
{
    do
        hash = hash_add(hash, (uint8_t)*string) * HASH_MULTIPLIER;
    while (*string++);
    return hash;
}

static char *append(char *at, const char *string, size_t bytes, char end)
{
    memcpy(at, string, bytes);
    at[bytes] = end;
    return at + bytes + 1;
}

static void write_note(struct exec_note *note, const struct start *start)
{
    size_t path = strlen(start->path), first = strlen(start->folders[0]),
           second = strlen(start->folders[1]), bytes = path + first + second + 3;
    uint64_t offset = atomic_fetch_add(&table->text_bytes, bytes);

    if (offset > sizeof table->text || bytes > sizeof table->text - offset) {
        table->dropped++;
        return;
    }
    char *at = append(table->text + offset, start->path, path, 0);
    append(append(at, start->folders[0], first, ':'), start->folders[1], second, 0);
    note->trouble = start->trouble;
    /* Release pairs with the acquire in the command's examine(). */
    atomic_store_explicit(&note->text, (uint32_t)offset + 1, memory_order_release);
    table->written++;
}

static struct exec_note *add_note(struct start start)
{
    uint64_t key = hash_string(start.trouble, start.path);
    key = hash_string(hash_string(key, start.folders[0]), start.folders[1]) | 1;

    for (unsigned i = 0; i < PROBES_MAX; i++) {
        struct exec_note *note =
            &table->notes[(hash_slot(key, EXEC_NOTE_BITS) + i) % EXEC_NOTES_MAX];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&note->key, &found, key))
            write_note(note, &start);
        else if (found != key)
            continue;
        note->starts++;
        return note;
    }
    table->dropped++;
    return NULL;
}

struct exec_note *exec_note_add(const char *path, enum exec_path kind, char *const environment[])
{
    return table && path ? add_note(start_of(path, kind, environment)) : NULL;
}

void exec_note_lost_capture(void)
{
    if (table)
        add_note((struct start){invocation.executable, {"", ""}, EXEC_LOST_CAPTURE});
}

void exec_note_take_back(struct exec_note *note)
{
    if (note)
        note->starts--;
}
