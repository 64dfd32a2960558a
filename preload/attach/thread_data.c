/* The thread-local variables of a library that the loader doesn't know. */
#include "preload/attach/attach.h"

#include <pthread.h>
#include <string.h>

#include "preload/base/proc.h"
#include "preload/libc/libc.h"

enum {
    BLOCK_BITS = 16, /* for twice ATTACH_THREADS_MAX */
    BLOCKS = 1 << BLOCK_BITS,
    DATA_BYTES = 832,
};

/* A hash table by the thread's descriptor. No thread says that it ends, so a block is free when the
 * kernel no longer knows its thread. */
static struct {
    struct block {
        alignas(CAPTURE_ALIGNMENT) _Atomic pid_t thread; /* 0 if it was never used */
        pthread_t self;
        alignas(16) char data[DATA_BYTES];
    } list[BLOCKS];
} * blocks;

void (*thread_data_on_unwanted)(void);

static size_t id_offset; /* in a descriptor */

bool thread_data_prepare(void)
{
    id_offset = host_libc.thread_id_offset();
    return MEMORY_TABLE(blocks) != NULL;
}

static struct block *find_or_take(unsigned first, pid_t thread)
{
    for (unsigned i = 0; i < BLOCKS && blocks->list[(first + i) % BLOCKS].thread; i++)
        if (blocks->list[(first + i) % BLOCKS].thread == thread)
            return &blocks->list[(first + i) % BLOCKS];
    for (unsigned i = first;; i++) {
        struct block *block = &blocks->list[i % BLOCKS];
        pid_t owner = block->thread;
        if ((!owner || threads_has_ended(owner)) &&
            atomic_compare_exchange_strong(&block->thread, &owner, thread)) {
            block->self = 0;
            return block;
        }
    }
}

/* An earlier thread may have had the same id. */
static NOINLINE struct block *find_slowly(pthread_t self, pid_t thread)
{
    struct block *block = find_or_take(hash_slot(self, BLOCK_BITS), thread);

    if (block->self != self) {
        memset(block->data, 0, sizeof block->data);
        block->self = self;
    }
    return block;
}

void *thread_data_at(size_t offset)
{
    pthread_t self = pthread_self();
    pid_t thread = *(const pid_t *)(self + id_offset);
    struct block *block = &blocks->list[hash_slot(self, BLOCK_BITS)];

    if (unlikely(atomic_load_explicit(&block->thread, memory_order_relaxed) != thread ||
                 block->self != self))
        block = find_slowly(self, thread);
    if (unlikely(!tables_are_wanted()))
        thread_data_on_unwanted();
    return block->data + offset;
}
