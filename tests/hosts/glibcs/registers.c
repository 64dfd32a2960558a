/* registers ARENA WAIT WAKE: calls the lock functions of glibc 2.28 as its malloc does, and checks
 * that they keep every register that it relies on, and the red zone. The arguments are the
 * distances of the main arena and of the two functions from gnu_get_libc_version(). It needs AVX.
 * Compile: -mno-red-zone */
#include <gnu/libc-version.h>
#include <string.h>

#include "tests/support/force.h"

#define GENERAL "rbx, rdx, rsi, r8, r9, r10, r12, r13, r14, r15"
#define SIXTEEN "0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15"

enum {
    RSI = 2 /* in that list */
};

static struct state {
    uint64_t vectors[16][4], red_zone[16], general[10];
} before, after;
static void *volatile function;

#define MOVE_ALL(vector, red_zone, general)                                                        \
    ".irp n, " SIXTEEN "\n" vector "\n" red_zone "\n.endr\n"                                       \
    ".set .Lat, 640\n.irp register, " GENERAL "\n" general "\n.set .Lat, .Lat + 8\n.endr\n"

#define LOAD_STATE                                                                                 \
    "lea %[before], %%rax\n" MOVE_ALL(                                                             \
        "vmovdqu 32 * \\n(%%rax), %%ymm\\n",                                                       \
        "mov 512 + 8 * \\n(%%rax), %%rcx; mov %%rcx, 8 * \\n - 128(%%rsp)",                        \
        "mov .Lat(%%rax), %%\\register")

#define STORE_STATE                                                                                \
    "lea %[after], %%rax\n" MOVE_ALL(                                                              \
        "vmovdqu %%ymm\\n, 32 * \\n(%%rax)",                                                       \
        "mov 8 * \\n - 128(%%rsp), %%rcx; mov %%rcx, 512 + 8 * \\n(%%rax)",                        \
        "mov %%\\register, .Lat(%%rax)")

/* A `shift` of 8 leaves the stack out of alignment. */
static FRAME void call_as_malloc_does(void *callee, int *lock, uintptr_t shift)
{
    static uintptr_t stack_pointer;

    function = callee;
    __asm__ volatile(
        "mov %%rsp, %[saved]; and $-16, %%rsp; sub %%rcx, %%rsp\n" LOAD_STATE
        "mov $1, %%eax; sub $128, %%rsp; call *%[function]; add $128, %%rsp\n" STORE_STATE
        "mov %[saved], %%rsp"
        : "+D"(lock), "+c"(shift), [after] "=m"(after), [saved] "+m"(stack_pointer)
        : [before] "m"(before), [function] "m"(function)
        : "rax", "rbx", "rdx", "rsi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0",
          "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11",
          "xmm12", "xmm13", "xmm14", "xmm15", "cc", "memory");
}

static void *address_in_libc(const char *distance)
{
    return (char *)gnu_get_libc_version + strtol(distance, NULL, 10);
}

int main(int argc, char **argv)
{
    CHECK(argc == 4);
    int *lock = address_in_libc(argv[1]);

    for (size_t i = 0; i < sizeof before; i++)
        ((uint8_t *)&before)[i] = (uint8_t)(i % 251 + 1);
    force_init();
    for (uintptr_t shift = 0; shift <= 8; shift += 8) {
        force_begin();
        call_as_malloc_does(address_in_libc(argv[2]), lock, shift);
        after.general[RSI] = before.general[RSI];
        CHECK(*lock != 0 && memcmp(&before, &after, sizeof before) == 0);
        call_as_malloc_does(address_in_libc(argv[3]), lock, shift);
        CHECK(memcmp(&before, &after, sizeof before) == 0);
        force_end();
        CHECK(*lock == 0);
    }
    return 0;
}
