/* The ways in which a host ends, and the report that each of them leaves. */
#ifndef EXIT_ENDING_H
#define EXIT_ENDING_H

#include "preload/elf/object.h"

/* At startup, and when the first thread starts. */
void ending_attach(const struct object *heapjam);
void ending_prepare(void);

/* Whether the process has anything to write at its end. Under `heapjam run` it has not. */
bool ending_has_output(void);

/* The host is calling _exit(). */
void ending_exit(void);

/* Reports and waits for that. Other threads can't exit until the exec succeeds or has failed. */
void ending_exec(void);
void ending_exec_failed(void);

/* Reports, and dies of the signal. Signals must be blocked. */
void ending_signal(int number);

/* Dies of the signal with no report. It returns only if a debugger discards the signal. */
void ending_die(int number);

#endif
