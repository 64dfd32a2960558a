/* Opens files under the root of another process.
 *
 * The kernel can do this since Linux 5.6, but not every container allows openat2(). */
#include "report/system/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum {
    LINKS_MAX = 40, /* as in the kernel */
    FOLDERS_MAX = 128,
    NOT_YET = INT_MIN,
};

/* Each folder on the way stays open, so that replacing it with a link can't lead the walk out. */
struct path_walk {
    int folders[FOLDERS_MAX]; /* the root is first */
    unsigned depth, links;
    GString *done, *left;
};

static int open_regular(int folder, const char *name, int flags, struct stat *status)
{
    if (fstatat(folder, name, status, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0) != 0)
        return -errno;
    if (!S_ISREG(status->st_mode))
        return S_ISDIR(status->st_mode) ? -EISDIR : -EINVAL;
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | flags);
    if (fd < 0)
        return -errno;
    /* It may have been replaced meanwhile. */
    if (fstat(fd, status) == 0 && S_ISREG(status->st_mode))
        return fd;
    close(fd);
    return -EINVAL;
}

int folder_open_file(int folder, const char *name, struct stat *status)
{
    return open_regular(folder, name, O_NOFOLLOW, status);
}

static int open_folder(int folder, const char *name)
{
    int fd = openat(folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static void go_up_to(struct path_walk *walk, unsigned depth)
{
    for (; walk->depth > depth; walk->depth--) {
        close(walk->folders[walk->depth]);
        g_string_truncate(walk->done, (size_t)(strrchr(walk->done->str, '/') - walk->done->str));
    }
}

/* Takes the next name off the path. Returns NOT_YET, or the result. Without a `status`, the path
 * is a folder's and ends in a slash. */
static int step(struct path_walk *walk, struct stat *status)
{
    size_t length = strcspn(walk->left->str, "/");
    bool is_last = length == walk->left->len;
    g_autofree char *name = g_strndup(walk->left->str, length);
    int folder = walk->folders[walk->depth];
    char target[PATH_MAX];

    ssize_t target_length = length ? readlinkat(folder, name, target, sizeof target) : -1;
    if (target_length > 0) {
        g_string_prepend_len(g_string_erase(walk->left, 0, (gssize)length), target, target_length);
        if (*target == '/')
            go_up_to(walk, 0);
        return ++walk->links > LINKS_MAX ? -ELOOP : NOT_YET;
    }
    if (is_last) {
        g_string_append_printf(walk->done, "/%s", name);
        return status ? folder_open_file(folder, name, status) : open_folder(folder, ".");
    }

    g_string_erase(walk->left, 0, (gssize)length + 1);
    if (strcmp(name, "..") == 0) {
        go_up_to(walk, walk->depth ? walk->depth - 1 : 0);
    } else if (length && strcmp(name, ".") != 0) {
        if (walk->depth + 1 == FOLDERS_MAX)
            return -ENAMETOOLONG;
        folder = openat(folder, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0)
            return -errno;
        walk->folders[++walk->depth] = folder;
        g_string_append_printf(walk->done, "/%s", name);
    }
    return NOT_YET;
}

static int open_inside(const char *root, const char *path, struct stat *status, char **real_path)
{
    int top = open_folder(AT_FDCWD, root), result = NOT_YET;
    if (top < 0)
        return top;
    g_autoptr(GString) done = g_string_new(NULL), left = g_string_new(path);
    struct path_walk walk = {.folders = {top}, .done = done, .left = left};
    while (result == NOT_YET)
        result = step(&walk, status);
    if (result >= 0 && real_path)
        *real_path = g_strdup(done->str);
    go_up_to(&walk, 0);
    close(top);
    return result;
}

int root_open(const char *root, const char *path, struct stat *status, char **real_path)
{
    if (root)
        return open_inside(root, path, status, real_path);

    int fd = open_regular(AT_FDCWD, path, 0, status);
    char resolved[PATH_MAX];
    if (fd >= 0 && real_path)
        *real_path = g_strdup(realpath(path, resolved) ? resolved : path);
    return fd;
}

int root_open_folder(const char *root, const char *path)
{
    g_autofree char *with_slash = g_strconcat(path, "/", NULL);
    return root ? open_inside(root, with_slash, NULL, NULL) : open_folder(AT_FDCWD, path);
}
