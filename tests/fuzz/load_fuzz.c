/* libFuzzer's target: any bytes are refused with a reason, or give a report that can be merged and
 * written, and whose JSON reads back the same. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "collector/reader.h"
#include "report/analysis/analysis.h"
#include "report/formats/formats.h"
#include "report/load/load.h"
#include "report/model/model.h"
#include "report/symbols/internal.h"
#include "report/symbols/symbols.h"

enum {
    WINDOW_BYTES = 16
};

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t size_max);
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t size_max, unsigned seed);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
__typeof__(file_find_code) __wrap_file_find_code;
__typeof__(file_find_debug) __wrap_file_find_debug;

/* The fuzzer makes up paths, and must not open whatever this machine has there. */
struct found_file __wrap_file_find_code(G_GNUC_UNUSED const struct file_search *search)
{
    return (struct found_file){0};
}

struct found_file __wrap_file_find_debug(G_GNUC_UNUSED const struct file_search *search,
                                         G_GNUC_UNUSED Elf *code)
{
    return (struct found_file){0};
}

/* A capture is mostly zeros, and any change to its length is refused at once. So most mutations
 * keep the length, and fall where something is stored. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t size_max, unsigned seed)
{
    if (size <= WINDOW_BYTES || !capture_has_magic(bytes, size) || seed % 8 == 0)
        return LLVMFuzzerMutate(bytes, size, size_max);

    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    size_t at = 0;
    for (size_t tries = 0; tries < size && !(at && bytes[at]); tries++)
        at = g_rand_int(random) % (size - WINDOW_BYTES);
    LLVMFuzzerMutate(bytes + at - at % WINDOW_BYTES, WINDOW_BYTES, WINDOW_BYTES);
    return size;
}

static struct report *load(const void *bytes, size_t size, GError **error)
{
    int fd = memfd_create("input", 0);
    g_assert(pwrite(fd, bytes, size, 0) == (ssize_t)size);
    struct symbolizer *symbolizer = symbolizer_new(NULL);
    struct report *report = report_load_fd(fd, "input", symbolizer, error);
    symbolizer_free(symbolizer);
    close(fd);
    return report;
}

static void check_text(const struct report *report)
{
    g_autofree char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    text_write_summary(out, report, &(struct text_options){.columns = 60});
    text_writer.write(out, report, &(struct text_options){.top = 2});
    fclose(out);
    g_assert(g_utf8_validate(text, (gssize)size, NULL));
    g_assert(!strpbrk(text, "\033\r\b"));
}

static char *json_of(const struct report *report)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    json_report_write(out, report);
    fclose(out);
    return text;
}

static void check_json(const struct report *report)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *first = json_of(report);
    struct report *again = load(first, strlen(first), &error);
    g_assert_no_error(error);
    g_autofree char *second = json_of(again);
    g_assert_cmpstr(first, ==, second);
    report_free(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    g_autoptr(GError) error = NULL;
    struct report *report = load(bytes, size, &error);
    g_assert(!report != !error);
    if (!report)
        return 0;

    struct report *twice = report_new();
    report_merge(twice, report);
    report_merge(twice, report);
    report_rank(twice, SORT_WAIT);
    check_text(report);
    check_text(twice);
    check_json(report);
    report_free(twice);
    report_free(report);
    return 0;
}
