/* A live capture is copied by a pread() that stops in the middle while the host goes on, and that
 * may take the second half first. The middle is tried at every word that the host changes. */
#include <sys/syscall.h>

#include "report/load/load.h"
#include "tests/unit/made_capture.h"

#define PATH "/lib/libplugin.so"
#define LOCK_NAME "arena 12 bin 4096 B"
#define NOTE "Its spinning is unseen."

enum {
    READS_TRIED = 4
};

struct change {
    size_t word;
    uint64_t before, after;
};

static GArray *changes;
static uint64_t *live_words;

static struct {
    off_t offset;           /* 0 once the host has gone on */
    unsigned reads_to_skip; /* some words are read more than once */
    bool is_backwards;
} middle;

static void set_words(bool is_after)
{
    for (guint i = 0; i < changes->len; i++) {
        struct change change = g_array_index(changes, struct change, i);
        live_words[change.word] = is_after ? change.after : change.before;
    }
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    ssize_t got = syscall(SYS_pread64, fd, bytes, size, offset);
    off_t first_half = middle.offset - offset;

    if (first_half <= 0 || first_half >= got || middle.reads_to_skip--)
        return got;
    middle.offset = 0;
    set_words(true);
    if (middle.is_backwards)
        syscall(SYS_pread64, fd, bytes, first_half, offset);
    else
        syscall(SYS_pread64, fd, (char *)bytes + first_half, got - first_half, offset + first_half);
    return got;
}

static struct made *running_host(void)
{
    struct made *made = made_new();

    made->table.process.ending = ENDING_NONE;
    made_waits(made, 0x100, 2, MS, 64);
    queue_add(&lock_add(&made->collector, 0x1000, 0)->unfinished, 1, 300);
    return made;
}

/* It waits in new code at a new lock, begins another wait at the old one, and exits. */
static void go_on(struct made *made)
{
    struct collector *collector = &made->collector;
    struct capture_lock *lock = lock_add(collector, 0x2000, 0);
    uint64_t frame = frame_make(collector_module(collector, PATH, NULL, 0, 0), 0x20);

    strcpy(lock->name, LOCK_NAME);
    lock_count_wait(collector, 1, lock, MS);
    collector_add(collector, 1,
                  &(struct sample){.stack = collector_stack(collector, &frame, 1, 0),
                                   .role = ROLE_WAITER,
                                   .end_ns = SECOND,
                                   .wait_ns = MS});
    queue_add(&made->table.locks[1].unfinished, 1, 500);
    made->table.allocators[0].coverage = COVERAGE_PARTIAL;
    strcpy(made->table.allocators[0].note, NOTE);
    made->table.process.sampled_ns = 2 * SECOND;
    made->table.process.ending = ENDING_EXIT;
}

/* Returns a sparse file that set_words() can put in either state. */
static int make_live_file(void)
{
    struct made *before = running_host(), *after = running_host();
    int fd = memfd_create("capture", MFD_CLOEXEC);

    go_on(after);
    assert_int_equal(ftruncate(fd, sizeof before->table), 0);
    live_words = mmap(NULL, sizeof before->table, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    changes = g_array_new(FALSE, FALSE, sizeof(struct change));
    for (size_t word = 0; word < sizeof before->table / sizeof(uint64_t); word++) {
        struct change change = {.word = word};
        memcpy(&change.before, (uint64_t *)&before->table + word, sizeof change.before);
        memcpy(&change.after, (uint64_t *)&after->table + word, sizeof change.after);
        if (change.before != change.after)
            g_array_append_val(changes, change);
        else if (change.before)
            live_words[word] = change.before;
    }
    return fd;
}

static void assert_consistent(const struct capture *capture)
{
    const struct capture_allocator *allocator = capture->allocators;
    struct queue queue = capture->locks[1].unfinished;
    bool has_ended = capture->process->ending == ENDING_EXIT;
    uint64_t waits = 0;

    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        if (!tally->sums[SUM_EVENTS])
            continue;
        waits += tally->sums[SUM_EVENTS];
        unsigned module = frame_module(capture_stack_of(capture, tally)->frames[0]);
        assert_string_equal(&capture->paths[capture->modules[module].path], module ? PATH : "");
    }
    assert_in_range(waits, has_ended ? 3 : 2, 3);
    assert_int_equal(capture->process->sampled_ns, has_ended ? 2 * SECOND : SECOND);
    assert_int_equal(queue.moments, queue.count == 1 ? 300 : 800);
    if (*capture->locks[2].name)
        assert_string_equal(capture->locks[2].name, LOCK_NAME);
    assert_string_equal(allocator->note, allocator->coverage == COVERAGE_FULL ? "" : NOTE);
}

static void copy_around_each_change(bool is_backwards)
{
    int fd = make_live_file();
    guint interrupted = 0;

    for (guint i = 0; i < READS_TRIED * changes->len; i++) {
        struct change change = g_array_index(changes, struct change, i / READS_TRIED);
        struct file_bytes file;
        struct compact_capture compact;

        set_words(false);
        middle.offset = (off_t)(change.word * sizeof(uint64_t));
        middle.reads_to_skip = i % READS_TRIED;
        middle.is_backwards = is_backwards;
        lseek(fd, 0, SEEK_SET);
        assert_int_equal(file_bytes_read(&file, fd), 0);
        interrupted += !middle.offset;
        assert_null(compact_capture_make(&compact, &file));
        assert_consistent(&compact.capture);
        compact_capture_clear(&compact);
        file_bytes_clear(&file);
    }
    assert_true(interrupted >= changes->len);
    g_array_unref(changes);
    close(fd);
}

TEST(a_copy_is_consistent_wherever_the_host_overtakes_it)
{
    copy_around_each_change(false);
}

TEST(a_copy_is_consistent_if_the_kernel_takes_its_bytes_in_another_order)
{
    copy_around_each_change(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_is_consistent_wherever_the_host_overtakes_it),
        cmocka_unit_test(a_copy_is_consistent_if_the_kernel_takes_its_bytes_in_another_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
