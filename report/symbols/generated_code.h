/* The frames of one capture that are outside any file, with their names from its perf map. */
#ifndef REPORT_SYMBOLS_GENERATED_CODE_H
#define REPORT_SYMBOLS_GENERATED_CODE_H

#include "collector/reader.h"
#include "report/model/report.h"
#include "report/symbols/options.h"

struct generated_code;

/* Reads the map, if the capture has such frames. `duration_ns` is as for perf_map_file_open(). */
struct generated_code *generated_code_new(const struct capture *capture, uint64_t duration_ns,
                                          const struct symbolizer_options *options);
void generated_code_free(struct generated_code *code);

/* NULL if the address has no name. */
const struct frame *generated_code_frame(const struct generated_code *code, uint64_t address);

/* Says why names are missing, if they are, and how to get them. The report must have its stacks and
 * modules. */
void generated_code_add_remarks(const struct generated_code *code, struct report *report);

#endif
