/* Finds out which allocator the host uses, and passes each step of startup.h on to its probe. */
#ifndef PRELOAD_PROBES_PROBES_H
#define PRELOAD_PROBES_PROBES_H

#include "preload/probes/probe.h"

void probes_attach(const struct object *heapjam);
void probes_configure(char **environment);
void probes_search(void);
void probes_on_mallopt(int parameter, int value);

#endif
