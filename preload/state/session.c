/* One process's recording. */
#include "preload/state/state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "preload/base/coarse_clock.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/libc/libc.h"
#include "preload/state/call.h"

const struct observer *_Atomic observer;

struct session session;
THREAD_LOCAL struct call call;
void (*session_begin_late)(void);
void (*session_begin_unthreaded)(bool may_query);

/* A forked child finds what these point to zero, and uses it again. */
static struct capture_table *table_in_memory;
static struct collector *first_collector;
static struct collector *second_collector; /* threads may still be using the first one */

static const char *_Atomic remarks[REMARKS_MAX]; /* that forked children inherit */
static uint32_t flags;

static struct process_usage usage_now(void)
{
    struct rusage usage = {0};

    SYSCALL(getrusage, RUSAGE_SELF, &usage);
    return (struct process_usage){
        .cpu_ns = os_clock_ns(CLOCK_PROCESS_CPUTIME_ID),
        .system_ns = timeval_ns(usage.ru_stime),
        .minor_faults = (uint64_t)usage.ru_minflt,
        .peak_resident_bytes = (uint64_t)usage.ru_maxrss << 10,
    };
}

/* Until the program passes the peak of the one that it replaced, the kernel reports that one's. */
static uint64_t own_peak_bytes(struct process_usage usage)
{
    if (usage.peak_resident_bytes > session.start_usage.peak_resident_bytes)
        return usage.peak_resident_bytes;
    uint64_t kib = os_number_after("/proc/self/status", "\nVmHWM:");
    if (kib != OS_NO_NUMBER)
        return kib << 10;
    /* gVisor shows only the present size. */
    kib = os_number_after("/proc/self/status", "\nVmRSS:");
    return kib != OS_NO_NUMBER ? kib << 10 : usage.peak_resident_bytes;
}

struct process_usage session_usage(void)
{
    struct process_usage usage = usage_now();

    return (struct process_usage){
        .cpu_ns = saturated_difference(usage.cpu_ns, session.start_usage.cpu_ns),
        .system_ns = saturated_difference(usage.system_ns, session.start_usage.system_ns),
        .minor_faults = saturated_difference(usage.minor_faults, session.start_usage.minor_faults),
        .peak_resident_bytes = own_peak_bytes(usage),
    };
}

void session_note_start(void)
{
    ticks_choose_clock();
    session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    session.pid = (uint32_t)SYSCALL(getpid);
    /* An exec keeps the figures of the program before it. */
    session.start_usage = usage_now();
    session.start_ticked_ns = os_clock_ns(CLOCK_PROCESS_TICKS);
    memory_zero_on_fork(&session, sizeof session);
}

void session_note_fork(void)
{
    /* Another library's fork handler may have started a thread already. */
    if (session.has_begun)
        return;
    session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    session.pid = (uint32_t)SYSCALL(getpid);
}

uint64_t session_start_realtime_ns(void)
{
    uint64_t age = session_now();
    return os_clock_ns(CLOCK_REALTIME) - age;
}

static uint64_t inode_of(const char *path)
{
    struct stat file = {0};
    SYSCALL(newfstatat, AT_FDCWD, path, &file);
    return file.st_ino;
}

/* Threads that libc or the allocator start pass no wrapper. They are counted only if they wait, or
 * are alive at a sample. */
static void publish_threads(struct capture_process *process)
{
    process->threads = (uint32_t)larger(
        larger(session.threads_started + 1, session.threads_seen),
        larger(session.threads_at_once, libc_is_single_threaded() || HEAPJAM_ATTACHED ? 1 : 2));
}

static void write_remarks(struct text *text, const char *_Atomic const *list)
{
    for (size_t i = 0; i < REMARKS_MAX && list[i]; i++)
        text_add(text, "%s%s", text->length ? "\n" : "", list[i]);
}

/* On a crowded CPU a thread may keep starting at one tick, and stopping before the next. */
static bool ticks_are_fair(void)
{
    double cpu_ns = (double)saturated_difference(os_clock_ns(CLOCK_PROCESS_CPUTIME_ID),
                                                 session.start_usage.cpu_ns);
    double gap_ns = cpu_ns - (double)saturated_difference(os_clock_ns(CLOCK_PROCESS_TICKS),
                                                          session.start_ticked_ns);
    double excess_ns = (gap_ns < 0 ? -gap_ns : gap_ns) - cpu_ns / 2;

    /* The samples make up for a smaller gap, and two standard errors are left to chance. */
    return excess_ns < 2 * (double)coarse_clock.period_ns ||
           excess_ns * excess_ns < 4 * cpu_ns * (double)coarse_clock.period_ns;
}

static void publish_flags(struct capture_process *process)
{
    process->flags = flags | (invocation.keeps_frame_pointers ? PROCESS_KEEPS_FRAME_POINTERS : 0) |
                     (coarse_clock_is_running() && ticks_are_fair() ? PROCESS_IS_SAMPLED : 0) |
                     (SECCOMP_ALLOWS(getrusage, RUSAGE_SELF) ? 0 : PROCESS_LACKS_FAULTS);
}

void session_check_sampling(void)
{
    if (session.collector)
        publish_flags(session_process());
}

