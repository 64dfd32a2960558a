/* Puts the hooks into a running host. */
#include "preload/attach/attach.h"

#include <errno.h>
#include <unistd.h>

#include "preload/base/invocation.h"
#include "preload/base/settings.h"
#include "preload/elf/elf.h"
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/startup.h"
#include "preload/state/state.h"
#include "preload/unwind/unwind.h"

static struct object heapjam;

static void do_nothing(void)
{
}

void hooks_prepare(void)
{
    /* A child of a host that was attached to has run no fork handler of ours. */
    static long pid;

    if (pid && pid != SYSCALL(getpid))
        startup_after_fork();
    pid = SYSCALL(getpid);
    if (heapjam.map)
        return;
    memory_may_be_locked = true; /* for all we know */
    startup_leave_to_attach();
    startup_find_functions(&heapjam);
    libc_forget_main_thread();
    session_note_start();
    session_begin_late = do_nothing;
    /* Objects that are opened later come after all those that the program started with. */
    for (struct object object = {0}; object_next(&object);)
        if (libc_contains((uintptr_t)object.dynamic))
            modules_start(object.map);
}

/* setproctitle() overwrites the first environment, and keeps a copy as `environ`. */
static void note_invocation(void)
{
    char **arguments = (char *[]){program_invocation_name, NULL}, **first_environment;

    libc_initial_arguments(&arguments, &first_environment);
    invocation_note(arguments, environ);
    invocation_note_command(arguments, settings.arguments);
}

/* Nothing interposes malloc() now, so the other objects' slots are pointed at the wrappers. */
static void wrap_calls(void)
{
    static const char *const others[] = {"dlclose", "mlockall"};
    struct redirection list[OP_COUNT + LENGTH(others)];
    void *originals[LENGTH(list)];
    size_t count = 0;

    for (unsigned i = OP_NONE + 1; i < LENGTH(list); i++) {
        /* It is a cancellation point, and no unwinder knows our frames. */
        if (i == OP_MALLOC_INFO)
            continue;
        const char *name = i < OP_COUNT ? operation_name(i) : others[i - OP_COUNT];
        void *wrapper = object_find(&heapjam, name);
        originals[count] = objects_find(name, NULL, NULL);
        if (wrapper && originals[count] != wrapper) {
            list[count] = (struct redirection){name, wrapper, &originals[count]};
            count++;
        }
    }
    /* An allocator's calls of its own functions would nest the wrappers, but libc's are
     * anyone's. */
    const struct object *owner = &allocators[0].object;
    redirect_callers(object_is_libc(owner) || object_is_program(owner) ? &heapjam : owner, list,
                     count);
}

/* So the call that brought us here is recorded too. */
static void wrap_triggers(struct attach_data *data)
{
    const struct patch_journal *journal = &data->control->journal;

    for (uintptr_t *target = data->targets; target < data->targets + ATTACH_TRIGGERS; target++) {
        const struct patch *patch = journal->list, *end = patch + journal->count;
        while (patch < end && (patch->is_call || patch->before != *target))
            patch++;
        if (patch < end && *target)
            patch_apply((struct patch){(uintptr_t)target, *target, patch->after,
                                       .protection = PROT_READ | PROT_WRITE});
    }
}

void hooks_put_in(struct attach_data *data)
{
    patches_begin(&data->control->journal, modules_last_permanent());
    allocators_start_again();
    note_invocation();
    sandbox_watch();
    probes_attach(&heapjam);
    probes_configure(environ);
    probes_search();
    wrap_calls();
    wrap_triggers(data);
}
