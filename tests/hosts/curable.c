/* curable SCENARIO [NUMBER [preempted]]: programs that are slow for one reason, which a finding's
 * advice should remove, and healthy ones that look a little like them. Each does a fixed amount of
 * work, so that runs with different settings can be compared. The benchmark runs them too.
 *
 * With "preempted", the threads that serve requests share one CPU, and each has to give it up every
 * SLICE_NS, wherever it is. So those that share a lock meet there, whatever else the machine does.
 */
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>

#include "tests/support/host.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum {
    WORKERS = 2,
    CROWD = 64,
    WORK_MIB = 400, /* that each worker goes through */
    SLICE_NS = 50000,
    MALLOCX_NO_CACHE = 1 << 8,
    MALLOCX_ARENA_SHIFT = 20,
};

__attribute__((weak)) void *mallocx(size_t size, int flags);
__attribute__((weak)) void dallocx(void *block, int flags);
__attribute__((weak)) void MallocExtension_ReleaseFreeMemory(void);
__attribute__((weak)) int MallocExtension_SetNumericProperty(const char *name, size_t value);

static unsigned number;
static bool is_preempted;
static pthread_barrier_t all_started;

static void run_threads(unsigned count, void *(*function)(void *))
{
    pthread_t threads[CROWD];

    pthread_barrier_init(&all_started, NULL, count);
    for (unsigned i = 0; i < count; i++)
        threads[i] = thread_start(function, NULL);
    for (unsigned i = 0; i < count; i++)
        thread_join(threads[i]);
}

static FRAME char *filled_block(size_t bytes)
{
    char *block = malloc(bytes);
    CHECK(block);
    for (size_t i = 0; i < bytes; i += PAGE)
        ((volatile char *)block)[i] = 1;
    return block;
}

/* Each round fills `count` blocks, and then frees them all. */
static FRAME void fill_and_drop(size_t count, size_t bytes)
{
    static _Thread_local char *blocks[2048];

    for (size_t round = 0; round < WORK_MIB * MIB / (count * bytes) + 4; round++) {
        for (size_t i = 0; i < count; i++)
            blocks[i] = filled_block(bytes);
        for (size_t i = 0; i < count; i++)
            free(blocks[i]);
    }
}

static void *use_batches(void *unused)
{
    fill_and_drop(number * KIB / 64, 64 * KIB);
    return unused;
}

/* NUMBER is the size of a batch of 64 KiB blocks, in MiB. */
static void batches(void)
{
    run_threads(WORKERS, use_batches);
}

static void batches_with_mallopt(void)
{
    CHECK(mallopt(M_TRIM_THRESHOLD, 128 * KIB));
    batches();
}

static void *use_batches_in_step(void *unused)
{
    char *blocks[64];

    free(malloc(1)); /* puts this thread's cache below the batches */
    for (size_t round = 0; round < WORK_MIB * MIB / (COUNT_OF(blocks) * 64 * KIB); round++) {
        pthread_barrier_wait(&all_started);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = filled_block(64 * KIB);
        pthread_barrier_wait(&all_started);
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            free(blocks[i]);
    }
    return unused;
}

/* For threads that share a heap. Out of step, one may always have a block at its top, and then
 * nothing is trimmed. */
static void batches_in_step(void)
{
    run_threads(WORKERS, use_batches_in_step);
}

static void *use_buffers(void *unused)
{
    fill_and_drop(1, number * KIB);
    return unused;
}

/* NUMBER is the size of the one buffer, in KiB. */
static void buffers(void)
{
    run_threads(WORKERS, use_buffers);
}

static void buffers_on_main_thread(void)
{
    become_threaded();
    use_buffers(NULL);
}

/* The setting comes late, so that nothing read at the first thread has it. */
static void buffers_with_mallctl(void)
{
    ssize_t decay_ms = 0;

    become_threaded();
    CHECK(mallctl("arenas.dirty_decay_ms", NULL, NULL, &decay_ms, sizeof decay_ms) == 0);
    CHECK(mallctl("arena.0.dirty_decay_ms", NULL, NULL, &decay_ms, sizeof decay_ms) == 0);
    buffers();
}

