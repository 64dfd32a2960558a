/* Turns addresses into names. It caches every module and frame, so use one for all input files. */
#ifndef REPORT_SYMBOLS_SYMBOLIZER_H
#define REPORT_SYMBOLS_SYMBOLIZER_H

#include "collector/capture.h"
#include "report/model/intern.h"
#include "report/symbols/options.h"

struct image;
struct symbolizer;

/* `options` is copied, and may be NULL. Reports outlive their symbolizer. */
struct symbolizer *symbolizer_new(const struct symbolizer_options *options);
void symbolizer_free(struct symbolizer *symbolizer);

const struct symbolizer_options *symbolizer_options(const struct symbolizer *symbolizer);

/* The symbolizer's image of a module that this process had loaded. `module` may be NULL, and so may
 * `process` if the module has a build id. */
struct image *symbolizer_image(struct symbolizer *symbolizer, const struct module *module,
                               const struct capture_process *process);

#endif
