#include "preload/state/session.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/state/allocator.h"
#include "preload/state/observer.h"

struct session session;
void (*session_begin_late)(void);

static struct {
    WHOLE_PAGES struct capture_table table;
    struct collector collector;
    struct collector restarted; /* threads may still be using the first one */
} memory;

static const char *_Atomic remarks[8];

void session_note_start(void)
{
    session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    /* An exec keeps the CPU time of the program before it. */
    session.start_cpu_ns = os_clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    os_zero_on_fork(&session, sizeof session);
}

void session_note_fork(void)
{
    /* Another library's fork handler may have started a thread already. */
    if (!session.has_begun)
        session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
}

uint64_t session_start_realtime_ns(void)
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

/* Threads that libc or the allocator start pass no wrapper. They are counted only if they wait, or
 * are alive at a sample. */
static void publish_threads(struct capture_process *process)
{
    process->threads = larger(larger(session.threads_started + 1, session.threads_seen),
                              larger(session.threads_at_once, 2));
}

static void describe(struct capture_process *process)
{
    if (!process->pid) {
        process->start_realtime_ns = session_start_realtime_ns();
        process->start_monotonic_ns = session.start_ns;
        process->cpus = count_cpus();
        process->depth = (uint32_t)settings.depth;
        memcpy(process->host, session.host, sizeof session.host);
        process->pid = session.pid;
    }
    memcpy(process->command, invocation.command, invocation.command_bytes);
    process->command_bytes = invocation.command_bytes;
    process->allocator = allocator.facts;
    if (observer)
        observer->describe(process);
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

bool session_claim(void)
{
    static bool was_advised; /* a forked child inherits that, and the advice */
    struct utsname system = {0};

    if (atomic_exchange(&session.has_begun, true))
        return false;
    if (!was_advised) {
        was_advised = true;
        os_zero_on_fork(&memory, sizeof memory);
    }
    /* _Fork() and a raw clone run no fork handlers. */
    if (!session.start_ns)
        session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    session.pid = (uint32_t)SYSCALL(getpid);
    SYSCALL(uname, &system);
    memcpy(session.host, system.nodename, sizeof session.host);
    return true;
}

void session_begin(struct capture_table *mapped)
{
    session.is_mapped = mapped != NULL;
    record_in(&memory.collector, mapped ? mapped : &memory.table);
}

void session_restart(void)
{
    if (atomic_exchange(&session.restarted, &memory.restarted))
        return;
    record_in(&memory.restarted, &memory.table);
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
    if (observer)
        observer->describe(process);
    /* A directory has two links of its own, and one for each directory in it. */
    if (SYSCALL(newfstatat, AT_FDCWD, "/proc/self/task", &tasks) == 0 && tasks.st_nlink > 2)
        session.threads_at_once = larger(session.threads_at_once, (uint32_t)tasks.st_nlink - 2);
    publish_threads(process);
}
