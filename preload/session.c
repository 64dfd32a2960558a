#include "preload/session.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "collector/common/text.h"
#include "preload/launch.h"
#include "preload/output/capture_file.h"
#include "preload/probes/probe.h"
#include "preload/release_stack.h"
#include "preload/settings.h"
#include "preload/unwind/rules.h"
#include "preload/unwind/walk.h"

struct session session;

static struct {
    WHOLE_PAGES struct capture_table table;
    struct collector collector;
    struct collector successor; /* threads may still be using the first when it takes over */
} memory;

static const char *_Atomic remarks[8];

void session_note_birth(void)
{
    session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    /* An exec keeps the CPU time of the program before it. */
    session.start_cpu_ns = os_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    os_forget_on_fork(&session, sizeof session);
}

void session_note_fork(void)
{
    /* Another library's fork handler may have started a thread already. */
    if (!session.has_begun)
        session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
}

uint64_t session_birth_realtime_ns(void)
{
    uint64_t age = session_now();
    return os_clock_ns(CLOCK_REALTIME) - age;
}

static unsigned count_cpus(void)
{
    uint64_t allowed[64] = {0};
    unsigned count = 0;

    SYSCALL(sched_getaffinity, 0, sizeof allowed, allowed);
    for (size_t i = 0; i < LENGTH(allowed); i++)
        for (uint64_t bits = allowed[i]; bits; bits &= bits - 1)
            count++;
    return count;
}

static uint32_t larger(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

/* Threads that libc or the allocator start get past the wrappers. They show only when they wait, or
 * are alive at a sample. */
static void publish_threads(struct capture_process *process)
{
    process->threads = larger(larger(session.threads_started + 1, session.threads_seen),
                              larger(session.threads_at_once, 2));
}

static void describe(struct capture_process *process)
{
    if (!process->pid) {
        process->start_realtime_ns = session_birth_realtime_ns();
        process->start_monotonic_ns = session.start_ns;
        process->cpus = count_cpus();
        process->depth = (uint32_t)settings.depth;
        process->release_stack = release_stack_start != NULL;
        memcpy(process->host, session.host, sizeof session.host);
        process->pid = session.pid;
    }
    memcpy(process->command, launch.command, launch.command_bytes);
    process->command_bytes = launch.command_bytes;
    process->allocator = allocator.facts;
    publish_threads(process);

    struct text text = TEXT_IN(process->remarks);
    for (size_t i = 0; i < LENGTH(remarks) && remarks[i]; i++)
        text_add(&text, "%s%s", i ? "\n" : "", remarks[i]);
}

static void record_in(struct collector *collector, struct capture_table *table)
{
    collector_init(collector, table);
    describe(&table->process);
    session.id = os_clock_ns(CLOCK_MONOTONIC);
    session.collector = collector;
}

void session_begin(void)
{
    static bool is_inherited;
    struct utsname system = {0};

    if (atomic_exchange(&session.has_begun, true))
        return;
    if (!is_inherited) {
        is_inherited = true;
        os_forget_on_fork(&memory, sizeof memory);
        walk_forget_on_fork();
    }
    /* _Fork() and a raw clone run no fork handlers. */
    if (!session.start_ns)
        session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    session.pid = (uint32_t)SYSCALL(getpid);
    SYSCALL(uname, &system);
    memcpy(session.host, system.nodename, sizeof session.host);

    struct capture_table *table = *settings.capture ? capture_file_map() : NULL;
    session.is_mapped = table != NULL;
    record_in(&memory.collector, table ? table : &memory.table);
    rules_begin_session();
}

void session_restart(void)
{
    if (atomic_exchange(&session.successor, &memory.successor))
        return;
    record_in(&memory.successor, &memory.table);
    session_remark("The capture file was cut short while the program ran. The waits recorded "
                   "before that are lost.");
}

bool session_is_ours(void)
{
    return session.collector && session.pid == SYSCALL(getpid);
}

void session_describe(void)
{
    if (session.collector)
        describe(session_process());
}

void session_remark(const char *sentence)
{
    for (size_t i = 0; i < LENGTH(remarks); i++) {
        const char *present = NULL;
        if (atomic_compare_exchange_strong(&remarks[i], &present, sentence) || present == sentence)
            break;
    }
    session_describe();
}

void session_count_threads(int change)
{
    session.threads_started += (uint32_t)change;
    if (session.collector)
        publish_threads(session_process());
}

uint32_t session_number_thread(void)
{
    uint32_t number = ++session.threads_seen;
    publish_threads(session_process());
    return number;
}

void session_sample(uint64_t now)
{
    struct capture_process *process = session_process();
    struct stat tasks = {0};

    process->sampled_ns = now;
    process->cpu_ns = os_clock_ns(CLOCK_PROCESS_CPUTIME_ID) - session.start_cpu_ns;
    process->deferred_frees = session.deferred_frees;
    /* A directory has two links of its own, and one for each directory in it. */
    if (SYSCALL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2)
        session.threads_at_once = larger(session.threads_at_once, (uint32_t)tasks.st_nlink - 2);
    publish_threads(process);
}
