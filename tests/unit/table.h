/* A fresh collector for each test, and ways to fill it and read it back. */
#ifndef TESTS_UNIT_TABLE_H
#define TESTS_UNIT_TABLE_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "collector/collector.h"
#include "collector/reader.h"
#include "tests/unit/unit.h"

enum {
    TEST_DEPTH = 32,
    TEST_THREADS = 4,
};

static struct collector *collector;
static struct capture_table *table;

static inline void *zeroed(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static inline int table_create(__attribute__((unused)) void **state)
{
    collector = zeroed(sizeof *collector);
    table = zeroed(sizeof *table);
    collector_init(collector, table, NULL);
    table->process.pid = 1;
    table->process.depth = TEST_DEPTH;
    return 0;
}

static inline int table_destroy(__attribute__((unused)) void **state)
{
    return munmap(collector, sizeof *collector) | munmap(table, sizeof *table);
}

#define TABLE_TEST(name) cmocka_unit_test_setup_teardown(name, table_create, table_destroy)

/* Returns NULL, or what is wrong. The capture lasts until the next call. */
static inline const char *open_bytes(struct capture *capture, const void *bytes, size_t size)
{
    static void *copy;
    struct stored_capture stored;
    const char *problem = capture_inspect(&stored, bytes, size);
    if (problem)
        return problem;
    free(copy);
    copy = aligned_alloc(CAPTURE_ALIGNMENT, capture_converted_bytes(&stored));
    return capture_open(capture, &stored, copy);
}

static inline struct capture table_open(void)
{
    struct capture capture = {0};
    assert_null(open_bytes(&capture, table, sizeof *table));
    return capture;
}

/* Joins compact pieces in a heap block of exactly their size. The caller frees it. */
static inline struct capture_header *pieces_join(const struct capture_pieces *pieces)
{
    struct capture_header *header = aligned_alloc(CAPTURE_ALIGNMENT, pieces->header.file_bytes);
    *header = pieces->header;
    char *end = (char *)(header + 1);
    for (unsigned i = 0; i < SECTION_COUNT; i++)
        end = mempcpy(end, pieces->sections[i].start, pieces->sections[i].bytes);
    assert_int_equal(end - (char *)header, header->file_bytes);
    return header;
}

static inline struct capture_header *table_compact(void)
{
    struct capture_pieces pieces;
    collector_pieces(collector, &pieces);
    return pieces_join(&pieces);
}

/* Stacks that differ only in their outermost frame, which is `id`. */
static inline uint32_t numbered_stack(uint64_t id)
{
    uint64_t frames[TEST_DEPTH];
    for (unsigned i = 0; i < TEST_DEPTH; i++)
        frames[i] = 0x1000 + i;
    frames[TEST_DEPTH - 1] = id;
    return collector_stack(collector, frames, TEST_DEPTH, 0);
}

/* The `id` of a tally's numbered stack, or 0 if it found no room. */
static inline uint64_t stack_id(const struct capture *capture, const struct capture_tally *tally)
{
    const struct capture_stack *stack = capture_stack_of(capture, tally);
    return stack ? stack->frames[TEST_DEPTH - 1] : 0;
}

static inline void add_wait(unsigned lane, uint64_t id, unsigned size_class, uint64_t wait_ns)
{
    struct sample sample = {.stack = numbered_stack(id),
                            .role = ROLE_WAITER,
                            .operation = OP_MALLOC,
                            .size_class = (uint8_t)size_class,
                            .end_ns = wait_ns,
                            .wait_ns = wait_ns};
    collector_add(collector, lane, &sample);
}

#define ANY_STACK UINT64_MAX

static inline uint64_t sum_of(const struct capture *capture, uint64_t id, enum sum sum)
{
    uint64_t total = 0;
    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        if (tally->sums[SUM_EVENTS] && (id == ANY_STACK || stack_id(capture, tally) == id))
            total += tally->sums[sum];
    }
    return total;
}

/* Runs a function on TEST_THREADS threads at once. Its argument points to the thread's number. */
static inline void run_on_threads(void *(*function)(void *))
{
    pthread_t threads[TEST_THREADS];
    unsigned numbers[TEST_THREADS];
    for (unsigned i = 0; i < TEST_THREADS; i++) {
        numbers[i] = i;
        assert_int_equal(pthread_create(&threads[i], NULL, function, &numbers[i]), 0);
    }
    for (unsigned i = 0; i < TEST_THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* A seeded generator, so that a failure can be repeated. */
static inline unsigned random_below(unsigned short seed[3], unsigned bound)
{
    return (unsigned)nrand48(seed) % bound;
}

#endif
