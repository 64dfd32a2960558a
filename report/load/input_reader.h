/* Loads reports for a user who is waiting: with debuginfod if DEBUGINFOD_URLS is set, and with a
 * line of progress on stderr if that is a terminal and the symbols take long. */
#ifndef REPORT_LOAD_INPUT_READER_H
#define REPORT_LOAD_INPUT_READER_H

#include "report/model/report.h"

struct input_reader;

struct input_reader *input_reader_new(void);
void input_reader_free(struct input_reader *reader);

/* As report_load(), and "-" is standard input. The line of progress is gone when it returns. */
struct report *input_reader_load(struct input_reader *reader, const char *path, GError **error);

/* The same for report_load_fd(). */
struct report *input_reader_load_fd(struct input_reader *reader, int fd, const char *name,
                                    GError **error);

/* Shows no more progress, because the screen is in other use. */
void input_reader_hide_progress(struct input_reader *reader);

#endif
