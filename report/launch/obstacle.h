/* Tells beforehand whether LD_PRELOAD can get into a program. */
#ifndef REPORT_LAUNCH_OBSTACLE_H
#define REPORT_LAUNCH_OBSTACLE_H

#include <stdbool.h>

struct obstacle {
    const char *text;  /* the program, the cause and the cure; NULL if nothing is in the way */
    const char *cause; /* that alone, as in "is statically linked" */
    const char *interpreter; /* if the obstacle is in a script's interpreter */
    bool preload_breaks_it;  /* it would not even start with our library in LD_PRELOAD */
};

/* Looks the name up as exec does, and follows a script to its interpreter. A file that can't be
 * found or parsed gives no obstacle: exec will report the error. */
struct obstacle obstacle_find(const char *name);

#endif
