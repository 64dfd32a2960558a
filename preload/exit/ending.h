/* The ways in which a host ends, and the report that each of them leaves. */
#ifndef PRELOAD_EXIT_ENDING_H
#define PRELOAD_EXIT_ENDING_H

#include "preload/elf/object.h"

/* At startup, and when the first thread starts. */
void ending_attach(const struct object *heapjam);
void ending_prepare(void);

/* The host is calling _exit(). */
void ending_exit(void);

/* Reports and waits for that. Other threads can't exit until the exec succeeds or has failed. */
void ending_exec(void);
void ending_exec_failed(void);

/* Starts the report and returns at once, for the caller to die. Signals must be blocked. */
void ending_signal(void);

#endif
