#include "report/symbols/generated_code.h"

#include <unistd.h>

#include "report/symbols/perf_map.h"
#include "report/symbols/perf_map_file.h"
#include "report/symbols/runtimes.h"

#define COPY_ADVICE "copy it to a folder, and run 'heapjam report --debug-dir FOLDER CAPTURE'."

struct generated_code {
    GHashTable *frames; /* by address */
    struct perf_map_file file;
    bool is_map_missing;
};

static int by_address(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static GArray *addresses_in(const struct capture *capture)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));

    for (size_t i = 0; i < capture->tally_count; i++) {
        const struct capture_tally *tally = &capture->tallies[i];
        const struct capture_stack *stack =
            tally->sums[SUM_EVENTS] && tally->stack ? capture_stack_of(capture, tally) : NULL;
        for (unsigned j = 0; stack && j < stack->depth; j++)
            if (!frame_module(stack->frames[j]) && g_hash_table_add(seen, (void *)stack->frames[j]))
                g_array_append_vals(addresses, &stack->frames[j], 1);
    }
    g_array_sort(addresses, by_address);
    return addresses;
}

static void add_frame(void *address, void *name, void *frames)
{
    struct frame frame = {.symbol = intern_string(name), .offset = (uintptr_t)address};
    runtime_describe_frame(&frame);
    g_hash_table_insert(frames, address, (void *)intern_frame(&frame));
}

struct generated_code *generated_code_new(const struct capture *capture, uint64_t duration_ns,
                                          const struct symbolizer_options *options)
{
    g_autoptr(GArray) addresses = addresses_in(capture);
    struct generated_code *code = g_new(struct generated_code, 1);

    *code = (struct generated_code){.frames = g_hash_table_new(NULL, NULL), .file.fd = -1};
    if (addresses->len)
        code->file = perf_map_file_open(capture->process, duration_ns, options);
    code->is_map_missing = addresses->len && !code->file.path;
    if (code->file.fd >= 0) {
        g_autoptr(GHashTable) names = perf_map_read(code->file.fd, addresses);
        g_hash_table_foreach(names, add_frame, code->frames);
        close(code->file.fd);
    }
    return code;
}

void generated_code_free(struct generated_code *code)
{
    g_hash_table_unref(code->frames);
    g_free(code);
}

const struct frame *generated_code_frame(const struct generated_code *code, uint64_t address)
{
    return g_hash_table_lookup(code->frames, (void *)address);
}

static void add_remark(struct report *report, const char *remark)
{
    if (remark)
        g_ptr_array_add(report->remarks, (void *)remark);
}

void generated_code_add_remarks(const struct generated_code *code, struct report *report)
{
    if (g_hash_table_size(code->frames)) {
        add_remark(report, runtime_warning(report));
        return;
    }

    const char *advice = runtime_advice(report);
    if (code->file.refusal)
        add_remark(report, intern_printf("Generated code has no names, because %s %s. If that is "
                                         "the right file, " COPY_ADVICE,
                                         code->file.path, code->file.refusal));
    else if (advice && code->is_map_missing)
        advice = intern_printf("%s If it did write /tmp/perf-PID.map, in a container or on another "
                               "machine, " COPY_ADVICE,
                               advice);
    add_remark(report, advice);
}
