#include "report/tune/progress.h"

#include "report/display/figures.h"
#include "report/display/terminal.h"
#include "report/launch/trace.h"

#define BAR_FULL "################"
#define BAR_CELLS ((unsigned)sizeof BAR_FULL - 1)

void progress_start(struct progress *progress, unsigned total)
{
    *progress = (struct progress){.total = total, .start_ns = monotonic_ns()};
}

void progress_stage(struct progress *progress, const char *stage)
{
    progress->stage = stage;
    if (!stream_columns(stderr))
        print_notice("%s (%u of %u runs done)", stage, progress->started, progress->total);
}

void progress_step(struct progress *progress, const char *name)
{
    unsigned done = progress->started++, columns = stream_columns(stderr);
    if (!columns)
        return;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "[%-*.*s] %u/%u", (int)BAR_CELLS,
                    (int)(BAR_CELLS * done / progress->total), BAR_FULL, progress->started,
                    progress->total);
    if (done) {
        uint64_t left_ns = (monotonic_ns() - progress->start_ns) / done * (progress->total - done);
        g_string_append_printf(line, ", %s left", words_duration(left_ns).text);
    }
    g_string_append_printf(line, ": %s: %s", progress->stage, name);

    progress_clear(progress);
    progress->width = MIN((unsigned)line->len, columns - 1);
    fprintf(stderr, "%.*s", (int)progress->width, line->str);
}

void progress_clear(struct progress *progress)
{
    /* The terminal may have echoed a "^C" after the line. */
    if (progress->width)
        fprintf(stderr, "\r%*s\r", (int)MIN(progress->width + 2, stream_columns(stderr)), "");
    progress->width = 0;
}
