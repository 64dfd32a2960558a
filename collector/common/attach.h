/* What `heapjam attach` and its code in the host say to each other. Both are of one build.
 *
 * heapjam has one of the host's threads call attach_start(), which makes a file for the control
 * block and starts a thread. That thread does all the rest, and takes the hooks out again when
 * heapjam lets go of its mutex, or dies. */
#ifndef COLLECTOR_COMMON_ATTACH_H
#define COLLECTOR_COMMON_ATTACH_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

#define ATTACH_LIBRARY "libheapjam-attach.so"
#define ATTACH_FILE_PREFIX "heapjam-" /* of the names of the files in memory */

/* The functions are the host's, at the addresses that they have there. */
struct attach_request {
    int *(*errno_location)(void);
    int (*pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
    int (*pthread_detach)(pthread_t);
    char control_name[32];
    int32_t result; /* the control block's descriptor, or -errno */
};

enum attach_step {
    ATTACH_REQUESTED = 1, /* by heapjam, when it has filled in the control block */
    ATTACH_FILES_MADE,    /* by the host */
    ATTACH_FILES_FILLED,  /* by heapjam */
    ATTACH_RECORDING,     /* by the host, as is the next */
    ATTACH_ENDED,
};

enum attach_file {
    ATTACH_FILE_LIBRARY,
    ATTACH_FILE_LIBUNWIND,
    ATTACH_FILE_CAPTURE,
    ATTACH_FILES,
};

struct attach_control {
    pthread_mutex_t wanted; /* robust; heapjam holds it for as long as it wants the hooks in */
    _Atomic uint32_t step;

    void *(*dlopen)(const char *, int);
    void *(*dlsym)(void *, const char *);
    char *(*dlerror)(void);
    char entry[32];        /* the library's attach_serve() */
    char library_name[24]; /* by which it is known once it is loaded; it differs between builds */
    char library_path[64]; /* by which it is loaded; longer than that */
    char file_names[ATTACH_FILES][32];
    uint32_t depth, unwind, exact;

    int32_t thread;
    int32_t files[ATTACH_FILES]; /* descriptors in the host, or -errno */
    char error[512];             /* why it has ended without recording */
};

#endif
