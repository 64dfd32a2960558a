/* The settings of glibc's malloc. It can't be asked for them, so they are worked out as it does. */
#ifndef PRELOAD_PROBES_GLIBC_SETTINGS_H
#define PRELOAD_PROBES_GLIBC_SETTINGS_H

#include "preload/state/allocator.h"

/* Members of struct probe. */
void glibc_configure(struct allocator *allocator, char **environment);
bool glibc_query(struct allocator *allocator, const void *routine);
void glibc_on_mallopt(struct allocator *allocator, int parameter, int value);

#endif
