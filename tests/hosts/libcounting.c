/* Stands before the real allocator, counts what reaches it, and ends the host when a block is freed
 * twice. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "collector/hash.h"
#include "tests/hosts/counting.h"
#include "tests/support/host.h"

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        if (!real)                                                                                 \
            real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                    \
        real;                                                                                      \
    })

enum {
    SLOT_BITS = 20
};

/* An address keeps its slot for good. */
static struct slot {
    _Atomic uintptr_t address;
    atomic_bool live;
} slots[1 << SLOT_BITS];

static atomic_long live_blocks;
static _Thread_local unsigned long calls __attribute__((tls_model("initial-exec")));

static struct slot *slot_of(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    for (unsigned at = hash_slot(address, SLOT_BITS);; at = (at + 1) % COUNT_OF(slots)) {
        uintptr_t found = 0;
        if (atomic_compare_exchange_strong(&slots[at].address, &found, address) || found == address)
            return &slots[at];
    }
}

static void *note_allocated(void *block)
{
    calls++;
    if (block) {
        slot_of(block)->live = true;
        live_blocks++;
    }
    return block;
}

static void note_freed(const void *block)
{
    calls++;
    if (block) {
        bool block_was_live = atomic_exchange(&slot_of(block)->live, false);
        CHECK(block_was_live);
        live_blocks--;
    }
}

void *malloc(size_t bytes)
{
    return note_allocated(REAL(malloc)(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    return note_allocated(REAL(calloc)(count, bytes));
}

void *realloc(void *block, size_t bytes)
{
    note_freed(block);
    return note_allocated(REAL(realloc)(block, bytes));
}

void free(void *block)
{
    note_freed(block);
    REAL(free)(block);
}

unsigned long counting_calls(void)
{
    return calls;
}

bool counting_is_live(const void *block)
{
    return slot_of(block)->live;
}

long counting_live_blocks(void)
{
    return live_blocks;
}
