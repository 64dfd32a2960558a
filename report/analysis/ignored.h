/* The programs and allocators that --ignore leaves out. */
#ifndef REPORT_ANALYSIS_IGNORED_H
#define REPORT_ANALYSIS_IGNORED_H

#include "report/model/report.h"

/* Whether one of the globs matches the path's file name, or the whole path if the glob has a slash.
 * Either argument may be NULL. */
bool path_is_ignored(const GPtrArray *globs, const char *path);

/* By the name that it was started under, its executable or its script. */
bool process_is_ignored(const GPtrArray *globs, const struct process *process);

/* By its label, its name or its module. */
bool allocator_is_ignored(const GPtrArray *globs, const char *label, const char *module);

/* "--ignore NAME" for this file name alone, ready to paste into a shell. An interned string. */
const char *ignore_option_for(const char *path);

#endif
