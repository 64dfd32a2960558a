/* Starts the library, in three steps. */
#include "preload/startup.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/base/valgrind.h"
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/record/record.h"
#include "preload/state/call.h"
#include "preload/unwind/unwind.h"

bool has_started;

static bool is_disabled; /* the wrappers only forward */
static bool is_configured, has_threads;

static alignas(16) char own_stack[128 << 10];
static atomic_bool is_own_stack_taken;

/* The host may be on a small fibre, or near the end of its stack. */
static void run_on_own_stack(void (*step)(void *), const void *argument)
{
    int saved_errno = errno;
    signal_mask mask = os_block_signals();

    /* Either one step has led to another, and we are on it, or two threads are racing. Waiting for
     * the other could deadlock, as this one may hold a lock of the allocator's. */
    if (atomic_exchange(&is_own_stack_taken, true)) {
        step((void *)argument);
    } else {
        own_stack_call(step, (void *)argument, own_stack, sizeof own_stack);
        is_own_stack_taken = false;
    }
    os_restore_signals(mask);
    errno = saved_errno;
}

/* Does nothing if another thread has begun to. Safe under the allocator's locks. */
static void begin_session(void *unused)
{
    (void)unused;
    if (!session_claim())
        return;
    scheduler_begin_session();
    memory_check_limits();
    if (!(*settings.capture && mapped_capture_begin()) &&
        !(walk_prepare() && session_begin(NULL, NULL)))
        warn("there is no memory for heapjam's tables, so this process is not traced; its limits "
             "on address space and data (ulimit -v, -d) must leave 256 MiB free%s",
             seccomp_filter_count ? ", and its seccomp filter must allow mmap" : "");
    else
        rule_cache_load_libunwind(0);
    rule_cache_begin_session();
}

static void begin_session_late(void)
{
    if (!session.has_begun)
        run_on_own_stack(begin_session, NULL);
}

/* It must leave its parent's memory alone. */
static bool is_vfork_child(void)
{
    return session.pid && session.pid != SYSCALL(getpid);
}

static void prepare_for_filter(void)
{
    if (is_vfork_child())
        return;
    session.has_begun_early |= !session.has_begun;
    startup_before_thread(NULL);
}

/* Such a process is not worth a warning, or room that a threaded one may need. And the loader
 * allocates while its list of objects is half changed. */
static void begin_session_unthreaded(bool may_query)
{
    if (session.stays_unrecorded || is_vfork_child() || loader.debug->r_state != RT_CONSISTENT)
        return;
    session.stays_unrecorded = !memory_check_limits() || !mapped_capture_has_room();
    if (session.stays_unrecorded)
        return;
    session.has_begun_early = true;
    startup_for_threads();
    search_before_thread(NULL, !may_query || seccomp_filter_count);
}

/* A second copy would take the hooks from the first, whose wrappers the host calls. */
static bool is_second_copy(void)
{
    for (struct object object = {0}; object_next(&object) && !object_is_heapjam(&object);)
        if (strncmp(text_file_name(object.map->l_name), "libheapjam", strlen("libheapjam")) == 0)
            return true;
    return false;
}

void startup_bind_calls(struct object *heapjam)
{
    libc_choose();
    libc_find_segments();
    object_open_own(heapjam);
    real_resolve(heapjam);
    libc_bind_own_calls(heapjam);
}

void startup_find_functions(struct object *heapjam)
{
    startup_bind_calls(heapjam);
    libc_start();
    memory_add_own(heapjam->extent);
    os_use_clock(objects_find(ARCH_VDSO_CLOCK, NULL, NULL));
}

void startup_leave_to_attach(void)
{
    has_started = is_disabled = true;
}

void startup_now(void)
{
    struct object heapjam;

    has_started = true;
    startup_find_functions(&heapjam);

    int saved_errno = errno;
    /* In a setuid program we would act on the variables of a user with fewer rights. */
    is_disabled = getauxval(AT_SECURE) || !libc_object()->map || is_second_copy();
    if (!is_disabled) {
        sandbox_watch();
        sandbox_before_filter = prepare_for_filter;
        host_libc.watch_threads(startup_for_threads);
        session_note_start();
        session_begin_late = begin_session_late;
        session_begin_unthreaded = begin_session_unthreaded;
        for (const struct link_map *map = loader.debug->r_map; map; map = map->l_next)
            modules_start(map);
        probes_attach(&heapjam);
        if (libc_is_single_threaded())
            sample_later();
        ending_attach(&heapjam);
    }
    errno = saved_errno;
}

static void configure(char **arguments, char **environment)
{
    if (is_configured)
        return;
    is_configured = true;
    invocation_note(arguments, environment);
    settings_read(environment);
    if (!settings.samples)
        coarse_clock_give_up();
    probes_configure(environment);
}

/* For a thread that starts before our constructor, and perhaps before libc has set `environ`. */
static void configure_early(void)
{
    char **arguments = (char *[]){program_invocation_name, NULL};
    char **environment = environ;

    if (!environment)
        libc_initial_arguments(&arguments, &environment);
    configure(arguments, environment);
}

static void prepare_for_threads(void *unused)
{
    bool is_first = !has_threads;

    has_threads = true;
    if (is_first) {
        configure_early();
        probes_search();
        ending_prepare();
    }
    begin_session(unused);
    if (is_first && observer)
        observer->start();
    signals_watch();
}

void startup_for_threads(void)
{
    startup();
    if (!is_disabled && !session.collector && !(has_threads && session.has_begun))
        run_on_own_stack(prepare_for_threads, NULL);
}

void startup_before_thread(const void *routine)
{
    bool in_allocator = call.state != 0;

    startup_for_threads();
    /* An allocator that is asked about itself may make any system call. */
    search_before_thread(routine, in_allocator || seccomp_filter_count);
}

void startup_add_observer(const struct observer *added)
{
    startup();
    if (is_disabled)
        return;
    observer = added;
    if (has_threads)
        added->start();
    session_describe();
}

void startup_after_fork(void)
{
    is_own_stack_taken = false;
    memory_after_fork();
    search_after_fork();
    rule_cache_after_fork();
    seccomp_after_fork();
    session_note_fork();
    sample_after_fork();
}

__attribute__((constructor)) static void construct(int count, char **arguments, char **environment)
{
    startup();
    if (is_disabled)
        return;

    int saved_errno = errno;
    char *name_only[] = {program_invocation_name, NULL}, **original = NULL;
    if (host_libc.constructors_get_arguments) {
        original = arguments + count + 1;
    } else {
        arguments = name_only;
        environment = environ;
        libc_initial_arguments(&arguments, &original);
    }
    configure(arguments, environment);
    invocation_note_command(arguments, settings.arguments);
    session_describe();
    exec_note_prepare();
    if (*settings.run_folder && !coarse_clock.was_sought)
        coarse_clock_find();
    output_file_export_run_start(original);
    libc_at_fork(startup_after_fork);
    errno = saved_errno;
}
