/* Captures made through the collector, with figures of the test's choosing. Their frames lie
 * outside any file, so they are named by address. */
#ifndef TESTS_UNIT_MADE_CAPTURE_H
#define TESTS_UNIT_MADE_CAPTURE_H

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/collector.h"
#include "report/arch/arch.h"
#include "report/formats/formats.h"
#include "report/load/load.h"
#include "report/symbols/symbols.h"
#include "tests/unit/unit.h"

#define MS UINT64_C(1000000)
#define GLIBC_SLACK 8

struct made {
    struct capture_table table;
    struct collector collector;
};

/* A glibc process of 4 threads that ran for a second on 1 of its 8 CPUs, and exited. */
static inline struct made *made_new(void)
{
    struct made *made =
        mmap(NULL, sizeof *made, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(made, MAP_FAILED);
    collector_init(&made->collector, &made->table, NULL);
    made->table.process = (struct capture_process){
        .start_realtime_ns = 1000 * SECOND,
        .sampled_ns = SECOND,
        .cpu_ns = SECOND,
        .pid = 4242,
        .cpus = 8,
        .threads = 4,
        .ending = ENDING_EXIT,
        .depth = 64,
        .flags = PROCESS_IS_SAMPLED,
        .page_bytes = 4096,
        .machine = arch_elf_machine,
        .command = "./server",
        .command_bytes = sizeof "./server",
    };
    made->table.allocators[0] = (struct capture_allocator){
        .name = "glibc",
        .version = "2.36",
        .coverage = COVERAGE_FULL,
        .flags = ALLOCATOR_KERNEL_CALLS_SEEN | ALLOCATOR_IS_WRAPPED,
        .class_slack = GLIBC_SLACK,
        .arena_limit = 64,
        .arena_default = 64,
        .thread_cache_max = 1032,
    };
    return made;
}

/* `count` times the same sample, under a stack of `depth` frames that starts at address `top`. */
static inline void made_add(struct made *made, uint64_t top, unsigned depth, unsigned count,
                            struct sample sample)
{
    uint64_t frames[CAPTURE_DEPTH_MAX];
    for (unsigned i = 0; i < depth; i++)
        frames[i] = top + i;
    sample.stack = top ? collector_stack(&made->collector, frames, depth, 0) : 0;
    sample.role = sample.role ? sample.role : ROLE_WAITER;
    sample.operation = sample.operation ? sample.operation : OP_MALLOC;
    sample.end_ns = sample.end_ns ? sample.end_ns : SECOND;
    for (unsigned i = 0; i < count; i++)
        collector_add(&made->collector, i % 3, &sample);
}

/* Waits in malloc. A `top` of 0 stands for a stack that found no room. */
static inline void made_waits(struct made *made, uint64_t top, unsigned count, uint64_t each_ns,
                              uint64_t bytes)
{
    made_add(made, top, 3, count,
             (struct sample){.wait_ns = each_ns,
                             .size_class = (uint8_t)size_class_of(bytes, GLIBC_SLACK)});
}

/* A thousand calls of madvise from free, each of which gives back a MiB that is faulted in again.
 */
static inline void made_trimming(struct made *made, uint64_t top, uint64_t each_ns)
{
    struct capture_process *process = &made->table.process;

    made_add(made, top, 3, 1000,
             (struct sample){.role = ROLE_KERNEL + KERNEL_MADVISE,
                             .operation = OP_FREE,
                             .wait_ns = each_ns,
                             .max_ns = each_ns,
                             .returned_bytes = 1 << 20});
    process->peak_resident_bytes = 8 << 20;
    process->minor_faults += 256000;
    process->system_ns += 2000 * each_ns;
}

/* Adds a jemalloc in libarrow.so, with a lock and a stack that waited for half a second. */
static inline void made_second_allocator(struct made *made)
{
    struct capture_allocator allocator = {.name = "jemalloc",
                                          .version = "5.3.0-0-g54eaed1d8b56",
                                          .module = "/lib/libarrow.so",
                                          .settings = "narenas:1",
                                          .coverage = COVERAGE_FULL,
                                          .flags =
                                              ALLOCATOR_KERNEL_CALLS_SEEN | ALLOCATOR_IS_WRAPPED};
    uint64_t frame = 0x9000;
    struct sample wait = {
        .stack = collector_stack(&made->collector, &frame, 1, 1 << STACK_ALLOCATOR_SHIFT),
        .role = ROLE_WAITER,
        .operation = OP_MALLOC,
        .wait_ns = 500 * MS};

    collector_set_allocator(&made->collector, 1, &allocator);
    collector_add(&made->collector, 1, &wait);
    lock_count_wait(&made->collector, 1, lock_add(&made->collector, 0x6000, 1), wait.wait_ns);
}

static inline struct capture_lock *made_lock(struct made *made, const char *name, uint64_t wait_ns,
                                             uint32_t allocating_threads)
{
    struct capture_lock *lock = lock_add(&made->collector, 0x7000 + made->collector.locks_used, 0);
    g_strlcpy(lock->name, name, sizeof lock->name);
    lock_count_wait(&made->collector, 1, lock, wait_ns);
    lock->threads = made->table.process.threads;
    lock->allocating_threads = allocating_threads;
    return lock;
}

/* Frees `made`, and returns its compact form. */
static inline GString *made_bytes(struct made *made)
{
    struct capture_pieces pieces;
    collector_pieces(&made->collector, &pieces);
    GString *bytes = g_string_new_len((const char *)&pieces.header, sizeof pieces.header);
    for (unsigned i = 0; i < SECTION_COUNT; i++)
        g_string_append_len(bytes, pieces.sections[i].start, (gssize)pieces.sections[i].bytes);
    munmap(made, sizeof *made);
    return bytes;
}

static inline struct report *load_bytes(const char *bytes, size_t size, GError **error)
{
    int fd = memfd_create("input", 0);
    assert_int_equal(pwrite(fd, bytes, size, 0), size);
    struct symbolizer *symbolizer = symbolizer_new(NULL);
    struct report *report = report_load_fd(fd, "input", symbolizer, error);
    symbolizer_free(symbolizer);
    close(fd);
    return report;
}

static inline struct report *load_sound(const char *bytes, size_t size)
{
    GError *error = NULL;
    struct report *report = load_bytes(bytes, size, &error);
    assert_string_equal(error ? error->message : "", "");
    return report;
}

/* Frees `made`. */
static inline struct report *made_report(struct made *made)
{
    g_autoptr(GString) bytes = made_bytes(made);
    return load_sound(bytes->str, bytes->len);
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" is not in:\n%s", part, text ? text : "NULL");
}

static inline void assert_lacks(const char *text, const char *part)
{
    if (strstr(text, part))
        fail_msg("\"%s\" is in:\n%s", part, text);
}

static inline void assert_refused(const char *bytes, size_t size, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_null(load_bytes(bytes, size, &error));
    assert_true(g_str_has_prefix(error->message, "input "));
    assert_contains(error->message, reason);
}

typedef void text_write_function(FILE *, const struct report *, const struct text_options *);

/* A shared string: the report's text, or its JSON if `write` is NULL. */
static inline const char *written(text_write_function *write, const struct report *report,
                                  struct text_options options)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (write)
        write(out, report, &options);
    else
        json_report_write(out, report);
    assert_int_equal(fclose(out), 0);
    assert_true(g_utf8_validate(text, (gssize)size, NULL));
    return intern_string(text);
}

static inline const char *summary_of(const struct report *report)
{
    return written(text_write_summary, report, (struct text_options){0});
}

static inline const char *log_of(const struct report *report)
{
    return written(format_named("text")->writer->write, report, (struct text_options){0});
}

static inline const char *json_of(const struct report *report)
{
    return written(NULL, report, (struct text_options){0});
}

#endif
