#include "preload/startup.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>

#include "collector/common/text.h"
#include "preload/ending.h"
#include "preload/launch.h"
#include "preload/os.h"
#include "preload/output/place.h"
#include "preload/probes/probe.h"
#include "preload/real.h"
#include "preload/release_stack.h"
#include "preload/session.h"
#include "preload/settings.h"
#include "preload/unwind/bounds.h"
#include "preload/unwind/modules.h"
#include "preload/unwind/rules.h"
#include "preload/wrap/signals.h"

extern void *__libc_stack_end;

bool has_started;

static bool stands_aside; /* the wrappers only forward */
static bool is_configured, is_constructed, has_threads;
static void *(*plain_calloc)(size_t, size_t);

/* libc starts some threads itself, for timers and asynchronous I/O, and jemalloc looks past our
 * pthread_create(). But each of them clears this flag and then calls calloc() before it starts. */
static void *calloc_until_threads(size_t count, size_t size)
{
    if (unlikely(!__libc_single_threaded))
        startup_for_threads();
    return plain_calloc(count, size);
}

static bool is_named_like_us(const struct object *object)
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
        stands_aside |= is_named_like_us(&heapjam);
    real_resolve(&heapjam);
    /* In a setuid program we would act on the variables of a user with fewer rights. */
    stands_aside |= getauxval(AT_SECURE) != 0;
    if (!stands_aside) {
        os_start();
        session_note_birth();
        bounds_start();
        modules_start();
        probes_attach(&heapjam);
        ending_attach(&heapjam);
        plain_calloc = real.calloc;
        real.calloc = calloc_until_threads;
    }
    errno = saved_errno;
}

static void configure(char **arguments, char **environment)
{
    if (is_configured)
        return;
    is_configured = true;
    launch_note(arguments, environment);
    settings_read(environment);
    probes_configure(environment);
}

/* For a thread that starts before our constructor, and perhaps before libc has set `environ`. */
static void configure_early(void)
{
    const size_t *count = __libc_stack_end;
    char **arguments = (char **)(count + 1);

    if (environ)
        configure((char *[]){program_invocation_name, NULL}, environ);
    else if (*count < INT16_MAX && os_is_readable((uintptr_t)&arguments[*count]) &&
             !arguments[*count])
        configure(arguments, arguments + *count + 1);
    else
        configure(NULL, NULL);
}

/* From .preinit_array, dlopen() would run libc's constructor early and with no environment. */
static void load_unwinder(void)
{
    if (has_threads && (is_constructed || environ))
        rules_load_unwinder();
}

void startup_for_threads(void)
{
    startup();
    if (stands_aside || session.collector)
        return;

    int saved_errno = errno;
    bool is_first = !has_threads;
    has_threads = true;
    if (is_first) {
        real.calloc = plain_calloc;
        configure_early();
        probes_prepare();
        ending_prepare();
    }
    session_begin();
    if (is_first) {
        load_unwinder();
        if (release_stack_start)
            release_stack_start();
    }
    signals_watch();
    errno = saved_errno;
}

static void after_fork(void)
{
    os_after_fork();
    session_note_fork();
}

__attribute__((constructor)) static void construct(int count, char **arguments, char **environment)
{
    startup();
    if (stands_aside)
        return;

    int saved_errno = errno;
    is_constructed = true;
    configure(arguments, environment);
    launch_note_command(arguments);
    session_describe();
    place_announce_run(arguments + count + 1);
    load_unwinder();
    pthread_atfork(NULL, NULL, after_fork);
    errno = saved_errno;
}
