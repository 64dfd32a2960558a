#ifndef TESTS_HOSTS_EARLY_H
#define TESTS_HOSTS_EARLY_H

extern char *early_block;

/* Stops the threads that the library's constructor started, and waits once. */
void early_finish(void);

#endif
