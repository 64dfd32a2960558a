/* Sees the host install a seccomp filter through libc, and prepares for what that forbids. */
#include "preload/exit/exit.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "collector/common/variables.h"
#include "preload/base/invocation.h"
#include "preload/libc/libc.h"
#include "preload/state/state.h"

enum {
    PATIENCE_MS = 100, /* for the calls that other threads are making */
    POINTER = 1 << 16, /* any will do as an argument to check */
};

void (*sandbox_before_filter)(void);

static struct {
    long (*prctl)(long option, long a, long b, long c, long d);
    long (*syscall)(long number, long a, long b, long c, long d, long e, long f);
} plain;

static bool came_by_variable; /* and not by /etc/ld.so.preload, say */

static bool can_open_files(void)
{
    return SECCOMP_ALLOWS(openat, AT_FDCWD, POINTER, O_RDONLY | O_CLOEXEC) &&
           SECCOMP_ALLOWS(read, 3) && SECCOMP_ALLOWS(close, 3);
}

static bool can_read_usage(void)
{
    return SECCOMP_ALLOWS(getrusage, RUSAGE_SELF) && SECCOMP_ALLOWS(getrusage, RUSAGE_THREAD) &&
           SECCOMP_ALLOWS(clock_gettime, CLOCK_PROCESS_CPUTIME_ID) &&
           SECCOMP_ALLOWS(clock_gettime, CLOCK_THREAD_CPUTIME_ID);
}

static void remark_on_losses(void)
{
    static char remark[400];
    bool can_probe = os_is_readable((uintptr_t)remark);
    const struct {
        bool is_kept;
        const char *words;
    } parts[] = {
        {can_probe, "the callers in stacks"},
        {SECCOMP_ALLOWS(futex, POINTER, FUTEX_WAKE_OP_PRIVATE), "room for more stacks in a file"},
        {SECCOMP_ALLOWS(mprotect, POINTER, PAGE_BYTES, PROT_READ | PROT_WRITE) && can_open_files(),
         "allocators in libraries that are opened later"},
        {can_read_usage(), "CPU time and page faults"},
        {can_read_usage() && can_open_files() && os_may_limit_waits(), "why a lock was held long"},
        {SECCOMP_ALLOWS(prctl, PR_GET_NAME), "threads' names"},
        {os_clock_is_precise(), "times finer than a few milliseconds"},
    };
    char list[sizeof remark];
    struct text text = TEXT_IN(list);

    for (size_t i = 0; i < LENGTH(parts); i++)
        if (!parts[i].is_kept)
            text_add(&text, "%s%s", text.length ? "; " : "", parts[i].words);
    if (!text.length)
        return;
    text = TEXT_IN(remark);
    text_add(&text,
             "The program's seccomp filter forbids some of heapjam's system calls. Waits were "
             "still counted, but from then on these went unseen: %s.",
             list);
    session_remark(remark);
}

static bool is_readable(const void *start, size_t bytes)
{
    /* With no way to ask, a pointer that the host means is trusted. */
    if (!os_is_readable((uintptr_t)&plain))
        return (uintptr_t)start >= PAGE_BYTES;
    for (size_t at = 0; at < bytes; at += PAGE_BYTES)
        if (!os_is_readable((uintptr_t)start + at))
            return false;
    return os_is_readable((uintptr_t)start + bytes - sizeof(uint64_t));
}

/* `call` has the number and the arguments for syscall(). */
static NOINLINE long install(const struct sock_fprog *program, const long call[6])
{
    /* Libraries ask with a bad pointer whether the kernel has filters. */
    if (!is_readable(program, sizeof *program) || !program->len || program->len > BPF_MAXINSNS ||
        !is_readable(program->filter, program->len * sizeof *program->filter))
        return plain.syscall(call[0], call[1], call[2], call[3], call[4], call[5], 0);

    if (sandbox_before_filter)
        sandbox_before_filter();
    stderr_is_original(); /* It remembers, for when it may not ask. */
    unsigned filter = seccomp_add(program->filter, program->len);
    signals_leave_if_forbidden();
    uint64_t deadline_ns = os_clock_ns(CLOCK_MONOTONIC) + PATIENCE_MS * MILLISECOND;
    while (seccomp_has_calls_under_way() && os_clock_ns(CLOCK_MONOTONIC) < deadline_ns)
        continue;

    long result = plain.syscall(call[0], call[1], call[2], call[3], call[4], call[5], 0);
    if (result < 0)
        seccomp_take_back(filter);
    else
        remark_on_losses();
    return result;
}

