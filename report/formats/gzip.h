/* Compresses what a format writes. */
#ifndef REPORT_FORMATS_GZIP_H
#define REPORT_FORMATS_GZIP_H

#include <stdio.h>

/* A stream whose bytes go to `out` as a gzip file, which has heapjam's mark in its header. Closing
 * it ends that file, and leaves `out` open with any write errors in it. */
FILE *gzip_open(FILE *out);

#endif
