/* Finds out how a traced process ended, which it can't always record itself. */
#ifndef REPORT_LAUNCH_PROCESS_END_H
#define REPORT_LAUNCH_PROCESS_END_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "collector/capture.h"

struct process_end {
    uint64_t monotonic_ns;
    uint64_t cpu_ns; /* 0 if unknown */
    bool has_status;
    int wait_status;
};

/* A pidfd, or -1 if the process is gone, the kernel has none, or descriptors are running out. */
int process_open(pid_t pid);

/* For a pidfd, or -1, which gives false. */
bool process_has_exited(int pidfd);

/* Whether anything has this pid, be it a process that has ended and has not been reaped. */
bool process_exists(pid_t pid);

/* Each fills in what it can. The CPU time is known until the process is reaped. The status is known
 * from then on, since Linux 6.15. */
void process_end_read_cpu(struct process_end *end, pid_t pid);
void process_end_read_status(struct process_end *end, int pidfd);

/* The same as the library records where it has its signal handlers. */
enum ending process_ending_of(int wait_status);

/* Completes the capture of a process that recorded no ending. Others are left alone. */
void process_end_record(const struct process_end *end, struct capture_process *process);

#endif
