/* The patterns that name logs and captures. docs/settings.md describes them. */
#ifndef COLLECTOR_COMMON_PATTERN_H
#define COLLECTOR_COMMON_PATTERN_H

#include "collector/common/text.h"

/* For errors. */
#define PATTERN_FORMS "%p, %e, %h and %%"

struct pattern_values {
    unsigned pid;
    const char *program, *host;
};

/* Whether every "%" starts one of PATTERN_FORMS. The other functions need a valid pattern. */
bool pattern_is_valid(const char *pattern);

bool pattern_has_pid(const char *pattern);

/* The length of a path's ending, such as ".json" or ".pb.gz"; 0 if it has none. */
size_t pattern_ending_bytes(const char *path);

/* Adds the name to try at this attempt, counted from 0: "report.json", "report.4242.json",
 * "report.4242.1.json" and so on. The ending stays last, since it tells other tools the format. */
void pattern_expand(struct text *path, const char *pattern, const struct pattern_values *values,
                    unsigned attempt);

#endif
