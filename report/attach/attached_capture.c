/* The capture of an attachment. */
#include "report/attach/attach.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/collector.h"
#include "collector/common/command_line.h"
#include "report/allocators/allocators.h"
#include "report/arch/arch.h"
#include "report/display/display.h"
#include "report/launch/launch.h"

#define NO_CALL "The process made no allocator call while heapjam was attached."
#define SHORTEST_SLEEP_NS (50 * MILLISECOND)

enum {
    END_POLLS = 10,
    END_POLL_US = 20000,
};

static int read_table(const struct attachment *attachment, struct file_bytes *file)
{
    lseek(attachment->table, 0, SEEK_SET);
    return file_bytes_read(file, attachment->table);
}

bool attached_capture_peek(const struct attachment *attachment, struct compact_capture *compact)
{
    struct file_bytes file = {0};

    *compact = (struct compact_capture){0};
    bool is_sound = attachment_has_begun(attachment) && read_table(attachment, &file) == 0 &&
                    !compact_capture_make(compact, &file);
    file_bytes_clear(&file);
    return is_sound;
}

static void add_line(char *list, size_t capacity, const char *separator, const char *sentence)
{
    if (*list)
        g_strlcat(list, separator, capacity);
    g_strlcat(list, sentence, capacity);
}

static void add_remark(struct capture_process *process, const char *sentence)
{
    if (!strstr(process->remarks, sentence))
        add_line(process->remarks, sizeof process->remarks, "\n", sentence);
}

static void limit_coverage(struct capture_allocator *allocator, enum coverage coverage,
                           const char *sentence)
{
    allocator->coverage = (uint16_t)MIN(allocator->coverage, coverage);
    add_line(allocator->note, sizeof allocator->note, " ", sentence);
}

/* What the library would have said of a process that never ran it. */
static void describe_process(struct capture_process *process, const struct attachment *attachment)
{
    cpu_set_t cpus;

    process->pid = (uint32_t)attachment->data.pid;
    process->start_realtime_ns = realtime_ns() - (monotonic_ns() - attachment->start_ns);
    process->cpus = sched_getaffinity(attachment->target->member, sizeof cpus, &cpus) == 0
                        ? (uint32_t)CPU_COUNT(&cpus)
                        : g_get_num_processors();
    process->depth = attachment->request.depth;
    process->page_bytes = (uint32_t)getpagesize();
    process->machine = arch_elf_machine;
    g_strlcpy(process->host, g_get_host_name(), sizeof process->host);

    const GPtrArray *words = attachment->target->command;
    struct text text = TEXT_IN(process->command);
    command_line_add(&text, (const char *const *)words->pdata, words->len,
                     g_array_index(attachment->modules, struct host_module, 0).path,
                     attachment->request.arguments);
    process->command_bytes = (uint32_t)text.length + text.cut;
}

static void describe_allocator(struct capture_allocator *allocator,
                               const struct host_module *module)
{
    const char *path = module ? module->path : "";

    g_strlcpy(allocator->name, module && module->is_libc ? "glibc" : "unknown",
              sizeof allocator->name);
    for (const struct allocator_descriptor *const *each = known_allocators; *each; each++)
        if (g_str_has_prefix(path_basename(path), intern_printf("lib%s", (*each)->name)))
            g_strlcpy(allocator->name, (*each)->name, sizeof allocator->name);
    g_strlcpy(allocator->module, path, sizeof allocator->module);
    allocator->coverage = COVERAGE_FULL;
    /* In a library of its own, all code is the allocator's. */
    if (module && !module->is_libc && !module->is_program)
        allocator->code_end = module->dynamic - module->bias;
}

static struct capture_lock *lock_for(struct collector *collector, const struct sleeper *sleeper,
                                     unsigned allocator)
{
    struct capture_lock *lock = collector->table->locks + 1;

    while (lock < collector->table->locks + collector->locks_used && lock->address != sleeper->lock)
        lock++;
    if (lock == collector->table->locks + collector->locks_used)
        lock = lock_add(collector, sleeper->lock, allocator);
    if (sleeper->arena && lock->address) {
        lock->arena = sleeper->arena;
        g_snprintf(lock->name, sizeof lock->name, sleeper->arena > 1 ? "arena %u" : "main arena",
                   sleeper->arena - 1);
    }
    return lock;
}

