/* A library that adds to the tracer learns of its work through an observer. libheapjam.so has none.
 * See startup_add_observer(). */
#ifndef PRELOAD_STATE_OBSERVER_H
#define PRELOAD_STATE_OBSERVER_H

#include "collector/capture.h"

struct observer {
    /* Once, when recording begins. Unless a constructor has started one, there is no second thread
     * yet. */
    void (*start)(void);

    /* After a wrapped call in which the calling thread waited. */
    void (*on_wait)(const struct capture_lock *lock, enum operation operation);

    /* Writes the observer's own figures, whenever the process's are updated. */
    void (*describe)(struct capture_process *process);
};

/* NULL if there is none. */
extern HIDDEN const struct observer *_Atomic observer;

#endif
