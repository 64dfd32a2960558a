/* The process's threads, as the kernel shows them. Safe anywhere. */
#ifndef PRELOAD_BASE_THREADS_H
#define PRELOAD_BASE_THREADS_H

#include <stdbool.h>
#include <stdint.h>

/* Calls `visit` with the id of each of the first `most`, and their number so far. */
void threads_visit(void (*visit)(long thread, unsigned count), unsigned most);

uint64_t threads_cpu_ns(long thread);
bool threads_has_ended(long thread);

#endif
