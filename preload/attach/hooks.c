#include "preload/attach/hooks.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

#include "collector/operations.h"
#include "preload/attach/stuck.h"
#include "preload/base/invocation.h"
#include "preload/elf/patches.h"
#include "preload/elf/redirect.h"
#include "preload/elf/symbols.h"
#include "preload/libc/glibc.h"
#include "preload/probes/probes.h"
#include "preload/probes/search.h"
#include "preload/startup.h"
#include "preload/state/allocator.h"
#include "preload/state/session.h"
#include "preload/unwind/modules.h"

static struct object heapjam;

static void do_nothing(void)
{
}

/* A child has no thread of ours to take the hooks out later. */
static void after_fork_in_child(void)
{
    memory_after_fork();
    search_after_fork();
    patches_undo_in_child();
}

static void prepare_once(void)
{
    memory_may_be_locked = true; /* for all we know */
    startup_find_functions(&heapjam);
    libc_forget_main_thread();
    session_note_start();
    session_begin_late = session_begin_unthreaded = do_nothing;
    /* Objects that are opened later come after all those that the program started with. */
    for (struct object object = {0}; object_next(&object);)
        if (libc_contains((uintptr_t)object.dynamic))
            modules_start(object.map);
    pthread_atfork(patches_before_fork, patches_after_fork, after_fork_in_child);
}

/* setproctitle() overwrites the first environment, and keeps a copy as `environ`. */
static void note_invocation(void)
{
    char **arguments = (char *[]){program_invocation_name, NULL}, **first_environment;

    libc_initial_arguments(&arguments, &first_environment);
    invocation_note(arguments, environ);
}

/* Nothing interposes malloc() now, so the other objects' slots are pointed at the wrappers. */
static void wrap_calls(void)
{
    struct redirection list[OP_COUNT];
    void *originals[OP_COUNT];
    size_t count = 0;

    for (enum operation operation = OP_NONE; operation < OP_COUNT; operation++) {
        const char *name = operation == OP_NONE ? "dlclose" : operation_name(operation);
        void *wrapper = object_find(&heapjam, name);
        originals[count] = objects_find(name, NULL, NULL);
        if (wrapper && originals[count] != wrapper) {
            list[count] = (struct redirection){name, wrapper, &originals[count]};
            count++;
        }
    }
    /* An allocator's calls of its own functions would nest the wrappers, but libc's are anyone's.
     */
    const struct object *owner = &allocators[0].object;
    redirect_callers(object_is_libc(owner) || object_is_program(owner) ? &heapjam : owner, list,
                     count);
}

void hooks_put_in(void)
{
    if (!heapjam.map)
        prepare_once();
    stuck_find();
    patches_begin(modules_last_permanent());
    allocators_start_again();
    note_invocation();
    probes_attach(&heapjam);
    probes_configure(environ);
    probes_search();
    wrap_calls();
}

void hooks_take_out(void)
{
    patches_undo();
}
