/* The probes. A new one is a row in table.c. */
#ifndef PRELOAD_PROBES_TABLE_H
#define PRELOAD_PROBES_TABLE_H

#include "preload/probes/probe.h"

/* By its marks, or by its name. NULL if there is none. */
const struct probe *probe_for(const struct object *object);
const struct probe *probe_named(const char *name);

#endif
