/* Reads a subcommand's input files. It uses debuginfod if DEBUGINFOD_URLS is set, and shows a line
 * of progress if stderr is a terminal and reading the symbols takes long. */
#ifndef REPORT_LOAD_INPUT_READER_H
#define REPORT_LOAD_INPUT_READER_H

#include "report/model/report.h"
#include "report/symbols/options.h"

struct input_reader;

/* Of `places`, which may be NULL, only `sysroot` and `debug_dirs` are used. */
struct input_reader *input_reader_new(const struct symbolizer_options *places);
void input_reader_free(struct input_reader *reader);

/* As report_load(), and "-" is standard input. The line of progress is gone when it returns. */
struct report *input_reader_load(struct input_reader *reader, const char *path, GError **error);

/* The same for report_load_fd() and report_reload_fd(). */
struct report *input_reader_load_fd(struct input_reader *reader, int fd, const char *name,
                                    GError **error);
struct report *input_reader_reload_fd(struct input_reader *reader, int fd, const char *name,
                                      GError **error);

/* Turns the line of progress off, for a caller that draws on the terminal itself. */
void input_reader_hide_progress(struct input_reader *reader);

#endif
