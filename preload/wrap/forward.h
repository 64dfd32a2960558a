/* Where the hottest wrappers send their calls. Each pointer starts at a function that runs
 * startup() and then stores the real function, which spares the wrappers a test. */
#ifndef PRELOAD_WRAP_FORWARD_H
#define PRELOAD_WRAP_FORWARD_H

#include <stddef.h>

#include "collector/common/basics.h"

struct forward {
    void *(*malloc)(size_t);
    void (*free)(void *);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    int (*malloc_trim)(size_t);
};

/* An observer may put functions of its own here when it starts. They call the real ones. */
extern HIDDEN struct forward forward;

#endif
