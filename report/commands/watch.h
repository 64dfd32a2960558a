/* The state of `heapjam top`: the latest window of a running process, and the lines that both
 * the full-screen and the plain display show. */
#ifndef REPORT_COMMANDS_WATCH_H
#define REPORT_COMMANDS_WATCH_H

#include "report/load/load.h"

struct watch {
    struct follower follower;
    int64_t interval_us;
    unsigned updates_left; /* including the one on show; 0 for no limit */
    enum sort_key sort;
    enum stack_kind kind; /* of the main list */

    struct report *now; /* the time between the last two readings; at first, that since the start */
    GError *error;
};

/* What a stack did between the last two readings. */
struct watch_row {
    const struct stack *stack; /* NULL for the events that have none */
    struct waits waits;
};

/* Make and free `now`. What is interned in between goes with it, so that memory doesn't grow. */
void watch_begin_update(struct watch *watch);
void watch_end_update(struct watch *watch);

/* Reads the capture again. Returns false when there is no more to show: the host has ended, the
 * updates are used up, or there is an error. After an end, `now` is the last window, or NULL. */
bool watch_update(struct watch *watch);

/* A struct watch_row for each active stack, busiest first. Valid until the next update. */
GArray *watch_rows(const struct watch *watch, enum stack_kind kind);

/* The rest return lines that are safe on a terminal, and last until the next update. */

/* The title, the rates, the totals, the rates of the system calls, and what can't be seen. */
GPtrArray *watch_heading(const struct watch *watch);

const char *watch_column_names(enum stack_kind kind);
const char *watch_row_text(const struct watch *watch, const struct watch_row *row, bool shorten);

/* The line to show when there are no rows. */
const char *watch_idle_text(const struct watch *watch);

/* screen.c: The full-screen display of `heapjam top`. */

/* Shows the watch on the terminal until there is no more to show or the user quits. Returns false
 * at once if the terminal can't do that. A signal ends the program, with the terminal restored. */
bool watch_on_screen(struct watch *watch);

#endif
