/* The name of a log or a capture, by the one rule that the library and the command both follow: it
 * destroys nothing. docs/settings.md describes it.
 *
 * Only an empty file, or one that heapjam wrote in an earlier run, is replaced. One that was
 * written since this run began belongs to this run or to one beside it, and is left alone, as is
 * whatever someone else may have planted. A capture without an ending is renamed. */
#ifndef COLLECTOR_CLAIM_H
#define COLLECTOR_CLAIM_H

#include <errno.h>
#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

#include "collector/common/variables.h"

/* The name is a pipe's or a device's, which the caller may open and write to. */
#define CLAIM_IS_SPECIAL (-ESPIPE)

struct file_identity {
    dev_t device;
    ino_t inode;
};

enum {
    EXCERPT_BYTES = 32 << 10
};

/* The first and the last EXCERPT_BYTES of a file. In a short one they overlap. */
struct excerpt {
    char head[EXCERPT_BYTES], tail[EXCERPT_BYTES];
    size_t bytes; /* in each of the two */
};

/* It is too large for a stack of the host's. */
struct claim {
    /* The caller sets these. The function makes a system call, and returns its result or -errno. */
    long (*call)(long number, long a, long b, long c, long d, long e, long f);
    const char *pattern;
    struct pattern_values values;
    const char *directory;           /* of a relative pattern, or NULL */
    bool is_capture;                 /* a log replaces no capture */
    uint64_t run_start_ns;           /* in real time; 0 if that is unknown */
    struct file_identity streams[4]; /* stdout and stderr, which are never replaced */
    ino_t own_inode;                 /* of a file that this caller has claimed before, or 0 */

    char path[PATH_MAX];
    const char *shown; /* the path as the user would write it */
    bool is_new;       /* the file was created */

    /* Each is empty, or a name to tell the user of. */
    char spared[PATH_MAX];  /* the first that was not heapjam's to replace */
    char link[PATH_MAX];    /* the first that was a symbolic link */
    char kept_as[PATH_MAX]; /* of a capture that was renamed */

    struct excerpt excerpt;
};

/* Finds the pattern's name or a free one like it. Returns a descriptor that has that file locked,
 * with its content still there; or CLAIM_IS_SPECIAL, or another -errno. */
long claim_file(struct claim *claim);

/* Whether a file that is not a regular one may be written to. Another user could be reading
 * a pipe. */
bool claim_trusts_special(const struct stat *file, uid_t user);

static inline struct file_identity file_identity_of(const struct stat *file)
{
    return (struct file_identity){file->st_dev, file->st_ino};
}

#endif