/* Returns whether a thread slept to the end on a lock that is no known allocator's. */
static bool add_sleepers(struct collector *collector, const struct attachment *attachment)
{
    struct capture_table *table = collector->table;
    bool has_others = false;

    while (collector->locks_used < COLLECTOR_LOCKS && table->locks[collector->locks_used].address)
        collector->locks_used++;
    ptr_array_for_each(const struct sleeper, sleeper, attachment->sleepers.found) {
        int allocator = sleeper_allocator(sleeper, table, attachment->modules);
        uint64_t start_ns = saturated_difference(sleeper->start_ns, attachment->start_ns);
        uint64_t end_ns = saturated_difference(sleeper->end_ns, attachment->start_ns);

        has_others |= allocator < 0 && !sleeper->end_ns;
        if (allocator < 0 || (sleeper->end_ns && end_ns < start_ns + SHORTEST_SLEEP_NS))
            continue;
        struct capture_lock *lock = lock_for(collector, sleeper, (unsigned)allocator);
        if (sleeper->end_ns) {
            lock_count_wait(collector, LANE_SHARED, lock, end_ns - start_ns);
            collector_add(collector, LANE_SHARED,
                          &(struct sample){
                              .role = ROLE_WAITER, .end_ns = end_ns, .wait_ns = end_ns - start_ns});
        } else {
            queue_add(&lock->unfinished, 1, start_ns);
        }
        add_remark(&table->process, "A wait that began before heapjam's hooks were in has no "
                                    "stack, and its time is known only to a tenth of a second.");
    }
    return has_others;
}

static void add_usage(struct capture_process *process, const struct attachment *attachment)
{
    const struct process_usage *first = &attachment->first_usage, *last = &attachment->usage;
    struct host_process host = host_process_find(process, attachment->target->pid);

    process->sampled_ns = (attachment->has_ended ? attachment->sampled_ns : attachment->end_ns) -
                          attachment->start_ns;
    process->cpu_ns = last->cpu_ns - first->cpu_ns;
    process->system_ns = last->system_ns - first->system_ns;
    process->minor_faults = last->minor_faults - first->minor_faults;
    process->start_resident_bytes = first->peak_resident_bytes;
    process->peak_resident_bytes = last->peak_resident_bytes;
    process->threads = MAX(process->threads, last->threads);
    /* A perf map is the process's own if it was written at any time since that started. */
    process->start_age_ns = host.pid ? process->start_realtime_ns - host.start_realtime_ns : 0;
    process->tracer = 0;
}

static void add_ending(struct capture_process *process, const struct attachment *attachment,
                       int pidfd)
{
    struct process_end end = {0};
    g_autofree char *pages = proc_read(attachment->target->pid, "statm");
    bool may_have_exited = attachment->has_ended && !proc_number(pages, 0);

    process->ending = attachment->has_ended ? ENDING_NONE : ENDING_DETACHED;
    /* Its memory goes first, and its status is known only once it has been reaped. */
    for (unsigned i = 0; may_have_exited && i < END_POLLS && !end.has_status;
         i++, g_usleep(END_POLL_US))
        process_end_read_status(&end, pidfd);
    if (end.has_status)
        process->ending = process_ending_of(end.wait_status);
    else if (attachment->has_ended && pidfd >= 0 && !process_has_exited(pidfd))
        process->ending = ENDING_EXEC;
}

/* A call is seen only if it goes through an import slot. Where others could have gone unseen and
 * waited, there is no all-clear. */
static void explain_no_visit(struct capture_table *table, const struct attachment *attachment,
                             bool has_other_sleepers)
{
    const struct capture_process *process = &table->process;

    if (attachment->visits && attachment->data.visit) {
        limit_coverage(table->allocators, COVERAGE_NONE,
                       "Its dynamic loader was locked at each of its allocator calls, so the hooks "
                       "could not go in. Try again, or start it with 'heapjam run'.");
        return;
    }
    if (!attachment->is_in_tree)
        add_remark(&table->process, NO_CALL);
    if (attachment_was_idle(attachment)) {
        table->process.flags |= PROCESS_IS_SAMPLED;
        table->allocators->flags |= ALLOCATOR_IS_WRAPPED | ALLOCATOR_KERNEL_CALLS_SEEN;
    }
    if (has_other_sleepers)
        limit_coverage(table->allocators, COVERAGE_PARTIAL,
                       "Some threads slept on locks that are no known allocator's. One that is "
                       "built into a module is recognised only once it makes a call.");
    if (!attachment_was_idle(attachment) &&
        (process->threads > 1 || g_str_equal(table->allocators->name, "unknown")))
        limit_coverage(
            table->allocators, COVERAGE_NONE,
            "It was busy, and made no call that was seen. Calls through a saved "
            "pointer, or of an allocator that is built in, may pass unseen. 'heapjam run' "
            "sees the waits of those.");
}

static bool maps_memory(const struct host_module *module)
{
    g_autoptr(GArray) imports = host_module_imports(module);

    array_for_each(const struct host_import, import, imports)
        if (g_str_has_prefix(import->name, "mmap"))
            return true;
    return false;
}

