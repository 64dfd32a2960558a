#include "report/launch/vacant_path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/pattern.h"
#include "collector/own_files.h"
#include "report/model/intern.h"

static bool is_output_stream(const struct stat *file)
{
    struct stat stream;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fstat(fd, &stream) == 0 && stream.st_dev == file->st_dev &&
            stream.st_ino == file->st_ino)
            return true;
    }
    return false;
}

static enum file_content read_content(int fd, off_t size)
{
    g_autofree struct excerpt *excerpt = g_new(struct excerpt, 1);
    ssize_t bytes = MIN(size, EXCERPT_BYTES);

    excerpt->bytes = (size_t)bytes;
    if (pread(fd, excerpt->head, excerpt->bytes, 0) != bytes ||
        pread(fd, excerpt->tail, excerpt->bytes, size - bytes) != bytes)
        return CONTENT_FOREIGN;
    return file_content_of(excerpt);
}

/* Returns false, and leaves `content` alone, if the file must stay whatever is in it. */
static bool examine(const char *path, const struct stat *file, enum file_content *content)
{
    if (!S_ISREG(file->st_mode) || file->st_uid != geteuid() || file->st_nlink != 1)
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return false;
    bool in_use = flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!in_use)
        *content = is_output_stream(file) ? CONTENT_FOREIGN : read_content(fd, file->st_size);
    close(fd);
    return !in_use;
}

static bool is_vacant(const char *path, const struct path_request *request, bool *is_foreign)
{
    struct stat file;
    if (request->taken && g_hash_table_contains(request->taken, path))
        return false;
    if (lstat(path, &file) != 0)
        return true;
    /* Only root can plant a link in /dev, and /dev/stdout is one. */
    g_autofree char *folder = g_path_get_dirname(path);
    if (!S_ISREG(file.st_mode))
        return strcmp(folder, "/dev") == 0 || strcmp(folder, "/dev/fd") == 0 ||
               (!S_ISLNK(file.st_mode) && file.st_uid == geteuid());

    enum file_content content;
    if (!examine(path, &file, &content))
        return false;
    *is_foreign = content == CONTENT_FOREIGN;
    return content == CONTENT_EMPTY || content == CONTENT_REPORT ||
           (request->is_capture && !*is_foreign);
}

char *vacant_path(const struct path_request *request, const char **notice)
{
    struct pattern_values values = {(unsigned)request->pid, request->program, g_get_host_name()};
    /* A path that is cut here is too long for the kernel, which then says so. */
    char path[PATH_MAX + 1];
    g_autofree char *spared = NULL;

    for (unsigned attempt = 0;; attempt++) {
        struct text text = TEXT_IN(path);
        bool is_foreign = false;
        pattern_expand(&text, request->pattern, &values, attempt);
        if (is_vacant(path, request, &is_foreign))
            break;
        if (is_foreign && !spared)
            spared = g_strdup(path);
    }
    if (spared && notice)
        *notice = intern_printf("%s is not heapjam's to replace, so the %s goes to %s", spared,
                                request->is_capture ? "capture" : "log", path);
    return g_strdup(path);
}

/* An earlier_name_examiner. */
static enum earlier_name examine_earlier(const char *path, uint64_t *modified_ns,
                                         G_GNUC_UNUSED void *context)
{
    struct stat file;
    enum file_content content;

    if (lstat(path, &file) != 0)
        return errno == ENOENT ? EARLIER_NAME_FREE : EARLIER_NAME_FOREIGN;
    *modified_ns = (uint64_t)file.st_mtim.tv_sec * 1000000000 + (uint64_t)file.st_mtim.tv_nsec;
    return examine(path, &file, &content) && content == CONTENT_CAPTURE_WITHOUT_ENDING
               ? EARLIER_NAME_OURS
               : EARLIER_NAME_FOREIGN;
}

bool vacant_path_clear(const char *path)
{
    struct stat file;
    enum file_content content = CONTENT_FOREIGN;
    if (lstat(path, &file) != 0)
        return true;

    examine(path, &file, &content);
    if (content == CONTENT_CAPTURE_WITHOUT_ENDING) {
        char earlier[PATH_MAX];
        struct text name = TEXT_IN(earlier);
        if (earlier_name_choose(&name, path, examine_earlier, NULL) != EARLIER_NAME_FOREIGN)
            return rename(path, earlier) == 0;
    } else if (content != CONTENT_FOREIGN) {
        return unlink(path) == 0;
    }
    errno = EEXIST;
    return false;
}
