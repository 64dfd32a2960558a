/* Tells the user why a module's frames have no names, and how to get them. */
#ifndef REPORT_SYMBOLS_MISSING_NAMES_H
#define REPORT_SYMBOLS_MISSING_NAMES_H

#include "report/symbols/image.h"

/* An interned remark on an image that has been read, or NULL if there is nothing to say. */
const char *missing_names_remark(const struct image *image);

/* Whether a remark is one of those, and is about this module. */
bool missing_names_remark_is_on(const char *remark, const struct module *module);

#endif