/* The library names their allocators as it ends, but a process that has gone idle doesn't
 * run it. */
static void name_unsearched_modules(struct capture_table *table,
                                    const struct attachment *attachment)
{
    g_autoptr(GArray) modules = host_modules_read(attachment->target);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    g_autoptr(GString) names = g_string_new(NULL);

    array_for_each(const struct host_module, module, attachment->modules)
        g_hash_table_add(known, (void *)module->path);
    for (guint i = 0; i < CAPTURE_ALLOCATORS; i++)
        g_hash_table_add(known, (void *)g_intern_string(table->allocators[i].module));
    array_for_each(const struct host_module, module, modules)
        if (!g_hash_table_contains(known, module->path) && maps_memory(module))
            g_string_append_printf(names, "%s%s", names->len ? ", " : "",
                                   path_basename(module->path));
    if (names->len)
        limit_coverage(table->allocators, COVERAGE_PARTIAL,
                       intern_printf("Libraries that were opened meanwhile may hold allocators, "
                                     "whose waits are unseen: %s. Attach again to see them.",
                                     names->str));
}

static bool has_events(const struct capture_table *table)
{
    for (size_t i = 0; i < COLLECTOR_LANES; i++)
        if (table->lanes[i].latest_ns)
            return true;
    return false;
}

static bool has_built_in_allocator(const struct capture_table *table)
{
    for (size_t i = 0; i < CAPTURE_ALLOCATORS; i++)
        if (i ? *table->allocators[i].name && !(table->allocators[i].flags & ALLOCATOR_IS_SPARE)
              : table->allocators[i].flags & ALLOCATOR_IS_MAIN ||
                    table->allocators[i].coverage == COVERAGE_NONE)
            return true;
    return false;
}

static void complete(struct capture_table *table, const struct attachment *attachment, int pidfd)
{
    g_autofree struct collector *collector = aligned_alloc(CAPTURE_ALIGNMENT, sizeof *collector);
    bool has_begun = attachment_has_begun(attachment);

    collector_init(memset(collector, 0, sizeof *collector), table, NULL);
    if (!has_begun) {
        describe_process(&table->process, attachment);
        describe_allocator(table->allocators, attachment->malloc_module);
    } else if (!attachment->reply.has_seen_call && !attachment->data.is_closed &&
               !attachment->is_in_tree && !has_events(table) && !has_built_in_allocator(table)) {
        add_remark(&table->process, NO_CALL);
    }
    if (attachment->began_late && !attachment->is_in_tree)
        add_remark(&table->process,
                   "The report starts late, at the first call that heapjam could see.");
    add_usage(&table->process, attachment);
    add_ending(&table->process, attachment, pidfd);
    bool has_other_sleepers = add_sleepers(collector, attachment);
    if (!has_begun)
        explain_no_visit(table, attachment, has_other_sleepers);
    if (!attachment_was_ended_by_library(attachment) && !attachment->has_ended)
        name_unsearched_modules(table, attachment);
}

bool attached_capture_make(const struct attachment *attachment, int pidfd, bool has_busy_children,
                           struct compact_capture *compact, GError **error)
{
    size_t bytes = sizeof(struct capture_table);
    struct file_bytes file = {0};
    const char *problem = "cannot be read";

    *compact = (struct compact_capture){0};
    if (attachment_has_begun(attachment))
        read_table(attachment, &file);
    else
        file = (struct file_bytes){
            mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes,
            bytes, array_new(struct range)};
    if (file.size == bytes && file.bytes != MAP_FAILED) {
        complete((struct capture_table *)file.bytes, attachment, pidfd);
        if (has_busy_children)
            ((struct capture_table *)file.bytes)->process.flags |= PROCESS_HAS_UNTRACED_CHILDREN;
        /* That may have written to any hole. */
        g_array_set_size(file.extents, 0);
        g_array_append_val(file.extents, ((struct range){0, bytes}));
        problem = compact_capture_make(compact, &file);
    }
    file_bytes_clear(&file);
    if (problem)
        set_error(error, "the capture %s", problem);
    return !problem;
}

bool attached_capture_keep(const struct compact_capture *compact, const struct target *target,
                           const char *pattern)
{
    struct claimed_file file =
        claimed_file_take(&(struct path_request){pattern, target->pid, target->program, true});

    if (!file.error && compact_capture_save(compact, file.path) < 0)
        file.error = errno;
    if (file.error)
        print_notice("cannot write the capture %s: %s", file.path, g_strerror(file.error));
    else if (file.notice)
        print_notice("%s", file.notice);
    claimed_file_release(&file);
    return !file.error;
}