static void describe(struct collector *collector)
{
    struct capture_process *process = &collector->table->process;

    if (!process->pid) {
        process->start_realtime_ns = session_start_realtime_ns();
        process->start_monotonic_ns = session.start_ns;
        process->start_cpu_ns = session.start_usage.cpu_ns;
        process->start_system_ns = session.start_usage.system_ns;
        process->start_minor_faults = session.start_usage.minor_faults;
        cpus_note_thread(process);
        process->depth = (uint32_t)settings.depth;
        memcpy(process->host, session.host, sizeof session.host);
        process->user = (uint64_t)SYSCALL(geteuid) + 1;
        process->pid_namespace = inode_of("/proc/self/ns/pid");
        process->time_namespace = (uint32_t)inode_of("/proc/self/ns/time");
        process->page_bytes = (uint32_t)page_bytes();
        process->machine = __ehdr_start.e_machine;
        /* This release and the next pair with the acquire of whoever reads the live capture. */
        __atomic_store_n(&process->pid, session.pid, __ATOMIC_RELEASE);
    }
    memcpy(process->command, invocation.command, invocation.command_bytes);
    __atomic_store_n(&process->command_bytes, invocation.command_bytes, __ATOMIC_RELEASE);
    publish_flags(process);
    memcpy(process->environment, invocation.allocator_variables, sizeof process->environment);
    memcpy(process->preload, invocation.preload, sizeof process->preload);
    for (unsigned i = 0; i < allocator_count; i++)
        collector_set_allocator(collector, i, &allocators[i].facts);
    if (observer)
        observer->describe(process);
    publish_threads(process);

    struct text text = TEXT_IN(process->remarks);
    write_remarks(&text, remarks);
    write_remarks(&text, session.remarks);
}

static bool record_in(struct collector *collector, struct capture_table *table,
                      table_reserver *reserve)
{
    static uint32_t last_id;

    if (!collector || !table || !collector_init(collector, table, reserve))
        return false;
    describe(collector);
    for (unsigned i = 0; i < LENGTH(session.early); i++)
        if (session.early[i].weight)
            collector_add(collector, LANE_SHARED, &session.early[i]);
    session.id = ++last_id;
    session.collector = collector;
    return true;
}

bool session_claim(void)
{
    struct utsname system = {0};

    if (atomic_exchange(&session.has_begun, true))
        return false;
    /* _Fork() and a raw clone run no fork handlers. */
    if (!session.start_ns)
        session.start_ns = os_clock_ns(CLOCK_MONOTONIC);
    if (!coarse_clock.was_sought || HEAPJAM_ATTACHED)
        coarse_clock_find();
    session.first_scale = ticks_first_scale();
    cpus_begin();
    call.pending = 0; /* what is left of a parent's waits in fork() */
    session.pid = (uint32_t)SYSCALL(getpid);
    SYSCALL(uname, &system);
    memcpy(session.host, system.nodename, sizeof session.host);
    return true;
}

bool session_begin(struct capture_table *mapped, table_reserver *reserve)
{
    session.is_mapped = mapped != NULL;
    return record_in(MEMORY_TABLE(first_collector), mapped ? mapped : MEMORY_TABLE(table_in_memory),
                     reserve);
}

bool session_begin_anew(struct collector *collector, struct capture_table *table, bool is_second,
                        uint64_t elapsed_ns)
{
    session.has_begun = session.has_waited = false;
    session.threads_seen = session.threads_at_once = 0;
    memset(session.remarks, 0, sizeof session.remarks);
    memset(session.early, 0, sizeof session.early);
    session.start_ns = os_clock_ns(CLOCK_MONOTONIC) - elapsed_ns;
    session.start_usage = usage_now();
    session.start_ticked_ns = os_clock_ns(CLOCK_PROCESS_TICKS);
    if (is_second)
        session.restarted = collector;
    session_claim();
    return record_in(collector, table, memory_reserve);
}

void session_restart(void)
{
    if (atomic_exchange(&session.has_restarted, true))
        return;
    session.restarted = MEMORY_TABLE(second_collector);
    if (!record_in(second_collector, MEMORY_TABLE(table_in_memory), NULL))
        return;
    session_remark_here("The capture file was cut short while the program ran. The waits recorded "
                        "before that are lost.");
}

bool session_is_ours(void)
{
    long pid = session.collector ? SYSCALL(getpid) : 0;
    return pid == -EPERM || (pid && session.pid == pid);
}

void session_describe(void)
{
    if (session.collector)
        describe(session.collector);
}

static void add_remark(const char *_Atomic *list, const char *sentence)
{
    for (size_t i = 0; i < REMARKS_MAX; i++) {
        const char *present = NULL;
        if (atomic_compare_exchange_strong(&list[i], &present, sentence) || present == sentence)
            break;
    }
    session_describe();
}

void session_remark(const char *sentence)
{
    add_remark(remarks, sentence);
}

void session_remark_here(const char *sentence)
{
    add_remark(session.remarks, sentence);
}

void session_add_flags(uint32_t added)
{
    flags |= added;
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

    process->sampled_ns = now;
    publish_flags(process);
    /* `heapjam attach` reads the rest from outside. */
    if (HEAPJAM_ATTACHED)
        return;
    struct process_usage usage = session_usage();
    /* Under a seccomp filter these may have become unreadable. */
    process->cpu_ns = larger(process->cpu_ns, usage.cpu_ns);
    process->system_ns = larger(process->system_ns, usage.system_ns);
    process->minor_faults = larger(process->minor_faults, usage.minor_faults);
    process->peak_resident_bytes = larger(process->peak_resident_bytes, usage.peak_resident_bytes);
    if (observer)
        observer->describe(process);
    session.threads_at_once = (uint32_t)larger(session.threads_at_once, os_count_threads());
    publish_threads(process);
}

void session_note_setting(struct allocator *allocator, const char *key, int64_t value)
{
    if (allocator_note_setting(allocator, key, value))
        session_describe();
}
