#include "preload/startup.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/base/warn.h"
#include "preload/exit/ending.h"
#include "preload/exit/mapped_capture.h"
#include "preload/exit/output_file.h"
#include "preload/exit/signals.h"
#include "preload/libc/glibc.h"
#include "preload/libc/real.h"
#include "preload/probes/probes.h"
#include "preload/state/session.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/rule_cache.h"
#include "preload/unwind/walk.h"

bool has_started;

static bool is_disabled; /* the wrappers only forward */
static bool is_configured, is_constructed, has_threads;

/* Does nothing if another thread has begun to. Safe under the allocator's locks. */
static void begin_session(void)
{
    if (!session_claim())
        return;
    if (!(*settings.capture && mapped_capture_begin()) &&
        !(walk_prepare() && session_begin(NULL, NULL)))
        warn("there is no memory for heapjam's tables, so this process is not traced; raise its "
             "limit on address space");
    rule_cache_begin_session();
}

static bool is_copy_of_heapjam(const struct object *object)
{
    return strncmp(text_file_name(object->map->l_name), "libheapjam", strlen("libheapjam")) == 0;
}

void startup_now(void)
{
    int saved_errno = errno;
    struct object heapjam = {0};

    has_started = true;
    /* A second copy would take the hooks from the first, whose wrappers the host calls. */
    while (object_next(&heapjam) && !object_is_heapjam(&heapjam))
        is_disabled |= is_copy_of_heapjam(&heapjam);
    real_resolve(&heapjam);
    /* In a setuid program we would act on the variables of a user with fewer rights. */
    is_disabled |= getauxval(AT_SECURE) != 0;
    if (!is_disabled) {
        os_use_clock(objects_find(ARCH_VDSO_CLOCK, NULL, NULL));
        session_note_start();
        session_begin_late = begin_session;
        libc_start();
        modules_start();
        probes_attach(&heapjam);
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

/* From .preinit_array, dlopen() would run libc's constructor early and with no environment. */
static void load_unwinder(void)
{
    if (has_threads && (is_constructed || environ))
        rule_cache_load_libunwind();
}

void startup_for_threads(void)
{
    startup();
    if (is_disabled || session.collector)
        return;

    int saved_errno = errno;
    bool is_first = !has_threads;
    has_threads = true;
    if (is_first) {
        configure_early();
        probes_find_linked();
        ending_prepare();
    }
    begin_session();
    if (is_first) {
        load_unwinder();
        if (observer)
            observer->start();
    }
    signals_watch();
    errno = saved_errno;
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

static void after_fork(void)
{
    memory_after_fork();
    session_note_fork();
}

__attribute__((constructor)) static void construct(int count, char **arguments, char **environment)
{
    startup();
    if (is_disabled)
        return;

    int saved_errno = errno;
    is_constructed = true;
    configure(arguments, environment);
    invocation_note_command(arguments);
    session_describe();
    output_file_export_run_start(arguments + count + 1);
    load_unwinder();
    pthread_atfork(NULL, NULL, after_fork);
    errno = saved_errno;
}