/* Returns the filter that strict mode comes to, for us. */
static const struct sock_fprog *prepare_strict_mode(void)
{
    static struct sock_filter only_write[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
    };
    static const struct sock_fprog program = {LENGTH(only_write), only_write};

    os_vdso_reads_source = false; /* It also takes the processor's counter away. */
    return &program;
}

static long hooked_prctl(long option, long a, long b, long c, long d)
{
    if ((int)option != PR_SET_SECCOMP)
        return plain.prctl(option, a, b, c, d);
    return install((int)a == SECCOMP_MODE_STRICT ? prepare_strict_mode() : (const void *)b,
                   (const long[]){SYS_prctl, option, a, b, c, d});
}

static NOINLINE long watch_syscall(long number, long a, long b, long c, long d, long e)
{
    if (number == SYS_prctl)
        return (int)hooked_prctl(a, b, c, d, e);
    return install((int)a == SECCOMP_SET_MODE_STRICT ? prepare_strict_mode() : (const void *)c,
                   (const long[]){number, a, b, c, d, e});
}

/* Any other call goes on by a jump, as some return twice or on another stack. */
static long hooked_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    /* Strict mode with flags is another way of asking. */
    bool installs = (int)number == SYS_seccomp
                        ? (int)a == SECCOMP_SET_MODE_FILTER ||
                              ((int)a == SECCOMP_SET_MODE_STRICT && !(int)b && !c)
                        : (int)number == SYS_prctl && (int)a == PR_SET_SECCOMP;

    return installs ? watch_syscall((int)number, a, b, c, d, e)
                    : plain.syscall(number, a, b, c, d, e, f);
}

void sandbox_watch(void)
{
    static const struct redirection hooks[] = {
        {"prctl", hooked_prctl, (void **)&plain.prctl},
        {"syscall", hooked_syscall, (void **)&plain.syscall},
    };
    char **arguments, **environment = environ;
    const struct object *libc = libc_object();

    if ((plain.syscall && !HEAPJAM_ATTACHED) || !libc->map)
        return;
    if (!environment)
        libc_initial_arguments(&arguments, &environment);
    if (!HEAPJAM_ATTACHED)
        seccomp_inherit(environment_value(environment, VARIABLE_SECCOMP));
    came_by_variable = environment_preloads_heapjam(environment);
    plain.syscall = object_find(libc, "syscall");
    /* The symbols may lie in code, which a policy can keep us from changing. */
    if (redirect_everywhere(libc, hooks, LENGTH(hooks)) != 0)
        redirect_callers(libc, hooks, LENGTH(hooks));
    signals_leave_if_forbidden();
    if (seccomp_filter_count)
        remark_on_losses();
}

size_t sandbox_room_for(char *const environment[])
{
    size_t count = 0;

    if (!seccomp_filter_count || !environment ||
        (came_by_variable && !environment_preloads_heapjam(environment)))
        return 1;
    while (environment[count])
        count++;
    return count + 2;
}

char **sandbox_environment(char *const environment[], char *room[])
{
    char **next = room;

    if (sandbox_room_for(environment) == 1)
        return (char **)environment;
    for (; *environment; environment++)
        if (strncmp(*environment, VARIABLE_SECCOMP "=", strlen(VARIABLE_SECCOMP "=")) != 0)
            *next++ = *environment;
    *next++ = seccomp_variable();
    *next = NULL;
    return room;
}
