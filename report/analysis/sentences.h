/* The sentences at the head of a report. They are interned, and may hold control characters. */
#ifndef REPORT_ANALYSIS_SENTENCES_H
#define REPORT_ANALYSIS_SENTENCES_H

#include "report/model/report.h"

/* "server (pid 4242), glibc 2.36, 8 threads, 12.4 s" */
const char *report_title(const struct report *report);

/* "293,207 waits for allocator locks took 4.1 s: on average 0.33 threads were waiting." */
const char *report_headline(const struct report *report);

/* "The allocator's 222 system calls took 57 ms and gave back 574 MiB. ..." NULL if it made none. */
const char *report_kernel_headline(const struct report *report);

/* A sentence or two on whether the allocator is worth the reader's attention. */
const char *report_verdict(const struct report *report);

#endif
