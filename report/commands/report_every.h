/* heapjam report --every: a report for each interval of a live capture. */
#ifndef REPORT_COMMANDS_REPORT_EVERY_H
#define REPORT_COMMANDS_REPORT_EVERY_H

#include "report/commands/output.h"
#include "report/load/input_reader.h"

#define EVERY_PATTERN_FORMS "%t, %n, %p, %e, %h and %%"

/* Whether every "%" starts one of EVERY_PATTERN_FORMS. */
bool every_pattern_is_valid(const char *pattern);

struct every {
    double seconds;
    struct outputs outputs; /* whose paths are valid patterns */
    enum sort_key sort;
};

/* Goes on until the host ends, or SIGINT or SIGTERM comes. Returns the exit status. */
int report_every(const struct every *every, struct input_reader *reader, const char *capture);

#endif
