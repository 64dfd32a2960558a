/* The report of last resort, made without the heapjam program. */
#include "preload/exit/exit.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "collector/common/cpu_cost.h"
#include "collector/common/variables.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/state/state.h"

/* Whether the tally is in use, and has this role. ROLE_KERNEL stands for every system call. */
static bool tally_has_role(const struct capture_tally *tally, enum role role)
{
    return tally->sums[SUM_EVENTS] &&
           (role == ROLE_KERNEL ? role_is_kernel(tally->role) : tally->role == role);
}

struct table_totals {
    uint64_t count, time_ns, stackless_count;
    union {
        uint64_t returned_bytes, system_ns; /* of system calls; of CPU samples */
    };
};

static struct table_totals totals_of(unsigned first_role, unsigned end_role)
{
    const struct collector *collector = session.collector;
    struct table_totals totals = {0};

    for (uint32_t i = 0; i < collector->tallies_used; i++) {
        const struct capture_tally *tally = &collector->table->tallies[i];
        if (tally->role < first_role || tally->role >= end_role)
            continue;
        totals.count += tally->sums[SUM_EVENTS];
        totals.time_ns += tally->sums[SUM_WAIT_NS];
        totals.stackless_count += tally->stack ? 0 : tally->sums[SUM_EVENTS];
        totals.returned_bytes += tally->sums[SUM_RETURNED_BYTES];
    }
    return totals;
}

static uint64_t table_kernel_cost_ns(void)
{
    const struct capture_process *process = session_process();
    struct table_totals calls = totals_of(ROLE_KERNEL, ROLE_CPU);
    struct kernel_work work = {.time_ns = calls.time_ns,
                               .returned_bytes = calls.returned_bytes,
                               .minor_faults = process->minor_faults,
                               .system_ns = process->system_ns,
                               .grown_bytes = process->peak_resident_bytes,
                               .page_bytes = process->page_bytes};

    for (unsigned role = ROLE_KERNEL; role < ROLE_CPU; role++) {
        calls = totals_of(role, role + 1);
        work.returning_calls += calls.returned_bytes ? calls.count : 0;
    }
    return kernel_cost_ns(&work);
}

bool table_cpu_matters(uint64_t least_ns)
{
    struct table_totals samples = totals_of(ROLE_CPU, ROLE_END);
    uint64_t kernel_ns = table_kernel_cost_ns();
    uint64_t cost_ns = cpu_cost_ns(kernel_ns, samples.time_ns, samples.system_ns);

    return (samples.time_ns >= least_ns || kernel_ns > NEGLIGIBLE_CPU_NS) &&
           cpu_cost_reaches(cost_ns, session_process()->cpu_ns, MODERATE_CPU_PERCENT);
}

enum {
    SUMMARY_FRAMES = 6,
    STACKS_MAX = 1000,
};

static uint64_t deadline_ns;

struct rank {
    const struct capture_tally *first;
    uint64_t count, wait_ns;
};

__attribute__((format(printf, 2, 3))) static void print_line(int fd, const char *format, ...)
{
    char line[PATH_MAX + 256];
    struct text text = TEXT_IN(line);
    va_list arguments;

    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    text_make_printable(&text, 0);
    line[text.length] = '\n';
    os_write(fd, line, text.length + 1, deadline_ns);
}

static uint64_t weight(const struct rank *rank)
{
    bool by_time = settings.sort == SORT_WAIT || rank->first->role >= ROLE_KERNEL;
    return by_time ? rank->wait_ns : rank->count;
}

/* A stack's tallies are scattered over the shards and lanes. Returns how many stacks there are. */
static size_t add_up(struct rank *ranks, size_t slots, enum role role)
{
    size_t count = 0;

    memset(ranks, 0, slots * sizeof *ranks);
    for (uint32_t i = 0; i < slots / 2; i++) {
        const struct capture_tally *tally = &session.collector->table->tallies[i];
        if (!tally_has_role(tally, role) || !tally->stack)
            continue;
        size_t at = tally->stack % slots;
        while (ranks[at].first &&
               (ranks[at].first->stack != tally->stack || ranks[at].first->role != tally->role))
            at = (at + 1) % slots;
        count += !ranks[at].first;
        ranks[at].first = tally;
        ranks[at].count += tally->sums[SUM_EVENTS];
        ranks[at].wait_ns += tally->sums[SUM_WAIT_NS];
    }
    return count;
}

static void print_stack(int fd, const struct rank *rank, size_t place, unsigned frames)
{
    const struct capture_table *table = session.collector->table;
    const struct capture_stack *stack = (const void *)&table->stack_words[rank->first->stack];
    const char *operation = operation_name(rank->first->operation);

    operation = operation ? operation : "inside the allocator";
    if (rank->first->role == ROLE_WAITER)
        print_line(fd, "#%lu  %lu waits   %lu us total   %s", place, rank->count,
                   rank->wait_ns / 1000, operation);
    else if (rank->first->role == ROLE_CPU)
        print_line(fd, "CPU #%lu  %lu samples   %lu us total   %s", place, rank->count,
                   rank->wait_ns / 1000, operation);
    else
        print_line(fd, "system call #%lu  %lu calls   %lu us total   %s from %s", place,
                   rank->count, rank->wait_ns / 1000,
                   kernel_call_name(rank->first->role - ROLE_KERNEL), operation);
    for (unsigned i = 0; i < stack->depth && i < frames; i++) {
        const struct capture_module *module = &table->modules[frame_module(stack->frames[i])];
        print_line(fd, "      %s+0x%lx", &table->paths[module->path],
                   frame_offset(stack->frames[i]));
    }
}

