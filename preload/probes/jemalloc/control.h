/* Calling jemalloc's mallctl(), without the host noticing. */
#ifndef PRELOAD_PROBES_JEMALLOC_CONTROL_H
#define PRELOAD_PROBES_JEMALLOC_CONTROL_H

#include <stdbool.h>
#include <stddef.h>

typedef int mallctl_function(const char *, void *, size_t *, void *, size_t);

/* Call it before the others. */
void jemalloc_control_start(mallctl_function *mallctl);

#define JEMALLOC_READ(name, variable) jemalloc_read(name, &(variable), sizeof(variable))
bool jemalloc_read(const char *name, void *value, size_t size);

void jemalloc_gather_statistics(void);

/* jemalloc gathers its statistics at the first mallctl(), and a host may rely on that. After
 * jemalloc_control_end(), jemalloc_before_host_control() gathers them again for the host's first.
 */
void jemalloc_control_end(void);
void jemalloc_before_host_control(void);

#endif
