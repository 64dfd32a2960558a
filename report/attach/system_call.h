/* The system calls in which a thread can be borrowed. */
#ifndef REPORT_ATTACH_SYSTEM_CALL_H
#define REPORT_ATTACH_SYSTEM_CALL_H

#include "report/arch/thread.h"

/* From the line in /proc/PID/syscall. */
struct system_call system_call_read(const char *line);

/* Whether it only waits for an event, and is none of a lock's. */
bool system_call_only_waits(const struct system_call *call);

/* Whether such a call may fail with EINTR, where the kernel would make others again. */
bool system_call_fails_when_stopped(const struct system_call *call);

/* Whether such a call would start its time limit again, if it was interrupted and repeated. */
bool system_call_loses_its_time(const struct system_call *call);

#endif
