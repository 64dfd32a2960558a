/* The private temporary folder of one traced run. */
#ifndef REPORT_LAUNCH_SCRATCH_H
#define REPORT_LAUNCH_SCRATCH_H

#include <glib.h>
#include <stdbool.h>

/* Neither path has a character that LD_PRELOAD can't hold. */
struct scratch {
    char *folder;
    char *captures; /* inside it; under root, processes of other users may write here too */
};

bool scratch_create(struct scratch *scratch, GError **error);

/* The library's path, or else that of a link to it which LD_PRELOAD can hold. */
char *scratch_preloadable_path(const struct scratch *scratch, const char *library, GError **error);

/* Frees the paths, and unless `keep` is set, removes the folder. */
void scratch_close(struct scratch *scratch, bool keep);

#endif
