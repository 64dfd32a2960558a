/* Runs our system calls through the host's seccomp filters. */
#include "preload/base/seccomp.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <string.h>

#include "collector/common/text.h"
#include "collector/common/variables.h"
#include "preload/arch/arch.h"

enum {
    HEX_DIGITS = 2 * sizeof(struct sock_filter)
};

_Atomic unsigned seccomp_filter_count;

static struct sock_filter instructions[SECCOMP_INSTRUCTIONS_MAX];
static _Atomic size_t instructions_used;
static struct filter {
    size_t start;
    _Atomic size_t length; /* 0 while it is not in force */
} filters[SECCOMP_FILTERS_MAX];

static atomic_int calls_under_way;

/* The state of a classic BPF program. */
struct machine {
    uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t b)
{
    switch (operation) {
    case BPF_ADD:
        return a + b;
    case BPF_SUB:
        return a - b;
    case BPF_MUL:
        return a * b;
    case BPF_DIV:
        return a / b;
    case BPF_OR:
        return a | b;
    case BPF_AND:
        return a & b;
    case BPF_XOR:
        return a ^ b;
    case BPF_LSH:
        return a << b % 32;
    case BPF_RSH:
        return a >> b % 32;
    default:
        return -a;
    }
}

static bool is_true(unsigned test, uint32_t a, uint32_t b)
{
    return test == BPF_JEQ ? a == b : test == BPF_JGT ? a > b : test == BPF_JGE ? a >= b : a & b;
}

/* Returns false for the call's address, which differs between the check and the call. */
static bool load(const struct machine *machine, struct sock_filter step,
                 const struct seccomp_data *call, uint32_t *value)
{
    unsigned mode = BPF_MODE(step.code);

    *value = mode == BPF_MEM   ? machine->memory[step.k % BPF_MEMWORDS]
             : mode == BPF_LEN ? sizeof *call
                               : step.k;
    if (mode != BPF_ABS)
        return true;
    if (step.k > sizeof *call - sizeof *value ||
        step.k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t))
        return false;
    memcpy(value, (const char *)call + step.k, sizeof *value);
    return true;
}

/* The kernel has yet to check the program. Returns its action. */
static uint32_t run(const struct sock_filter *program, size_t length,
                    const struct seccomp_data *call)
{
    struct machine machine = {0};

    for (size_t at = 0; at < length; at++) {
        struct sock_filter step = program[at];
        unsigned operation = BPF_OP(step.code), kind = BPF_CLASS(step.code);
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? machine.x : step.k;

        if (kind == BPF_RET)
            return BPF_RVAL(step.code) == BPF_A ? machine.a : step.k;
        if (kind == BPF_LD || kind == BPF_LDX) {
            if (!load(&machine, step, call, kind == BPF_LD ? &machine.a : &machine.x))
                break;
        } else if (kind == BPF_ST || kind == BPF_STX) {
            machine.memory[step.k % BPF_MEMWORDS] = kind == BPF_ST ? machine.a : machine.x;
        } else if (kind == BPF_ALU) {
            if (operation == BPF_DIV && !operand)
                break;
            machine.a = calculate(operation, machine.a, operand);
        } else if (kind == BPF_JMP) {
            at += operation == BPF_JA                      ? step.k
                  : is_true(operation, machine.a, operand) ? step.jt
                                                           : step.jf;
        } else if (BPF_MISCOP(step.code) == BPF_TAX) {
            machine.x = machine.a;
        } else {
            machine.a = machine.x;
        }
    }
    return SECCOMP_RET_KILL;
}

static NOINLINE bool filters_allow(long number, const long arguments[6])
{
    struct seccomp_data call = {.nr = (int)number, .arch = ARCH_AUDIT};
    unsigned count = seccomp_filter_count;

    memcpy(call.args, arguments, sizeof call.args);
    for (unsigned i = 0; i < count; i++) {
        if (i == SECCOMP_FILTERS_MAX)
            return false;
        size_t length = filters[i].length;
        uint32_t action =
            length ? run(&instructions[filters[i].start], length, &call) & SECCOMP_RET_ACTION_FULL
                   : SECCOMP_RET_ALLOW;
        /* An error would do no harm, but its number may be 0. */
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return false;
    }
    return true;
}

bool seccomp_allows(long number, const long arguments[6])
{
    return likely(!seccomp_filter_count) || filters_allow(number, arguments);
}

long seccomp_call(long number, long a, long b, long c, long d, long e, long f)
{
    bool is_counted = number != SYS_futex;

    if (is_counted)
        calls_under_way++;
    long result = seccomp_allows(number, (const long[]){a, b, c, d, e, f})
                      ? arch_syscall(number, a, b, c, d, e, f)
                      : -EPERM;
    if (is_counted)
        calls_under_way--;
    return result;
}

bool seccomp_has_calls_under_way(void)
{
    return calls_under_way > 0;
}

void seccomp_after_fork(void)
{
    calls_under_way = 0;
}

/* Returns where to put the instructions, or NULL. */
static struct sock_filter *take_room(unsigned filter, size_t length)
{
    size_t start = atomic_fetch_add(&instructions_used, length);

    if (filter < SECCOMP_FILTERS_MAX && start + length <= SECCOMP_INSTRUCTIONS_MAX) {
        filters[filter].start = start;
        return &instructions[start];
    }
    seccomp_filter_count += SECCOMP_FILTERS_MAX;
    return NULL;
}

unsigned seccomp_add(const struct sock_filter *program, size_t length)
{
    unsigned filter = seccomp_filter_count++;
    struct sock_filter *copy = take_room(filter, length);

    if (copy) {
        memcpy(copy, program, length * sizeof *copy);
        filters[filter].length = length;
    }
    return filter;
}

void seccomp_take_back(unsigned filter)
{
    if (filter < SECCOMP_FILTERS_MAX)
        filters[filter].length = 0;
}

static char *append(char *at, const char *string)
{
    while (*string)
        *at++ = *string++;
    return at;
}

/* Each instruction is a word in hexadecimal and a dot, and each filter ends in a comma. */
char *seccomp_variable(void)
{
    static char entry[sizeof VARIABLE_SECCOMP + LENGTH(instructions) * (HEX_DIGITS + 1) +
                      2 * LENGTH(filters)];
    /* Another thread may be writing the same bytes, so none is cleared first. */
    char *at = append(entry, VARIABLE_SECCOMP "=");

    for (unsigned i = 0; i < SECCOMP_FILTERS_MAX; i++) {
        size_t length = filters[i].length;
        for (size_t k = 0; k < length; k++) {
            char digits[HEX_DIGITS + 2];
            struct text text = TEXT_IN(digits);
            uint64_t word;
            memcpy(&word, &instructions[filters[i].start + k], sizeof word);
            text_add(&text, "%lx.", word);
            at = append(at, digits);
        }
        if (length)
            *at++ = ',';
    }
    /* A filter that ends without an action. */
    if (seccomp_filter_count > SECCOMP_FILTERS_MAX)
        at = append(at, "0.,");
    *at = '\0';
    return entry;
}

void seccomp_inherit(const char *value)
{
    for (const char *end; value && (end = strchr(value, ',')); value = end + 1) {
        unsigned filter = seccomp_filter_count++;
        size_t length = 0;
        for (const char *at = value; at < end; at++)
            length += *at == '.';

        struct sock_filter *copy = take_room(filter, length);
        for (size_t i = 0; copy && i < length; i++) {
            uint64_t word = text_read_number(&value, 16);
            memcpy(&copy[i], &word, sizeof word);
            value += *value == '.';
        }
        if (copy)
            filters[filter].length = length;
    }
}
