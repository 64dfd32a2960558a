/* What libcounting.so has seen. These are NULL unless it is preloaded. */
#ifndef TESTS_HOSTS_COUNTING_H
#define TESTS_HOSTS_COUNTING_H

#include <stdbool.h>

/* Calls that the calling thread has made, of any kind. */
__attribute__((weak)) unsigned long counting_calls(void);

/* Whether the real allocator has yet to get this block back. */
__attribute__((weak)) bool counting_is_live(const void *block);

/* The number of such blocks. */
__attribute__((weak)) long counting_live_blocks(void);

#endif
