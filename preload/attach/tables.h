/* The table of each attachment. A thread may still be inside a hook long after that was taken out,
 * so no table is ever unmapped: two are used in turn. */
#ifndef PRELOAD_ATTACH_TABLES_H
#define PRELOAD_ATTACH_TABLES_H

/* Begins a new recording in a file of zeros. Returns 0 or -errno. */
long tables_begin(int fd);

/* Lets go of that file, if there is one. Whatever is recorded from now on is lost. */
void tables_end(void);

#endif
