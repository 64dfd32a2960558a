/* The names that a capture keeps: of modules, and of threads. As safe as collector.h says. */
#ifndef COLLECTOR_NAMES_H
#define COLLECTOR_NAMES_H

#include "collector/collector.h"

/* Returns the module's index, or 0 if it found no room. Only one thread at a time may call it. */
unsigned collector_module(struct collector *collector, const char *path, const uint8_t *build_id,
                          size_t build_id_bytes, unsigned flags);

/* Returns the index for a name padded with zero bytes, and counts one more thread under it. */
unsigned collector_thread_name(struct collector *collector, const char name[CAPTURE_NAME_BYTES]);

#endif