/* An arena that nothing uses purges at once. */
static void buffers_beside_an_arena(void)
{
    ssize_t decay_ms = 0;
    unsigned arena;
    char name[48];

    become_threaded();
    CHECK(mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0) == 0);
    CHECK(snprintf(name, sizeof name, "arena.%u.dirty_decay_ms", arena) > 0);
    CHECK(mallctl(name, NULL, NULL, &decay_ms, sizeof decay_ms) == 0);
    buffers();
}

/* Each buffer of NUMBER KiB is made from the one before. */
static void aligned_buffers(void)
{
    size_t bytes = number * KIB;
    char *last = NULL;

    become_threaded();
    for (size_t round = 0; round < 3 * WORK_MIB * MIB / bytes; round++) {
        void *next;
        CHECK(posix_memalign(&next, 64, bytes) == 0);
        memset(next, last ? last[0] + 1 : 0, bytes);
        free(last);
        last = next;
    }
    free(last);
}

/* The large block fits no hole, so a heap with a limit has to give the holes back. */
static void large_block_among_holes(void)
{
    char *blocks[64] = {0};

    become_threaded();
    for (unsigned round = 0; round < 12; round++) {
        for (size_t i = 0; i < COUNT_OF(blocks); i++)
            blocks[i] = blocks[i] ? blocks[i] : filled_block(MIB);
        for (size_t i = 1; i < COUNT_OF(blocks); i += i % 8 == 7 ? 2 : 1) {
            free(blocks[i]);
            blocks[i] = NULL;
        }
        free(filled_block(48 * MIB));
    }
}

/* Replaces runs of blocks of many sizes, NUMBER times, with no thread. */
static FRAME void edits_records(void)
{
    static char *records[1 << 18];
    const size_t run = 128;
    unsigned random = 1;

    for (unsigned edit = 0; edit < number; edit++) {
        char **first = &records[(size_t)edit * 40503 * 61 % (COUNT_OF(records) - run)];
        for (size_t i = 0; i < run; i++)
            free(first[i]);
        for (size_t i = 0; i < run; i++) {
            random = random * 1664525 + 1013904223;
            first[i] = filled_block(24 + (random >> 16) % (i % 16 ? 256 : 2048));
        }
    }
}

static FRAME void *use_little_of_each(void *unused)
{
    for (unsigned i = 0; i < number; i++) {
        char *volatile block = malloc(24 * KIB);
        block[0] = 1;
        free(block);
    }
    return unused;
}

/* NUMBER blocks that are hardly touched, so that filling them is most of the work. */
static void sparse_blocks(void)
{
    run_threads(1, use_little_of_each);
}

/* The same with no second thread, for NUMBER ms of CPU time. */
static void sparse_blocks_alone(void)
{
    clock_t end = (clock_t)number * (CLOCKS_PER_SEC / 1000);

    for (number = 500; clock() < end;)
        use_little_of_each(NULL);
}

/* Blocks of NUMBER KiB, one at a time, for 0.3 s of CPU time. */
static void untouched_blocks(void)
{
    become_threaded();
    while (clock() < CLOCKS_PER_SEC * 3 / 10) {
        for (unsigned i = 0; i < 2000; i++) {
            char *volatile block = malloc(number * KIB);
            free(block);
        }
    }
}

static FRAME void *check_usage(void *unused)
{
    for (uint64_t epoch = 0; epoch < number; epoch++) {
        free(filled_block(KIB));
        if (!getenv("RARELY") || epoch % 1000 == 0)
            CHECK(mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) == 0);
    }
    return unused;
}

static void refreshes_statistics(void)
{
    run_threads(2 * WORKERS, check_usage);
}

static void *use_small_blocks_within_limit(void *unused)
{
    if (pthread_barrier_wait(&all_started)) {
        size_t pages = 0;
        FILE *file = fopen("/proc/self/statm", "r");
        /* NOLINTNEXTLINE(cert-err34-c): the kernel wrote the number */
        CHECK(file && fscanf(file, "%zu", &pages) == 1 && fclose(file) == 0);
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){pages * PAGE + 32 * MIB, RLIM_INFINITY}) == 0);
    }
    pthread_barrier_wait(&all_started);
    for (unsigned i = 0; i < number; i++)
        free(filled_block(200));
    /* A thread that ends leaves its arena to the other. */
    pthread_barrier_wait(&all_started);
    return unused;
}

