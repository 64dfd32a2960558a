/* Our own strerrordesc_np(), which glibc lacks before 2.32. strerror() may lock and allocate. */
#ifndef PRELOAD_BASE_ERROR_WORDS_H
#define PRELOAD_BASE_ERROR_WORDS_H

#include <stddef.h>

/* Takes libc's descriptions, by number. Until then there are none. */
void error_words_use(const char *const *list, size_t count);

#endif