static void print_stacks(int fd, enum role role, uint64_t top, unsigned frames)
{
    static struct {
        struct rank ranks[2 * COLLECTOR_TALLIES];
    } * table;
    if (!MEMORY_TABLE(table))
        return;

    struct rank *ranks = table->ranks;
    size_t slots = 2 * (size_t)session.collector->tallies_used;
    size_t count = add_up(ranks, slots, role);

    for (size_t place = 1; place <= count && place <= top && place <= STACKS_MAX; place++) {
        struct rank *best = NULL;
        for (struct rank *rank = ranks; rank < ranks + slots; rank++)
            if (rank->first && (!best || weight(rank) > weight(best)))
                best = rank;
        if (best) {
            print_stack(fd, best, place, frames);
            best->first = NULL;
        }
    }
}

static void print_totals(int fd)
{
    const struct collector *collector = session.collector;
    const struct capture_process *process = session_process();
    struct table_totals waits = totals_of(ROLE_WAITER, ROLE_WAITER + 1);
    uint64_t unfinished = 0;

    for (uint32_t i = 0; i < collector->locks_used; i++)
        unfinished += queue_load(&collector->table->locks[i].unfinished).count;

    print_line(fd,
               "heapjam: %s (pid %u), %s, %u threads, %lu ms: %lu waits for allocator locks "
               "took %lu us",
               invocation.program, process->pid, allocators[0].facts.name, process->threads,
               process->sampled_ns / MILLISECOND, waits.count, waits.time_ns / 1000);
    if (waits.stackless_count || unfinished)
        print_line(fd, "%lu of them have no stack, and %lu more had not ended.",
                   waits.stackless_count, unfinished);
    for (unsigned i = 0; i < allocator_count; i++)
        if (allocators[i].facts.coverage != COVERAGE_FULL)
            print_line(fd, "Not every wait could be seen. %s", allocators[i].facts.note);
}

static void print_remarks(int fd)
{
    for (const char *line = session_process()->remarks; *line; line += *line == '\n') {
        size_t bytes = strcspn(line, "\n");
        char remark[sizeof session_process()->remarks];
        struct text text = TEXT_IN(remark);
        text_add_bytes(&text, line, bytes);
        print_line(fd, "%s", remark);
        line += bytes;
    }
}

static void print_kernel_totals(int fd)
{
    const struct capture_process *process = session_process();
    struct table_totals calls = totals_of(ROLE_KERNEL, ROLE_CPU);

    print_line(fd,
               "The allocator's %lu system calls took %lu us and gave back %lu KiB. With at most "
               "%lu KiB resident, there were %lu page faults and %lu us of system time.",
               calls.count, calls.time_ns / 1000, calls.returned_bytes >> 10,
               process->peak_resident_bytes >> 10, process->minor_faults,
               process->system_ns / 1000);
}

static void print_report(int fd, uint64_t top, unsigned frames, const char *reason)
{
    bool shows_cpu = table_cpu_matters(0);
    bool shows_calls = shows_cpu && table_kernel_cost_ns() > NEGLIGIBLE_CPU_NS;

    top = settings.top ? settings.top : top;
    print_totals(fd);
    if (shows_calls)
        print_kernel_totals(fd);
    if (shows_cpu)
        print_line(fd, "The allocator's calls took about %lu ms of %lu ms of CPU time.",
                   totals_of(ROLE_CPU, ROLE_END).time_ns / MILLISECOND,
                   session_process()->cpu_ns / MILLISECOND);
    if (!session.has_waited && !shows_cpu)
        return;
    print_remarks(fd);
    print_line(fd, "There are no names, because %s. addr2line takes these offsets.", reason);
    print_stacks(fd, ROLE_WAITER, top, frames);
    if (shows_calls)
        print_stacks(fd, ROLE_KERNEL, top, frames);
    if (shows_cpu)
        print_stacks(fd, ROLE_CPU, top, frames);
}

static void save_capture(const char *reason)
{
    static struct output_file saved;
    char pattern[PATH_MAX + 16];
    struct text text = TEXT_IN(pattern);

    text_add(&text, "%s.capture", settings.log);
    int fd = output_file_open(&saved, pattern, true);
    if (fd < 0)
        return;
    int error = capture_write(fd, deadline_ns);
    SYSCALL(close, fd);
    if (error)
        warn("cannot write the capture %s: %s", saved.path, os_error(error));
    else
        warn("there is no %s log, because %s; make it with: heapjam report --format %s %s",
             format_name(settings.format), reason, format_name(settings.format), saved.shown);
}

void plain_report_write(struct destination to, const char *reason)
{
    deadline_ns = to.deadline_ns;
    /* The program may have written a part of the log before it failed. */
    if (to.log_is_ours) {
        SYSCALL(ftruncate, to.log, 0);
        SYSCALL(lseek, to.log, 0, SEEK_SET);
    }
    if (to.log_is_ours && settings.format != FORMAT_TEXT)
        save_capture(reason);
    else if (to.log >= 0)
        print_report(to.log, TOP_IN_LOG, CAPTURE_DEPTH_MAX, reason);
    if (to.summary)
        print_report(STDERR_FILENO, TOP_IN_SUMMARY, SUMMARY_FRAMES, reason);
}
