/* Asks the allocators about themselves, each once it has started. The predicates are safe from any
 * thread. The others are for one thread at a time, while no object can be unloaded. */
#ifndef PRELOAD_PROBES_ASKING_H
#define PRELOAD_PROBES_ASKING_H

#include <stdbool.h>

/* See read_settings() in probe.h. */
bool asking_has_unread_settings(void);
void asking_read_settings(void);

/* See query() there. */
bool asking_needs_query(void);
void asking_query(const void *routine);

#endif
