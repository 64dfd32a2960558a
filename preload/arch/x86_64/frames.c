/* The rule for a frame that has neither an unwind entry nor a frame pointer. It follows the code
 * from the return address on to a `ret`, and adds up what that does to the stack pointer. */
#include "preload/arch/arch.h"

#include <ucontext.h>

#include "instructions.h"

enum {
    WORD = sizeof(uintptr_t),
    INSTRUCTION_MAX_BYTES = 16,
    PATHS = 256,
    PATH_MAX_STEPS = 1024,
    REX_WIDE = 0x48,
    TWO_BYTES = 0x100, /* added to an opcode that follows 0x0f */
};

/* What follows each opcode. 'm' is a ModRM byte with its address, and '1' and '4' are an immediate
 * of so many bytes; 'b' and 'd' are 'm' with such a one. 'q' is a '4' that may have 8 bytes, 't' is
 * an 'm' that has an immediate in a test, and '?' is not known. */
static const char operands[] = "mmmm14??mmmm14??mmmm14??mmmm14??mmmm14??mmmm14??mmmm14??mmmm14??"
                               "????????????????................???m????4d1b????1111111111111111"
                               "bd?bmmmmmmmmmmmm..........?.....????....14......11111111qqqqqqqq"
                               "bb?.??bd?.??????mmmm???.mmmmmmmm1111????44?1????????..tt......mm"
                               "?????.?????.?m??mmmmmmmmmmmmmmmm????????mmmmmmmm?.??????????????"
                               "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmbbbbmmm?????mmmm"
                               "4444444444444444mmmmmmmmmmmmmmmm??.mbm?????mbmmmmmmmmmmmm?bmmmmm"
                               "mmbmbbbm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm?";

struct instruction {
    unsigned bytes; /* 0 if it is not known */
    unsigned rex, opcode, modrm, extension;
    int32_t number; /* its immediate, or else its displacement */
};

static const uint8_t *read_number(const uint8_t *at, size_t bytes, int32_t *number)
{
    if (bytes == 1)
        *number = (int32_t)(*at ^ 0x80U) - 0x80;
    else if (bytes == sizeof *number)
        memcpy(number, at, sizeof *number);
    return at + bytes;
}

static struct instruction decode(uintptr_t address)
{
    const uint8_t *start = (const uint8_t *)address, *at = start;
    struct instruction decoded = {0};
    size_t full_bytes = 4;

    for (; at < start + 3 && *at && strchr("\x2e\x3e\x64\x66\x67\xf0\xf2\xf3", *at); at++)
        full_bytes = *at == 0x66 ? 2 : full_bytes;
    decoded.rex = *at >> 4 == 4 ? *at++ : 0;
    decoded.opcode = *at == 0x0f ? TWO_BYTES + *++at : *at;
    at++;
    char kind = operands[decoded.opcode];
    if (strchr("mbdt", kind)) {
        decoded.modrm = *at++;
        decoded.extension = decoded.modrm >> 3 & 7;
        unsigned mode = decoded.modrm >> 6, base = decoded.modrm & 7;
        base = mode != 3 && base == 4 ? *at++ & 7 : base;
        at = read_number(at,
                         mode == 1                           ? 1
                         : mode == 2 || (!mode && base == 5) ? 4
                                                             : 0,
                         &decoded.number);
    }
    if (kind == 't' && decoded.extension < 2)
        kind = decoded.opcode & 1 ? 'd' : 'b';
    if (kind == 'q' && decoded.rex >= REX_WIDE)
        full_bytes = 8;
    at = read_number(at,
                     strchr("1b", kind)    ? 1
                     : strchr("4dq", kind) ? full_bytes
                                           : 0,
                     &decoded.number);
    decoded.bytes = kind == '?' ? 0 : (unsigned)(at - start);
    return decoded;
}

static bool is_call(struct instruction step)
{
    return step.opcode == OPCODE_CALL || (step.opcode == 0xff && step.extension == 2);
}

static bool is_wide(struct instruction step, unsigned opcode, unsigned modrm)
{
    return step.rex == REX_WIDE && step.opcode == opcode && step.modrm == modrm;
}

/* Offsets count from the frame's stack pointer, or with RULE_FROM_FP from its frame pointer. */
struct path {
    enum rule_kind kind;
    int32_t sp, highest_sp;
    int32_t saved_fp;
    bool has_saved_fp, has_pushed_fp;
    bool has_called;
    int32_t sp_at_call; /* the first */
};

