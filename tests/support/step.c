#include "tests/support/step.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/futex.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    TRAP_FLAG = 0x100,
    ZERO_FLAG = 0x40,
    LINE = 64,
    SHORT_SLEEP_NS = 1000000,
    SIGNAL_STACK_BYTES = 1 << 16,
};

struct extent {
    uintptr_t start, end;
};

enum instruction {
    OTHER,
    LOCKED,
    COMPARE_EXCHANGE, /* with a lock prefix */
    SYSTEM_CALL,
};

static const volatile int *lock_word; /* 0 when free, in every allocator */
static struct extent library, vdso, tables[64];
static unsigned table_count;
static uintptr_t trylock; /* which may fail on a mere read of the lock */
static sem_t turns[2];
static uint64_t simulated_ticks = 1000000;

static __thread volatile struct {
    bool is_stepping, has_stopped, holds_lock, was_in_vdso, is_in_trylock;
    enum step_role role;
    const struct step_plan *plan;
    unsigned failures;
    bool has_advanced_counter;
    /* Of the instruction that runs next, or has just run. */
    enum instruction instruction;
    bool is_in_library, may_be_on_lock, wrote_table;
} self;

static __thread struct step_counts held_counts, all_counts;

static bool has(struct extent extent, uintptr_t address)
{
    return address >= extent.start && address < extent.end;
}

static enum instruction classify(const uint8_t *code)
{
    bool is_locked = false;

    for (; *code == 0xf0 || *code == 0x66 || *code == 0x64 || *code >> 4 == 4; code++)
        is_locked |= *code == 0xf0;
    if (code[0] == 0x0f && code[1] == 0x05)
        return SYSTEM_CALL;
    if (is_locked && code[0] == 0x0f && code[1] == 0xb1)
        return COMPARE_EXCHANGE;
    bool exchanges_memory = (code[0] == 0x86 || code[0] == 0x87) && code[1] >> 6 != 3;
    return is_locked || exchanges_memory ? LOCKED : OTHER;
}

static void protect_tables(bool is_writable)
{
    if (self.plan->watch == STEP_WATCH_NOTHING)
        return;
    for (unsigned i = 0; i < table_count; i++)
        CHECK(mprotect((void *)tables[i].start, tables[i].end - tables[i].start,
                       is_writable ? PROT_READ | PROT_WRITE : PROT_READ) == 0);
}

static void await_turn(void)
{
    while (sem_wait(&turns[self.role]))
        continue;
}

static void give_turn(void)
{
    sem_post(&turns[!self.role]);
}

static void stop_for_other_thread(void)
{
    protect_tables(true);
    give_turn();
    await_turn();
    protect_tables(false);
    self.has_stopped = true;
}

static void advance_counter_once(void)
{
    simulated_ticks += self.has_advanced_counter ? 0 : self.plan->hold_ticks;
    self.has_advanced_counter = true;
}

static bool waiter_is_at_release(const greg_t *registers)
{
    enum step_release release = self.plan->release;

    if (!self.failures || release == STEP_AFTER_FAILURE)
        return self.failures;
    if (release == STEP_AFTER_RETRY) {
        if ((uintptr_t)registers[REG_RIP] != trylock)
            return false;
        advance_counter_once();
        return self.failures == 2;
    }
    if (self.instruction != SYSTEM_CALL || registers[REG_RAX] != SYS_futex)
        return false;
    const struct timespec *timeout = (const struct timespec *)registers[REG_R10];
    bool is_relative = (registers[REG_RSI] & FUTEX_CMD_MASK) == FUTEX_WAIT;
    if (release == STEP_BEFORE_LONG_FUTEX && is_relative && timeout &&
        timeout->tv_nsec < SHORT_SLEEP_NS) {
        simulated_ticks += (uint64_t)timeout->tv_nsec;
        return false;
    }
    advance_counter_once();
    return true;
}

#define COUNT(field) (all_counts.field++, held_counts.field += self.holds_lock)

static void after_instruction(const greg_t *registers)
{
    bool is_locked = self.instruction == LOCKED || self.instruction == COMPARE_EXCHANGE;

    if (is_locked && self.is_in_library && (self.wrote_table || !self.may_be_on_lock))
        COUNT(locked);
    if (self.instruction == COMPARE_EXCHANGE && !self.is_in_library && !self.is_in_trylock &&
        !(registers[REG_EFL] & ZERO_FLAG))
        self.failures++;
    if (self.is_in_trylock && has(library, (uintptr_t)registers[REG_RIP])) {
        self.is_in_trylock = false;
        self.failures += (int)registers[REG_RAX] != 0;
    }
    if (self.wrote_table)
        protect_tables(false);
    self.wrote_table = false;
}

static void before_instruction(greg_t *registers)
{
    uintptr_t address = (uintptr_t)registers[REG_RIP];
    bool held_lock = self.holds_lock;

    self.instruction = classify((const uint8_t *)address);
    self.is_in_library = has(library, address);
    self.is_in_trylock |= address == trylock;
    self.may_be_on_lock = false;
    for (unsigned i = REG_R8; i < REG_RSP; i++)
        self.may_be_on_lock |= registers[i] == (greg_t)lock_word;

    if (!self.has_stopped &&
        (self.role == STEP_HOLDER ? *lock_word != 0 : waiter_is_at_release(registers)))
        stop_for_other_thread();
    self.holds_lock = self.has_stopped && *lock_word;

    if (self.plan->watch == STEP_WATCH_NOTHING && self.has_stopped)
        self.is_stepping = false;
    if (self.plan->watch == STEP_WATCH_HOLD && held_lock && !self.holds_lock)
        self.is_stepping = false;
    if (!self.is_stepping) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        protect_tables(true);
        return;
    }
    COUNT(instructions);
    if (self.instruction == SYSTEM_CALL || (has(vdso, address) && !self.was_in_vdso))
        COUNT(kernel_calls);
    self.was_in_vdso = has(vdso, address);
}

