/* Reads a perf map. Each line is "START SIZE NAME", with both numbers in hexadecimal. */
#ifndef REPORT_SYMBOLS_PERF_MAP_H
#define REPORT_SYMBOLS_PERF_MAP_H

#include <glib.h>

/* Returns a table from each of the addresses that the map covers to its name. `addresses` is
 * sorted, and of uint64_t. A later line replaces an earlier one, and a damaged or unfinished line
 * is skipped. The memory that this takes does not depend on the file's size. */
GHashTable *perf_map_read(int fd, const GArray *addresses);

#endif
