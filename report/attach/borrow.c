#include "report/attach/borrow.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "report/attach/system_call.h"
#include "report/attach/tracee.h"
#include "report/symbols/proc.h"

enum {
    SEARCH_US = 3000000,
    ROUND_PAUSE_US = 2000,
    ROUNDS_FOR_SLEEPERS = 5,
    ROUNDS_BEFORE_LAST_RESORT = 100,
    STACK_NEEDED_BYTES = 64 << 10,
};

/* libc sends these two to every thread, and waits for them. */
#define SIGNALS_BLOCKED (~(UINT64_C(3) << (__SIGRTMIN - 1)))

enum choice {
    CHOICE_ASLEEP,
    CHOICE_RUNNING,
    CHOICE_LAST_RESORT, /* its timer would be late */
    CHOICE_NEVER,       /* being stopped could cut its system call short */
};

static enum choice choice_of(const struct target *target, pid_t thread, struct system_call *call)
{
    g_autofree char *name = target_thread_file(target, thread, "comm");
    g_autofree char *line = target_thread_file(target, thread, "syscall");

    *call = system_call_read(line);
    if (!*line || strcmp(name, "heapjam\n") == 0)
        return CHOICE_NEVER;
    if (call->number < 0)
        return CHOICE_RUNNING;
    if (!system_call_only_waits(call))
        return CHOICE_NEVER;
    return system_call_loses_its_time(call) ? CHOICE_LAST_RESORT : CHOICE_ASLEEP;
}

/* A running thread may be back in its epoll_wait() or the like by the time that it stops. Where the
 * kernel doesn't tell which call that was, it could not be made again, and would fail. */
static bool may_fail_unseen(GHashTable *pollers, pid_t thread, const struct system_call *seen)
{
    if (arch_steps_back_to_calls && system_call_fails_when_stopped(seen))
        g_hash_table_add(pollers, GINT_TO_POINTER(thread));
    return seen->number < 0 && g_hash_table_contains(pollers, GINT_TO_POINTER(thread));
}

/* Notes the call that the thread was stopped in. If that only waits, it is made to go on. */
static void keep_asleep(struct borrowed *borrowed, const struct system_call *seen)
{
    thread_registers *registers = &borrowed->saved.registers;

    borrowed->call = arch_interrupted_call(registers, seen);
    borrowed->is_asleep =
        system_call_only_waits(&borrowed->call) && arch_resume_call(registers, &borrowed->call);
    if (borrowed->is_asleep)
        tracee_set_registers(borrowed->thread, registers);
}

static bool has_signal(const struct borrowed *borrowed)
{
    g_autofree char *status = target_thread_file(borrowed->target, borrowed->thread, "status");
    uint64_t pending = g_ascii_strtoull(status_field(status, "SigPnd"), NULL, 16) |
                       g_ascii_strtoull(status_field(status, "ShdPnd"), NULL, 16);
    return pending & ~borrowed->saved.signal_mask;
}

static void let_go(const struct borrowed *borrowed)
{
    /* Being let go inside a call interrupts that as a stop does. */
    if (borrowed->is_asleep && arch_steps_back_to_calls &&
        (!system_call_fails_when_stopped(&borrowed->call) || has_signal(borrowed)))
        tracee_enter_call(borrowed->thread, borrowed->saved.signal_mask);
    tracee_let_go(borrowed->thread);
}

/* The kernel must find it there when it goes on, to start that sequence again. */
static bool is_in_restartable_sequence(const struct borrowed *borrowed)
{
    uint64_t pointer = tracee_sequence_pointer(borrowed->thread), sequence = 0;
    struct {
        uint64_t version_and_flags, start, bytes;
    } code;

    return pointer && target_read(borrowed->target, pointer, &sequence, sizeof sequence) &&
           sequence && target_read(borrowed->target, sequence, &code, sizeof code) &&
           arch_instruction_pointer(&borrowed->saved.registers) - code.start < code.bytes;
}

static bool write_frame(struct borrowed *borrowed)
{
    uint64_t end = arch_free_stack_end(&borrowed->saved.registers);
    const struct mapping *stack = target_mapping_at(borrowed->target, end);
    g_autofree struct thread_state *state = g_memdup2(&borrowed->saved, sizeof *state);

    if (!stack ||
        (end - stack->range.start < STACK_NEEDED_BYTES && strcmp(stack->path, "[stack]") != 0))
        return false;
    /* A return from that frame would not do it. */
    arch_repeat_call(&state->registers, &borrowed->call);
    borrowed->frame = borrowed->data = (end - BORROWED_DATA_BYTES) & -UINT64_C(16);
    g_autoptr(GByteArray) frame = arch_signal_frame(state, borrowed->trampoline, &borrowed->frame);
    return frame && target_write(borrowed->target, borrowed->frame, frame->data, frame->len);
}

