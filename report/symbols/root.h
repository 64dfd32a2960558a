/* Opens files as a process with another root folder sees them, such as one in a container. */
#ifndef REPORT_SYMBOLS_ROOT_H
#define REPORT_SYMBOLS_ROOT_H

#include <sys/stat.h>

/* Opens a regular file for reading, and nothing else, since opening a device has side effects.
 * Neither ".." nor a symbolic link leads out of `root`, which is NULL for this process's own.
 *
 * Returns a descriptor or -errno. `real_path`, unless NULL, then gets the file's path within the
 * root, without links, for the caller to free. */
int root_open(const char *root, const char *path, struct stat *status, char **real_path);

/* Likewise for a folder. The descriptor is only good for finding files in it. */
int root_open_folder(const char *root, const char *path);

/* Opens a regular file in a folder, but not a link to one. */
int folder_open_file(int folder, const char *name, struct stat *status);

#endif
