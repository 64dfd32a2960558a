/* Finds out which allocator the host uses, and passes each step of startup.h on to its probe. */
#ifndef PRELOAD_PROBES_PROBES_H
#define PRELOAD_PROBES_PROBES_H

#include "preload/probes/probe.h"

void probes_attach(const struct object *heapjam);
void probes_configure(char **environment);
void probes_find_linked(void);
bool probes_need_query(void);
void probes_query(const void *routine);
void probes_note_namespace(const char *library);
void probes_on_mallopt(int parameter, int value);

#endif