/* One of the threads makes its first call when the address space has no room for an arena. */
static void little_address_space(void)
{
    run_threads(WORKERS, use_small_blocks_within_limit);
}

static void *use_and_give_back(void *unused)
{
    for (unsigned i = 0; i < WORK_MIB; i++) {
        free(filled_block(MIB));
        if (getenv("RARELY") && i % 100)
            continue;
        if (MallocExtension_ReleaseFreeMemory)
            MallocExtension_ReleaseFreeMemory();
        else
            malloc_trim(0);
    }
    return unused;
}

static void gives_back(void)
{
    run_threads(WORKERS, use_and_give_back);
}

static void *use_a_buffer_once(void *unused)
{
    free(filled_block(4 * MIB));
    return unused;
}

static void short_lived_threads(void)
{
    for (unsigned i = 0; i < WORK_MIB / 2; i++)
        run_threads(1, use_a_buffer_once);
}

static void *grow(void *unused)
{
    static _Thread_local char *blocks[3000];

    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = filled_block(number * KIB);
    pthread_barrier_wait(&all_started);
    for (size_t i = COUNT_OF(blocks); i--;)
        free(blocks[i]);
    return unused;
}

/* Healthy: the heap grows by blocks of NUMBER KiB, and is freed at the end. */
static void grows(void)
{
    run_threads(WORKERS, grow);
}

static void *map_for_itself(void *unused)
{
    for (unsigned i = 0; i < WORK_MIB; i++) {
        char *pages = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(pages != MAP_FAILED);
        memset(pages, 1, MIB);
        CHECK(munmap(pages, MIB) == 0);
        free(filled_block(8 * KIB));
    }
    return unused;
}

/* Healthy, as far as the allocator goes. */
static void maps_for_itself(void)
{
    run_threads(WORKERS, map_for_itself);
}

static _Thread_local timer_t slice_timer;
static _Thread_local volatile sig_atomic_t is_in_slice;

static void end_slice(__attribute__((unused)) int signal_number)
{
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): a bare system call that can't fail */
    sched_yield();
    is_in_slice = false;
}

static void make_slice_timer(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGUSR1};

    event._sigev_un._tid = gettid();
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &slice_timer) == 0);
}

static void begin_slice_if_due(void)
{
    if (!is_preempted || is_in_slice)
        return;
    is_in_slice = true;
    CHECK(timer_settime(slice_timer, 0, &(struct itimerspec){.it_value = {0, SLICE_NS}}, 0) == 0);
}

static FRAME void serve_requests(size_t count, size_t least_bytes, unsigned doublings, int flags)
{
    void *blocks[256];
    unsigned random = (unsigned)(uintptr_t)blocks >> 12;

    free(malloc(1));
    if (is_preempted)
        make_slice_timer();
    pthread_barrier_wait(&all_started);
    for (unsigned request = 0; request < number; request++) {
        begin_slice_if_due();
        for (size_t i = 0; i < count; i++) {
            random = random * 1664525 + 1013904223;
            size_t bytes = least_bytes << (random >> 16) % doublings;
            blocks[i] = flags ? mallocx(bytes, flags) : malloc(bytes);
        }
        for (size_t i = 0; i < count; i++)
            flags ? dallocx(blocks[i], flags) : free(blocks[i]);
    }
    pthread_barrier_wait(&all_started);
}

static void *serve_small_requests(void *unused)
{
    serve_requests(6, 1100, 2, 0);
    return unused;
}

static void *serve_large_requests(void *unused)
{
    serve_requests(160, KIB, 6, 0);
    return unused;
}

static void *serve_huge_requests(void *unused)
{
    serve_requests(4, MIB, 1, 0);
    return unused;
}

/* From 1 KiB to 16 MiB, so that some come from jemalloc's oversize arena. */
static void *serve_mixed_requests(void *unused)
{
    serve_requests(16, KIB, 15, 0);
    return unused;
}

