/* Merges a command's input files so that no wait counts twice. */
#ifndef REPORT_LOAD_INPUTS_H
#define REPORT_LOAD_INPUTS_H

#include "report/load/input_reader.h"

/* `paths` is ended by NULL. A file is left out, with a remark, if the others have all that it has,
 * as a later snapshot of its process does. The windows of one process are joined. A file that can't
 * be read fails the whole, since a merge without it would look complete. Rank the result. */
struct report *inputs_merge(struct input_reader *reader, char **paths, GError **error);

#endif
