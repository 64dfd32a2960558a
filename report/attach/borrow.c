#include "report/attach/borrow.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "report/attach/tracee.h"

enum {
    SEARCH_US = 3000000,
    ROUND_PAUSE_US = 2000,
    ROUNDS_FOR_SLEEPERS = 5,
    ROUNDS_BEFORE_LAST_RESORT = 100,
    STACK_NEEDED_BYTES = 64 << 10,

    /* The kernel's results for a call that it will make again, unless a handler has to run. */
    RESTART_FIRST = -516,
    RESTART_LAST = -512,
    RESTART_UNLESS_HANDLED = -514,
};

/* libc sends these two to every thread, and waits for them. */
#define SIGNALS_BLOCKED (~(UINT64_C(3) << (__SIGRTMIN - 1)))

enum choice {
    CHOICE_ASLEEP,
    CHOICE_RUNNING,
    CHOICE_LAST_RESORT, /* its timer would be late */
    CHOICE_NEVER,       /* being stopped could cut its system call short */
};

static enum choice choice_of(const struct target *target, pid_t thread)
{
    g_autofree char *line = target_thread_file(target, thread, "syscall");
    g_autofree char *name = target_thread_file(target, thread, "comm");
    uint64_t arguments[CALL_ARGUMENTS_MAX];
    char *rest;
    long number = strtol(line, &rest, 10);

    if (!*line || strcmp(name, "heapjam\n") == 0)
        return CHOICE_NEVER;
    if (rest == line || number < 0)
        return CHOICE_RUNNING;
    for (size_t i = 0; i < CALL_ARGUMENTS_MAX; i++)
        arguments[i] = strtoul(rest, &rest, 16);
    if (!arch_call_only_waits(number, arguments[1]))
        return CHOICE_NEVER;
    return arch_call_loses_its_time(number, arguments) ? CHOICE_LAST_RESORT : CHOICE_ASLEEP;
}

static bool will_restart(const thread_registers *registers)
{
    return arch_call_number(registers) >= 0 && arch_call_result(registers) >= RESTART_FIRST &&
           arch_call_result(registers) <= RESTART_LAST;
}

/* Returns whether it was in a call that only waits. A few of those, such as epoll_wait(), fail with
 * EINTR for a mere stop, and are made to go on like the others. */
static bool keep_asleep(pid_t thread, thread_registers *registers)
{
    if (!arch_call_only_waits(arch_call_number(registers), arch_call_argument(registers, 1)))
        return false;
    if (arch_call_result(registers) == -EINTR) {
        arch_set_call_result(registers, RESTART_UNLESS_HANDLED);
        tracee_set_registers(thread, registers);
    }
    return will_restart(registers);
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
    if (will_restart(&state->registers))
        arch_repeat_call(&state->registers);
    borrowed->frame = borrowed->data = (end - BORROWED_DATA_BYTES) & -UINT64_C(16);
    g_autoptr(GByteArray) frame = arch_signal_frame(state, borrowed->trampoline, &borrowed->frame);
    return target_write(borrowed->target, borrowed->frame, frame->data, frame->len);
}

/* Returns 0, or -errno with the thread running on. */
static int try_thread(struct borrowed *borrowed, struct target_code *code)
{
    pid_t thread = borrowed->thread;
    int error = tracee_seize(thread);
    if (error)
        return error;

    if (tracee_get_state(thread, &borrowed->saved) &&
        target_code_is_safe_point(code, thread, keep_asleep(thread, &borrowed->saved.registers)) &&
        !is_in_restartable_sequence(borrowed) && write_frame(borrowed))
        return 0;
    tracee_let_go(thread);
    return -EAGAIN;
}

static int try_threads(struct borrowed *borrowed, struct target_code *code, enum choice worst)
{
    g_autoptr(GArray) threads = target_threads(borrowed->target);
    int result = threads->len ? -EAGAIN : -ESRCH;

    for (guint i = 0; i < threads->len && result == -EAGAIN; i++) {
        borrowed->thread = g_array_index(threads, pid_t, i);
        if (choice_of(borrowed->target, borrowed->thread) > worst)
            continue;
        do
            result = try_thread(borrowed, code);
        while (result == -EAGAIN && target_code_catch_up(code));
        /* A thread that has ended can't be seized either. */
        if (result && choice_of(borrowed->target, borrowed->thread) == CHOICE_NEVER)
            result = -EAGAIN;
    }
    return result == -ESRCH && threads->len ? -EAGAIN : result;
}

bool borrow_thread(struct borrowed *borrowed, struct target *target, struct target_code *code,
                   uint64_t trampoline, GError **error)
{
    int64_t deadline = g_get_monotonic_time() + SEARCH_US;
    int result = -EAGAIN;
    unsigned refusals = 0;

    *borrowed = (struct borrowed){.target = target, .trampoline = trampoline};
    for (unsigned round = 0; result && result != -ESRCH && refusals < ROUNDS_FOR_SLEEPERS &&
                             g_get_monotonic_time() < deadline;
         round++) {
        if (round) {
            g_usleep(ROUND_PAUSE_US);
            target_read_mappings(target);
        }
        result = try_threads(borrowed, code,
                             round < ROUNDS_FOR_SLEEPERS         ? CHOICE_ASLEEP
                             : round < ROUNDS_BEFORE_LAST_RESORT ? CHOICE_RUNNING
                                                                 : CHOICE_LAST_RESORT);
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
    arch_call_in_frame(&registers, borrowed->frame, function, arguments);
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
        if (tracee_set_registers(thread, &registers) && tracee_stop_again(thread))
            tracee_set_state(thread, &borrowed->saved);
    }
    tracee_let_go(thread);
    borrowed->is_let_go = true;
}