/* Each crowd, and manual_arena(), serves NUMBER requests on each thread. */
static void crowd(void)
{
    run_threads(CROWD, serve_small_requests);
}

static void crowd_with_large_requests(void)
{
    run_threads(CROWD, serve_large_requests);
}

static void crowd_with_huge_requests(void)
{
    run_threads(CROWD, serve_huge_requests);
}

static void crowd_with_mixed_requests(void)
{
    run_threads(CROWD, serve_mixed_requests);
}

static void crowd_with_a_property(void)
{
    become_threaded();
    CHECK(MallocExtension_SetNumericProperty("tcmalloc.max_total_thread_cache_bytes", MIB));
    crowd_with_large_requests();
}

static unsigned shared_arena;

static unsigned new_arena(void)
{
    unsigned arena;
    size_t bytes = sizeof arena;
    CHECK(mallctl("arenas.create", &arena, &bytes, NULL, 0) == 0);
    return arena;
}

static void *serve_from_manual_arena(void *unused)
{
    unsigned arena = getenv("ARENA_EACH") ? new_arena() : shared_arena;
    serve_requests(6, 1100, 2, (int)(arena + 1) << MALLOCX_ARENA_SHIFT | MALLOCX_NO_CACHE);
    return unused;
}

static void manual_arena(void)
{
    shared_arena = new_arena();
    run_threads(CROWD, serve_from_manual_arena);
}

static atomic_bool is_merging, has_merged;
static void *late_blocks[4096];

static void *free_meanwhile(void *unused)
{
    AWAIT(is_merging);
    for (size_t i = 0; i < COUNT_OF(late_blocks) && !has_merged; i++) {
        free(late_blocks[i]);
        sleep_us(1000);
    }
    return unused;
}

static FRAME void first_large_request(void)
{
    free(malloc(8 * KIB));
}

/* Frees NUMBER small blocks in a scattered order, which the next large request has to merge. */
static void expires_entries(void)
{
    void **entries = malloc(number * sizeof *entries);
    pthread_t other = thread_start(free_meanwhile, NULL);

    CHECK(entries);
    for (size_t i = 0; i < COUNT_OF(late_blocks); i++)
        late_blocks[i] = malloc(2 * KIB);
    for (size_t i = 0; i < number; i++)
        entries[i] = malloc(40);
    void *last = malloc(40);
    for (size_t i = 0; i < number; i++)
        free(entries[i * 104729 % number]);
    is_merging = true;
    first_large_request();
    has_merged = true;
    thread_join(other);
    free(last);
    free(entries);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"batches", batches},
        {"batches-with-mallopt", batches_with_mallopt},
        {"batches-in-step", batches_in_step},
        {"buffers", buffers},
        {"gives-back", gives_back},
        {"short-lived-threads", short_lived_threads},
        {"grows", grows},
        {"maps-for-itself", maps_for_itself},
        {"crowd", crowd},
        {"crowd-with-large-requests", crowd_with_large_requests},
        {"buffers-on-main-thread", buffers_on_main_thread},
        {"buffers-with-mallctl", buffers_with_mallctl},
        {"aligned-buffers", aligned_buffers},
        {"large-block-among-holes", large_block_among_holes},
        {"edits-records", edits_records},
        {"sparse-blocks", sparse_blocks},
        {"sparse-blocks-alone", sparse_blocks_alone},
        {"buffers-beside-an-arena", buffers_beside_an_arena},
        {"untouched-blocks", untouched_blocks},
        {"refreshes-statistics", refreshes_statistics},
        {"little-address-space", little_address_space},
        {"crowd-with-huge-requests", crowd_with_huge_requests},
        {"crowd-with-mixed-requests", crowd_with_mixed_requests},
        {"crowd-with-a-property", crowd_with_a_property},
        {"manual-arena", manual_arena},
        {"expires-entries", expires_entries},
    };
    number = number_argument(argc, argv, 2, 0);
    is_preempted = argc > 3;
    if (is_preempted) {
        use_one_cpu();
        CHECK(signal(SIGUSR1, end_slice) != SIG_ERR);
    }
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
