/* Shared by the host tail_calls and its other half, which is a library or one more unit. */
#ifndef TESTS_HOSTS_TAIL_CALLS_H
#define TESTS_HOSTS_TAIL_CALLS_H

/* Stays a function of its own, and may end in a jump. */
#ifdef __clang__
#define JUMPER __attribute__((noinline))
#else
#define JUMPER __attribute__((noipa))
#endif

/* Each function adds a number of its own, so that no two are folded into one. */
extern volatile int marks;

void far_release(void *block);
void far_release_in_frame(void *block);

#endif
