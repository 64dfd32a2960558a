/* The thread that heapjam has in the host while it is attached. No other thread is ever stopped. */
#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

#include "collector/common/text.h"
#include "preload/attach/hooks.h"
#include "preload/attach/link.h"
#include "preload/attach/stuck.h"
#include "preload/attach/tables.h"
#include "preload/base/settings.h"
#include "preload/probes/search.h"
#include "preload/startup.h"
#include "preload/state/session.h"
#include "preload/unwind/libunwind_file.h"
#include "preload/unwind/rule_cache.h"

#define POLLS_PER_SAMPLE 10
#define POLL_PERIOD_NS (10 * MILLISECOND)
#define TURN_PATIENCE_NS (5 * SECOND)

/* The pid of the process in which a thread is serving. A forked child finds its parent's. */
static _Atomic long serving;

__attribute__((constructor(101))) static void construct(void)
{
    startup_leave_to_attach();
}

static void (*locked_step)(void);

__attribute__((used)) static void (*resolve_by_running_step(void))(void)
{
    if (locked_step)
        locked_step();
    locked_step = NULL;
    return NULL;
}

EXPORT void heapjam_attach_step(void) __attribute__((ifunc("resolve_by_running_step")));

/* dlsym() calls a resolver with the loader's lock held, so no object comes or goes meanwhile.
 * dl_iterate_phdr() takes another lock, which a forked child would find held for ever. */
static bool run_with_loader_locked(const struct attach_control *control, void *library,
                                   void (*step)(void))
{
    locked_step = step;
    control->dlsym(library, "heapjam_attach_step");
    return !locked_step;
}

/* The path that it was loaded by leads to a descriptor that is closed now, and debuggers would open
 * whatever has that number next. */
static void take_lasting_name(const struct attach_control *control, struct link_map *library)
{
    if (strlen(library->l_name) > strlen(control->library_name))
        memcpy(library->l_name, control->library_name, strlen(control->library_name) + 1);
}

/* The thread of a heapjam that was killed may still be taking its hooks out. */
static bool take_turn(const struct attach_control *control)
{
    long pid = SYSCALL(getpid);

    for (uint64_t waited_ns = 0; atomic_exchange(&serving, pid) == pid; waited_ns += MILLISECOND) {
        if (waited_ns >= TURN_PATIENCE_NS || !attach_is_wanted(control))
            return false;
        os_sleep(MILLISECOND);
    }
    return true;
}

static void record_while_wanted(struct attach_control *control)
{
    search_before_thread(NULL, false);
    session_sample(session_now());
    control->step = ATTACH_RECORDING;
    for (unsigned polls = 1; attach_is_wanted(control); polls++) {
        os_sleep(POLL_PERIOD_NS);
        if (polls % POLLS_PER_SAMPLE == 0) {
            session_sample(session_now());
            stuck_record();
        }
    }
    search_at_ending();
}

static void attach(struct attach_control *control, void *library)
{
    struct text error = TEXT_IN(control->error);

    settings = (struct settings){
        .depth = control->depth, .unwind = (int)control->unwind, .exact = control->exact};
    if (!run_with_loader_locked(control, library, hooks_put_in)) {
        text_add(&error, "its dlsym() is not glibc's");
        return;
    }
    libunwind_file_prefer(control->files[ATTACH_FILE_LIBUNWIND]);
    rule_cache_load_libunwind();
    attach_close(control, ATTACH_FILE_LIBUNWIND);
    long result = tables_begin(control->files[ATTACH_FILE_CAPTURE]);
    attach_close(control, ATTACH_FILE_CAPTURE);

    if (result == -EBUSY)
        text_add(&error, "a thread is still inside the hooks of an earlier attachment");
    else if (result)
        text_add(&error, "its tables could not be mapped: %s. They need 256 MiB of address space",
                 os_error(result));
    else
        record_while_wanted(control);
    run_with_loader_locked(control, library, hooks_take_out);
    if (!result) {
        session_sample(session_now());
        session_process()->ending = ENDING_DETACHED;
    }
    tables_end();
}

EXPORT attach_server heapjam_attach_serve;

EXPORT void heapjam_attach_serve(struct attach_control *control, void *library)
{
    SYSCALL(prctl, PR_SET_NAME, "heapjam");
    take_lasting_name(control, library);
    if (!take_turn(control)) {
        struct text error = TEXT_IN(control->error);
        text_add(&error, "another heapjam is attached to it");
        return;
    }
    attach(control, library);
    serving = 0;
}
