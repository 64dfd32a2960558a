/* Random samples go both into the collector and into plain arrays, which must then agree. */
#include "tests/unit/table.h"

enum {
    SEEDS = 8,
    SAMPLES = 40000,
    STACKS = 40,
    OPERATIONS = 3,
    CLASSES = 4,
    NAMES = 5,
};

struct cell {
    uint64_t max_ns;
    uint64_t sums[SUM_COUNT];
};

struct model {
    struct cell cells[STACKS][ROLE_END - ROLE_WAITER][OPERATIONS]
                     [CLASSES]; /* stack 0 found no room */
    uint64_t histogram[HISTOGRAM_BUCKETS];
    uint64_t name_count[NAMES], name_ns[NAMES];
    uint64_t timeline_count[TIMELINE_BUCKETS], timeline_ns[TIMELINE_BUCKETS];
};

/* What has no stack has no operation either, and such a system call has no size. */
static struct cell *cell_of(struct model *model, uint64_t id, unsigned role, unsigned operation,
                            unsigned size_class)
{
    if (!id && role >= ROLE_KERNEL)
        size_class = SIZE_CLASS_UNKNOWN;
    return &model->cells[id][role - ROLE_WAITER][id ? operation : OP_NONE][size_class];
}

static void cell_add(struct cell *cell, uint64_t max_ns, const uint64_t sums[SUM_COUNT])
{
    if (max_ns > cell->max_ns)
        cell->max_ns = max_ns;
    for (unsigned i = 0; i < SUM_COUNT; i++)
        cell->sums[i] += sums[i];
}

static void model_add(struct model *model, unsigned id, const struct sample *sample)
{
    struct cell *cell = cell_of(model, id, sample->role, sample->operation, sample->size_class);
    uint64_t sums[SUM_COUNT] = {
        [SUM_EVENTS] = sample->weight ? sample->weight : 1, [SUM_WAIT_NS] = sample->wait_ns};
    sums[SUM_FOREIGN_NS] = sample->foreign_ns;
    if (sample->role != ROLE_WAITER) {
        sums[SUM_WAKE_NS] = sample->wake_ns;
        sums[SUM_LONG_NS] = sample->long_ns;
        sums[SUM_PREEMPTED_NS] = sample->preempted_ns;
        cell_add(cell, sample->max_ns, sums);
        return;
    }
    cell_add(cell, sample->wait_ns, sums);
    model->histogram[histogram_bucket(sample->wait_ns)]++;
    model->name_count[sample->thread_name]++;
    model->name_ns[sample->thread_name] += sample->wait_ns;
    model->timeline_count[timeline_bucket(sample->end_ns)]++;
    for (uint64_t from = sample->end_ns - sample->wait_ns; from < sample->end_ns;) {
        unsigned bucket = timeline_bucket(from);
        uint64_t next = timeline_start_ns(bucket + 1);
        model->timeline_ns[bucket] += (next < sample->end_ns ? next : sample->end_ns) - from;
        from = next;
    }
}

static void model_read(struct model *model, const struct capture *capture)
{
    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        if (!tally->sums[SUM_EVENTS])
            continue;
        uint64_t sums[SUM_COUNT];
        for (unsigned sum = 0; sum < SUM_COUNT; sum++)
            sums[sum] = tally->sums[sum];
        cell_add(cell_of(model, stack_id(capture, tally), tally->role, tally->operation,
                         tally->size_class),
                 tally->max_ns, sums);
    }
    for (size_t index = 0; index < capture->lane_count; index++) {
        const struct capture_lane *lane = &capture->lanes[index];
        for (unsigned i = 0; i < HISTOGRAM_BUCKETS; i++)
            model->histogram[i] += lane->histogram[i];
        for (unsigned i = 0; i < NAMES; i++) {
            model->name_count[i] += lane->names[i].count;
            model->name_ns[i] += lane->names[i].wait_ns;
        }
        for (unsigned i = 0; i < TIMELINE_BUCKETS; i++) {
            model->timeline_count[i] += lane->timeline[i].count;
            model->timeline_ns[i] += lane->timeline[i].wait_ns;
        }
    }
}

static uint64_t random_ns(unsigned short seed[3])
{
    unsigned bits = random_below(seed, 30);
    return 1 + random_below(seed, 1U << bits);
}

static struct sample random_sample(unsigned short seed[3], unsigned id)
{
    struct sample sample = {.stack = id ? numbered_stack(id) : 0};
    sample.role = (uint8_t)(ROLE_WAITER + random_below(seed, 3));
    if (sample.role == ROLE_KERNEL)
        sample.role += (uint8_t)random_below(seed, KERNEL_CALLS);
    sample.weight = sample.role == ROLE_WAITER ? 0 : random_below(seed, 100);
    sample.operation = (uint8_t)random_below(seed, OPERATIONS);
    sample.size_class = (uint8_t)random_below(seed, CLASSES);
    sample.thread_name = (uint16_t)random_below(seed, NAMES);
    sample.wait_ns = random_ns(seed);
    sample.end_ns = sample.wait_ns + 100 * random_ns(seed);
    sample.foreign_ns = random_ns(seed);
    sample.max_ns = random_ns(seed);
    sample.wake_ns = random_ns(seed);
    sample.long_ns = random_ns(seed);
    sample.preempted_ns = random_ns(seed);
    return sample;
}

static void assert_capture_is(const struct model *expected, const struct capture_header *header)
{
    struct capture capture = {0};
    static struct model found;
    memset(&found, 0, sizeof found);
    assert_null(open_bytes(&capture, header, header->file_bytes));
    model_read(&found, &capture);
    assert_memory_equal(&found, expected, sizeof found);
}

TEST(full_and_compact_captures_agree_with_a_simple_model)
{
    static unsigned short next_seed;
    unsigned short seed[3] = {0, ++next_seed, 0};
    static struct model expected;
    memset(&expected, 0, sizeof expected);
    print_message("seed %u\n", next_seed);

    for (unsigned i = 0; i < SAMPLES; i++) {
        /* Low numbers come up often enough to get a tally in each lane, and high ones don't. */
        unsigned id = random_below(seed, 1 + random_below(seed, STACKS));
        struct sample sample = random_sample(seed, id);
        collector_add(collector, random_below(seed, 4), &sample);
        model_add(&expected, id, &sample);
    }
    assert_true(collector->lane_tallies_used > 1);
    assert_capture_is(&expected, &table->header);
    struct capture_header *compact = table_compact();
    assert_capture_is(&expected, compact);
    free(compact);
}

int main(void)
{
    struct CMUnitTest tests[SEEDS];
    for (unsigned i = 0; i < SEEDS; i++)
        tests[i] =
            (struct CMUnitTest)TABLE_TEST(full_and_compact_captures_agree_with_a_simple_model);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