/* Returns 0, or -errno with the thread running on. */
static int try_thread(struct borrowed *borrowed, struct target_code *code, GHashTable *pollers,
                      enum choice worst)
{
    pid_t thread = borrowed->thread;
    struct system_call seen;
    enum choice choice = choice_of(borrowed->target, thread, &seen);

    if (may_fail_unseen(pollers, thread, &seen) || choice > worst)
        return -EAGAIN;
    int error = tracee_seize(thread);
    /* A thread that has ended can't be seized either. */
    if (error)
        return choice_of(borrowed->target, thread, &seen) == CHOICE_NEVER ? -EAGAIN : error;

    borrowed->is_asleep = false;
    if (tracee_get_state(thread, &borrowed->saved)) {
        keep_asleep(borrowed, &seen);
        if (borrowed->saved.vector_set &&
            target_code_is_safe_point(code, thread, &borrowed->saved.registers,
                                      borrowed->is_asleep) &&
            !is_in_restartable_sequence(borrowed) && write_frame(borrowed))
            return 0;
    }
    let_go(borrowed);
    return -EAGAIN;
}

static int try_threads(struct borrowed *borrowed, struct target_code *code, GHashTable *pollers,
                       enum choice worst)
{
    g_autoptr(GArray) threads = target_threads(borrowed->target);
    int result = threads->len ? -EAGAIN : -ESRCH;

    for (guint i = 0; i < threads->len && result == -EAGAIN; i++) {
        borrowed->thread = g_array_index(threads, pid_t, i);
        do
            result = try_thread(borrowed, code, pollers, worst);
        while (result == -EAGAIN && target_code_catch_up(code));
    }
    return result == -ESRCH && threads->len ? -EAGAIN : result;
}

bool borrow_thread(struct borrowed *borrowed, struct target *target, struct target_code *code,
                   uint64_t trampoline, GError **error)
{
    int64_t deadline = g_get_monotonic_time() + SEARCH_US;
    int result = -EAGAIN;
    unsigned refusals = 0;
    g_autoptr(GHashTable) pollers = g_hash_table_new(NULL, NULL);

    *borrowed = (struct borrowed){.target = target, .trampoline = trampoline};
    for (unsigned round = 0; result && result != -ESRCH && refusals < ROUNDS_FOR_SLEEPERS &&
                             g_get_monotonic_time() < deadline;
         round++) {
        if (round) {
            g_usleep(ROUND_PAUSE_US);
            target_read_mappings(target);
        }
        /* Rounds are slow on a busy machine. */
        bool is_late =
            round >= ROUNDS_BEFORE_LAST_RESORT || g_get_monotonic_time() > deadline - SEARCH_US / 3;
        result = try_threads(borrowed, code, pollers,
                             round < ROUNDS_FOR_SLEEPERS ? CHOICE_ASLEEP
                             : is_late                   ? CHOICE_LAST_RESORT
                                                         : CHOICE_RUNNING);
        refusals += result == -EPERM;
    }
    if (result == -EPERM)
        return target_refuse_for_permission(target, error);
    if (result == -ESRCH)
        return target_refuse(target, error, "it has ended");
    return !result ||
           target_refuse(
               target, error,
               "no thread was outside the allocator, the loader and libc's "
               "locks for long enough to borrow it. Try again, or start it with 'heapjam run'");
}

bool borrowed_call(struct borrowed *borrowed, uint64_t function,
                   const uint64_t arguments[CALL_ARGUMENTS_MAX], long *result)
{
    thread_registers registers = borrowed->saved.registers;
    pid_t thread = borrowed->thread;

    if (borrowed->is_let_go)
        return false;
    arch_call_in_frame(&registers, borrowed->frame, borrowed->trampoline, function, arguments);
    /* The mask comes second, as only the frame would restore it. */
    borrowed->is_changed =
        tracee_set_registers(thread, &registers) && tracee_set_signal_mask(thread, SIGNALS_BLOCKED);
    while (borrowed->is_changed && tracee_run_to_call(thread) &&
           tracee_get_registers(thread, &registers)) {
        if (arch_is_leaving_frame(&registers, borrowed->frame))
            return true;
        *result = arch_call_result(&registers);
    }
    tracee_let_go(thread);
    borrowed->is_let_go = true;
    return false;
}

/* Returning from the frame would restart a sleep from its beginning, and let a signal that has come
 * meanwhile interrupt nothing. So the thread is put back where the kernel first stopped it. */
void borrowed_return(struct borrowed *borrowed)
{
    thread_registers registers;
    pid_t thread = borrowed->thread;

    if (borrowed->is_let_go)
        return;
    if (borrowed->is_changed && tracee_get_registers(thread, &registers)) {
        arch_back_to_trampoline(&registers, borrowed->trampoline);
        borrowed->is_asleep &= tracee_set_registers(thread, &registers) &&
                               tracee_stop_again(thread) &&
                               tracee_set_state(thread, &borrowed->saved);
    }
    let_go(borrowed);
    borrowed->is_let_go = true;
}
