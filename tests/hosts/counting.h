/* What libcounting.so has seen. */
#ifndef TESTS_HOSTS_COUNTING_H
#define TESTS_HOSTS_COUNTING_H

/* Calls that the calling thread has made, of any kind. NULL unless the library is preloaded. */
__attribute__((weak)) unsigned long counting_calls(void);

#endif
