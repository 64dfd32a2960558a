/* The private part of glibc's struct link_map. */
#ifndef PRELOAD_LIBC_LINK_MAP_H
#define PRELOAD_LIBC_LINK_MAP_H

/* Sets object_segment_finder, if that part is as expected. Call it before any object is opened. */
void link_map_start(void);

#endif
