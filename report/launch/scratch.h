/* The private temporary folder of one traced run. */
#ifndef REPORT_LAUNCH_SCRATCH_H
#define REPORT_LAUNCH_SCRATCH_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* No path has a character that LD_PRELOAD can't hold. */
struct scratch {
    char *folder;
    /* Two folders inside it. Under root, processes of other users may use them too. */
    char *run_folder; /* has the budget; see VARIABLE_RUN_FOLDER */
    char *captures;   /* has nothing that `heapjam report` can't read; starts as run_folder does */
    bool is_shared;

    struct budget *budget; /* NULL if it could not be made, and then no process gets room */
    uint64_t budget_bytes; /* what all the run's files may take together */
    uint64_t owed_bytes;   /* taken by scratch_take_room() beyond what the budget had left */
};

bool scratch_create(struct scratch *scratch, GError **error);

/* The library's path, or else that of a link to it which LD_PRELOAD can hold. */
char *scratch_preloadable_path(const struct scratch *scratch, const char *library, GError **error);

/* For the files that this process writes and removes. */
void scratch_take_room(struct scratch *scratch, uint64_t bytes);
void scratch_return_room(struct scratch *scratch, uint64_t bytes);

/* Frees the paths, and unless `keep` is set, removes the folder. */
void scratch_close(struct scratch *scratch, bool keep);

#endif
