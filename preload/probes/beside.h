/* The allocators that share a process with the one behind malloc(). One thread at a time. */
#ifndef PRELOAD_PROBES_BESIDE_H
#define PRELOAD_PROBES_BESIDE_H

#include "preload/probes/probe.h"

/* When an object was found. */
enum arrival {
    ARRIVAL_BEFORE_THREADS,
    ARRIVAL_NEW,    /* before any of its code ran */
    ARRIVAL_LATE,   /* when it started a thread */
    ARRIVAL_MISSED, /* too late to attach to it */
};

/* Lists one and attaches its probe. Returns NULL if the list is full. */
struct allocator *beside_attach(const struct probe *probe, const struct object *object);

/* The same for each that the object is found to hold, and that isn't listed yet. */
void beside_attach_all(const struct object *object, enum arrival arrival);

/* Lists the libc of a namespace, which `library` is being opened in. */
void beside_note_namespace(const char *library);

#endif
