#include "report/launch/scratch.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "report/launch/libraries.h"
#include "report/model/report.h"

enum {
    ENOUGH_BYTES = 1 << 30, /* about 45 live captures */
    FOLDER_LEVELS = 2,
};

static uint64_t free_bytes(const char *folder)
{
    struct statvfs system;
    if (!folder || !g_path_is_absolute(folder) || !preload_accepts_path(folder) ||
        access(folder, W_OK | X_OK) != 0 || statvfs(folder, &system) != 0)
        return 0;
    return MIN((uint64_t)system.f_bavail * system.f_frsize, ENOUGH_BYTES);
}

/* Prefers /dev/shm: on a disk, writing a capture's pages back can stall the traced process. */
static const char *choose_parent_folder(void)
{
    const char *places[] = {"/dev/shm", g_getenv("TMPDIR"), "/tmp", "/var/tmp"};
    const char *best = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (free_bytes(places[i]) > free_bytes(best))
            best = places[i];
    }
    return best;
}

/* Under root, children may switch to other users, so anyone may write to the inner folder. Only
 * they can find it: the outer one can't be listed, and the name is only in their environment. */
static bool make_folders(struct scratch *scratch)
{
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret || !mkdtemp(scratch->folder))
        return false;
    scratch->captures = g_strdup_printf("%s/%016lx%016lx", scratch->folder, secret[0], secret[1]);
    bool shared = geteuid() == 0;
    return chmod(scratch->folder, shared ? 0711 : 0700) == 0 && mkdir(scratch->captures, 0) == 0 &&
           chmod(scratch->captures, shared ? 01733 : 0700) == 0;
}

bool scratch_create(struct scratch *scratch, GError **error)
{
    const char *place = choose_parent_folder();
    if (!place) {
        g_set_error(error, REPORT_ERROR, 0,
                    "there is nowhere to keep captures. Set TMPDIR to a writable folder with no "
                    "space or colon in its path");
        return false;
    }
    *scratch = (struct scratch){.folder = g_build_filename(place, "heapjam-XXXXXX", NULL)};
    if (make_folders(scratch))
        return true;
    g_set_error(error, REPORT_ERROR, 0, "cannot make a folder for captures in %s: %s", place,
                g_strerror(errno));
    scratch_close(scratch, !scratch->captures);
    return false;
}

char *scratch_preloadable_path(const struct scratch *scratch, const char *library, GError **error)
{
    if (preload_accepts_path(library))
        return g_strdup(library);
    g_autofree char *name = g_strdelimit(g_path_get_basename(library), " :$", '_');
    g_autofree char *alias = g_build_filename(scratch->folder, name, NULL);
    if (symlink(library, alias) == 0)
        return g_steal_pointer(&alias);
    g_set_error(error, REPORT_ERROR, 0, "cannot make the link %s: %s", alias, g_strerror(errno));
    return NULL;
}

/* Removes nothing below our own two folders: another user could replace a deeper one with a
 * link. */
static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *file,
                        G_GNUC_UNUSED int type, struct FTW *position)
{
    if (position->level <= FOLDER_LEVELS)
        remove(path);
    return 0;
}

void scratch_close(struct scratch *scratch, bool keep)
{
    if (!keep)
        nftw(scratch->folder, remove_entry, FOLDER_LEVELS, FTW_DEPTH | FTW_PHYS);
    g_clear_pointer(&scratch->folder, g_free);
    g_clear_pointer(&scratch->captures, g_free);
}
