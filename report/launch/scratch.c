/* The private temporary folder of one traced run, and the captures in it. */
#include "report/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    BUDGET_BYTES_MAX = 256 << 20,
    BUDGET_SHARE_DIVISOR = 4, /* of the free space; the rest is for the traced program */
    ENOUGH_BYTES = 256 << 20, /* free, for a budget that holds a full table and more */
    FOLDER_LEVELS = 2,
};

static uint64_t free_bytes(const char *folder)
{
    struct statvfs system;
    if (!folder || !g_path_is_absolute(folder) || !preload_accepts_path(folder) ||
        access(folder, W_OK | X_OK) != 0 || statvfs(folder, &system) != 0)
        return 0;
    return (uint64_t)system.f_bavail * system.f_frsize;
}

/* Prefers /dev/shm: on a disk, writing a capture's pages back can stall the traced process. */
static const char *choose_parent_folder(void)
{
    const char *places[] = {"/dev/shm", g_getenv("TMPDIR"), "/tmp", "/var/tmp"};
    const char *best = NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        if (MIN(free_bytes(places[i]), ENOUGH_BYTES) > free_bytes(best))
            best = places[i];
    }
    return best;
}

static bool make_folder(const char *path, mode_t mode)
{
    return mkdir(path, 0) == 0 && chmod(path, mode) == 0;
}

/* Under root, children may switch to other users, so anyone may write to the captures' folder and
 * the budget. Only they can find those: the outer folder can't be listed, and the names are only in
 * their environment. */
static bool make_folders(struct scratch *scratch)
{
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret || !mkdtemp(scratch->folder))
        return false;
    scratch->run_folder = g_strdup_printf("%s/%016lx%016lx", scratch->folder, secret[0], secret[1]);
    scratch->captures = g_strconcat(scratch->run_folder, "-captures", NULL);
    return chmod(scratch->folder, scratch->is_shared ? 0711 : 0700) == 0 &&
           make_folder(scratch->run_folder, scratch->is_shared ? 0711 : 0700) &&
           make_folder(scratch->captures, scratch->is_shared ? 01733 : 0700);
}

void *scratch_map_shared(const struct scratch *scratch, const char *name, size_t bytes)
{
    g_autofree char *path = g_build_filename(scratch->run_folder, name, NULL);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0);
    void *mapped = MAP_FAILED;

    if (fd < 0)
        return NULL;
    /* With its room reserved, a write to it can't raise SIGBUS in a traced process. */
    if (fchmod(fd, scratch->is_shared ? 0666 : 0600) == 0 &&
        posix_fallocate(fd, 0, (off_t)bytes) == 0)
        mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (mapped != MAP_FAILED)
        return mapped;
    unlink(path);
    return NULL;
}

bool scratch_create(struct scratch *scratch, GError **error)
{
    const char *place = choose_parent_folder();
    if (!place)
        return set_error(error, "there is nowhere to keep captures. Set TMPDIR to a writable "
                                "folder with no space or colon in its path");
    *scratch = (struct scratch){.folder = g_build_filename(place, "heapjam-XXXXXX", NULL)};
    scratch->is_shared = geteuid() == 0;
    if (make_folders(scratch)) {
        scratch->budget_bytes =
            MIN(BUDGET_BYTES_MAX, free_bytes(scratch->folder) / BUDGET_SHARE_DIVISOR);
        scratch->budget = scratch_map_shared(scratch, BUDGET_FILE, sizeof *scratch->budget);
        scratch_return_room(scratch, scratch->budget_bytes);
        return true;
    }
    set_error(error, "cannot make a folder for captures in %s: %s", place, g_strerror(errno));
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
    set_error(error, "cannot make the link %s: %s", alias, g_strerror(errno));
    return NULL;
}

void scratch_take_room(struct scratch *scratch, uint64_t bytes)
{
    if (scratch->budget && !budget_take(scratch->budget, bytes))
        scratch->owed_bytes += bytes;
}

void scratch_return_room(struct scratch *scratch, uint64_t bytes)
{
    uint64_t repaid = MIN(bytes, scratch->owed_bytes);
    if (!scratch->budget)
        return;
    scratch->owed_bytes -= repaid;
    /* A damaged capture could give any number. */
    uint64_t left = MIN(scratch->budget->bytes_left, scratch->budget_bytes);
    scratch->budget->bytes_left += MIN(bytes - repaid, scratch->budget_bytes - left);
}

/* Removes nothing below our own folders: another user could replace a deeper one with a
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
    if (scratch->budget)
        munmap(g_steal_pointer(&scratch->budget), sizeof *scratch->budget);
    g_clear_pointer(&scratch->run_folder, g_free);
    g_clear_pointer(&scratch->captures, g_free);
}

/* The files in a trace's folder of captures. */

struct capture_owner scratch_capture_owner(const char *name)
{
    struct capture_owner owner = {0};
    char *first;
    long pid = strtol(name, &first, 10);
    const char *last = strrchr(name, ',');
    if (pid > 0 && pid <= INT_MAX && *first == ',' && last > first &&
        g_str_has_suffix(last, ".capture")) {
        owner.pid = (pid_t)pid;
        g_snprintf(owner.program, sizeof owner.program, "%.*s", (int)(last - first - 1), first + 1);
    }
    return owner;
}

static int compare_names(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

GPtrArray *scratch_capture_list(const char *folder)
{
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        if (scratch_capture_owner(name).pid)
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, compare_names);
    return names;
}

int scratch_capture_open(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat file;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_nlink == 1))
        return fd;
    close(fd);
    errno = EINVAL;
    return -1;
}

bool scratch_capture_has_ending(int fd)
{
    uint32_t ending = ENDING_NONE;
    return pread(fd, &ending, sizeof ending, offsetof(struct capture_table, process.ending)) > 0 &&
           ending != ENDING_NONE;
}

void scratch_capture_remove(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    unlink(path);
}