static void on_trap(int signal_number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

    (void)signal_number, (void)info;
    after_instruction(registers);
    before_instruction(registers);
}

static void add_line(struct step_counts *counts, uintptr_t line)
{
    for (unsigned i = 0; i < counts->line_count; i++)
        if (counts->lines[i] == line)
            return;
    CHECK(counts->line_count < STEP_LINES_MAX);
    counts->lines[counts->line_count++] = line;
}

static void read_simulated_counter(greg_t *registers)
{
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    bool is_rdtsc = code[0] == 0x0f && code[1] == 0x31;
    bool is_rdtscp = code[0] == 0x0f && code[1] == 0x01 && code[2] == 0xf9;

    CHECK(is_rdtsc || is_rdtscp);
    simulated_ticks++;
    registers[REG_RAX] = (uint32_t)simulated_ticks;
    registers[REG_RDX] = (uint32_t)(simulated_ticks >> 32);
    registers[REG_RIP] += is_rdtsc ? 2 : 3;
    if (registers[REG_EFL] & TRAP_FLAG)
        before_instruction(registers);
}

static void on_fault(int signal_number, siginfo_t *info, void *context)
{
    uintptr_t address = (uintptr_t)info->si_addr;

    (void)signal_number;
    if (info->si_code == SI_KERNEL) {
        read_simulated_counter(((ucontext_t *)context)->uc_mcontext.gregs);
        return;
    }
    CHECK(info->si_code == SEGV_ACCERR && self.is_stepping);
    add_line(&all_counts, address / LINE);
    if (self.holds_lock)
        add_line(&held_counts, address / LINE);
    self.wrote_table = true;
    CHECK(mprotect((void *)(address - address % PAGE), PAGE, PROT_READ | PROT_WRITE) == 0);
}

static int find_objects(struct dl_phdr_info *object, size_t bytes, void *unused)
{
    struct extent extent = {object->dlpi_addr, object->dlpi_addr};

    (void)bytes, (void)unused;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        if (at->p_type == PT_LOAD)
            extent.end = (object->dlpi_addr + at->p_vaddr + at->p_memsz + PAGE - 1) / PAGE * PAGE;
    if (strstr(object->dlpi_name, "libheapjam"))
        library = extent;
    if (extent.start == getauxval(AT_SYSINFO_EHDR))
        vdso = extent;
    return 0;
}

/* The library's tables are the mappings that a forked child finds zero, or lacks. */
static void find_tables(void)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    struct extent mapping = {0};
    char line[4096], *end;

    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        uintptr_t start = strtoul(line, &end, 16);
        if (*end == '-')
            mapping = (struct extent){start, strtoul(end + 1, NULL, 16)};
        if (strncmp(line, "VmFlags:", strlen("VmFlags:")) != 0 || !strstr(line, " wr"))
            continue;
        if (has(library, mapping.start))
            mapping.end = mapping.end < library.end ? mapping.end : library.end;
        else if (!strstr(line, " wf") && !strstr(line, " dc"))
            continue;
        CHECK(table_count < COUNT_OF(tables));
        tables[table_count++] = mapping;
    }
    fclose(maps);
}

/* The main thread sleeps on it. */
static void find_lock(void)
{
    while (!lock_word)
        lock_word = thread_futex_word(getpid());
}

void step_init(void)
{
    force.while_blocked = find_lock;
    FORCE_MALLOC();
    dl_iterate_phdr(find_objects, NULL);
    find_tables();
    trylock = (uintptr_t)dlsym(RTLD_NEXT, "pthread_mutex_trylock");
    CHECK(library.start && table_count > 1);
    sem_init(&turns[STEP_HOLDER], 0, 0);
    sem_init(&turns[STEP_WAITER], 0, 0);

    struct sigaction action = {.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    CHECK(sigaction(SIGTRAP, &action, NULL) == 0);
    action.sa_sigaction = on_fault;
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
}

void step_init_thread(void)
{
    stack_t stack = {.ss_size = SIGNAL_STACK_BYTES};

    stack.ss_sp =
        mmap(NULL, stack.ss_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stack.ss_sp != MAP_FAILED && sigaltstack(&stack, NULL) == 0);
}

void step_simulate_counter(void)
{
    CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
}

/* While the flag is set, each instruction raises SIGTRAP. */
static FRAME void set_trap_flag(void)
{
    __asm__ volatile("pushfq; orq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc");
}

void step_begin(enum step_role role, const struct step_plan *plan)
{
    self = (__typeof__(self)){.is_stepping = true, .role = role, .plan = plan};
    held_counts = all_counts = (struct step_counts){0};
    if (role == STEP_WAITER)
        await_turn();
    protect_tables(false);
    set_trap_flag();
}

void step_end(struct step_counts *held, struct step_counts *all)
{
    self.is_stepping = false;
    CHECK(self.has_stopped);
    give_turn();
    if (self.role == STEP_HOLDER)
        await_turn();
    *held = held_counts;
    *all = all_counts;
}
