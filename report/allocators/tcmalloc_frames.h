#ifndef REPORT_ALLOCATORS_TCMALLOC_FRAMES_H
#define REPORT_ALLOCATORS_TCMALLOC_FRAMES_H

/* The `frame_operation` of tcmalloc's descriptor. */
unsigned tcmalloc_frame_operation(const char *function, const char *file, const char *prefix);

#endif