static void move_stack_pointer(struct path *path, struct instruction step)
{
    bool is_fp = !step.rex && (step.opcode & 7) == 5, is_leave = step.opcode == 0xc9;

    /* mov %rbp, %rsp, or lea N(%rbp), %rsp */
    if (is_leave || is_wide(step, 0x89, 0xec) || is_wide(step, 0x8d, 0x65) ||
        is_wide(step, 0x8d, 0xa5))
        *path = (struct path){path->has_pushed_fp ? RULE_UNKNOWN : RULE_FROM_FP, step.number,
                              .highest_sp = step.number};
    if (step.opcode >> 3 == 0x50 >> 3 || step.opcode == 0x68 || step.opcode == 0x6a ||
        (step.opcode == 0xff && step.extension == 6)) {
        path->sp -= WORD;
        path->has_pushed_fp |= step.opcode == 0x55 && is_fp;
    } else if (step.opcode >> 3 == 0x58 >> 3 || is_leave) {
        /* Lower down is what the path has pushed itself, in a tail call. */
        if ((is_leave || is_fp) && path->sp >= path->highest_sp) {
            path->saved_fp = path->sp;
            path->has_saved_fp = true;
        }
        path->sp += WORD;
    } else if (is_wide(step, 0x81, 0xc4) || is_wide(step, 0x83, 0xc4)) {
        path->sp += step.number;
    } else if (is_wide(step, 0x81, 0xec) || is_wide(step, 0x83, 0xec)) {
        path->sp -= step.number;
    }
    path->highest_sp = path->sp > path->highest_sp ? path->sp : path->highest_sp;
    if (is_call(step) && !path->has_called) {
        path->has_called = true;
        path->sp_at_call = path->sp;
    }
}

/* A call is made with the stack aligned as it was for the function's own. If not, the path has run
 * on from a call that never returns, or this is the jump of a `switch`. */
static struct rule rule_at_return(const struct path *path)
{
    int32_t top = path->sp + WORD;

    if (top <= 0 || path->kind == RULE_UNKNOWN ||
        (path->has_called && (top - path->sp_at_call) % (2 * WORD)))
        return (struct rule){.kind = RULE_OUTERMOST};
    return (struct rule){top, path->has_saved_fp ? path->saved_fp - top : 0, -WORD,
                         .kind = (uint8_t)path->kind};
}

/* Takes each branch or not by chance. RULE_OUTERMOST says that this path does not return. */
static struct rule follow(uintptr_t at, struct range text, bool has_called, uint32_t *random)
{
    struct path path = {RULE_FROM_SP, .has_called = has_called};

    for (unsigned i = 0; i < PATH_MAX_STEPS && range_has(text, at); i++) {
        struct instruction step = decode(at);
        bool is_branch = step.opcode >> 4 == 7 || step.opcode >> 4 == (TWO_BYTES + 0x80) >> 4;
        if (!step.bytes)
            return (struct rule){.kind = RULE_UNKNOWN};
        if (step.opcode == 0xf4 || step.opcode == TWO_BYTES + 0x0b) /* hlt, ud2 */
            break;
        if (step.opcode == 0xc3 || (step.opcode == 0xff && step.extension == 4))
            return rule_at_return(&path);
        move_stack_pointer(&path, step);
        *random = *random * 1664525 + 1013904223;
        at += step.bytes;
        if (step.opcode == OPCODE_JUMP || step.opcode == 0xeb || (is_branch && *random >> 31))
            at += (uintptr_t)(intptr_t)step.number;
    }
    return (struct rule){.kind = RULE_OUTERMOST};
}

#define SAVED_AT(name) offsetof(ucontext_t, uc_mcontext.gregs[name])

struct rule arch_rule_from_code(uintptr_t return_address, struct range text)
{
    /* A signal's handler returns to this: mov $15, %rax; syscall. */
    static const char restorer[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    struct rule rule = {.kind = RULE_OUTERMOST};
    bool follows_call = false;
    uint32_t random = 0;

    text = (struct range){text.start + INSTRUCTION_MAX_BYTES, text.end - INSTRUCTION_MAX_BYTES};
    if (!range_has(text, return_address))
        return (struct rule){.kind = RULE_UNKNOWN};
    if (memcmp((const void *)return_address, restorer, sizeof restorer - 1) == 0)
        return (struct rule){SAVED_AT(REG_RSP), SAVED_AT(REG_RBP), SAVED_AT(REG_RIP),
                             .kind = RULE_SIGNAL};
    for (unsigned bytes = 2; bytes <= 7; bytes++) {
        struct instruction before = decode(return_address - bytes);
        follows_call |= before.bytes == bytes && is_call(before);
    }
    /* Otherwise a signal has interrupted the instruction that starts one byte earlier. */
    for (unsigned i = 0; i < PATHS && rule.kind == RULE_OUTERMOST; i++)
        rule = follow(return_address - !follows_call, text, follows_call, &random);
    return rule;
}
