#ifndef PRELOAD_BASE_WARN_H
#define PRELOAD_BASE_WARN_H

/* Prints "heapjam: ", the message and a newline on the stderr that the host was given. Safe
 * anywhere. The line is dropped if stderr stays full for a quarter of a second. */
__attribute__((format(printf, 1, 2))) void warn(const char *format, ...);

#endif
