/* Writing a report where the user asked for it. */
#include "report/commands/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/claim.h"
#include "report/system/system.h"

static const char *hint_for(int code)
{
    switch (code) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ". Make room, or write it elsewhere";
    case ENOENT:
        return ". Create its directory first";
    case EACCES:
    case EROFS:
        return ". Choose a file and a directory that you may write to";
    default:
        return "";
    }
}

bool output_failed(const char *name, GError **error)
{
    int code = errno;
    g_set_error(error, REPORT_ERROR, code, "cannot write %s: %s%s", name, g_strerror(code),
                hint_for(code));
    return false;
}

bool output_flush(FILE *out, const char *name, GError **error)
{
    return (fflush(out) == 0 && !ferror(out)) || output_failed(name, error);
}

bool output_to_stream(FILE *out, const char *name, const struct format *format,
                      const struct report *report, unsigned top, GError **error)
{
    if (format->writer->binary && isatty(fileno(out)))
        return set_error(
            error, "%s is a terminal, and %s is binary. Write it to a file with -o, or to a pipe",
            name, format->name);
    /* Past a file size limit we want an error to report, not a signal. */
    sighandler_t old_handler = signal(SIGXFSZ, SIG_IGN);
    FILE *plain = format_needs_gzip(format, name) ? gzip_open(out) : out;
    struct text_options options = text_options_for(plain, top);
    format->writer->write(plain, report, &options);
    if (plain != out)
        fclose(plain);
    bool written = output_flush(out, name, error);
    signal(SIGXFSZ, old_handler);
    return written;
}

bool is_same_file(const char *one, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

static bool is_capture(const char *path)
{
    char start[sizeof(struct capture_header)];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return capture_has_magic(start, size);
}

struct output {
    const char *path; /* as the user gave it */
    const struct format *format;
    const struct report *report;
    unsigned top;
};

/* Closes `fd`. If that is -1, errno must still be that of the failed open(). */
static bool write_and_close(const struct output *output, int fd, GError **error)
{
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (!out)
        return output_failed(output->path, error);
    bool written =
        output_to_stream(out, output->path, output->format, output->report, output->top, error);
    __fpurge(out); /* What could not be written is not tried again. */
    if (fclose(out) != 0 && written)
        return output_failed(output->path, error);
    return written;
}

/* `old` is the file to be replaced, or NULL. */
static bool replace_file(const struct output *output, const char *target, const struct stat *old,
                         GError **error)
{
    g_autofree char *draft = NULL;
    int fd = draft_open(target, &draft);
    if (fd < 0)
        return output_failed(output->path, error);
    if (old)
        fchmod(fd, old->st_mode & ACCESSPERMS);

    bool written = write_and_close(output, fd, error);
    return draft_finish(draft, target, written) || (written && output_failed(output->path, error));
}

/* Replaces a regular file only with a complete one, and never replaces a capture. A symbolic link
 * is followed, and a device or a pipe is written to as it is. */
static bool output_to_path(const char *path, const struct format *format,
                           const struct report *report, unsigned top, GError **error)
{
    struct output output = {.path = path, .format = format, .report = report, .top = top};
    struct stat old;
    if (stat(path, &old) != 0 && !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
        return replace_file(&output, path, NULL, error);

    /* To replace the file behind a standard stream would cut off whatever else writes to it. */
    if (is_same_file(path, "/dev/stdout"))
        return output_to_stream(stdout, path, format, report, top, error);
    if (is_same_file(path, "/dev/stderr"))
        return output_to_stream(stderr, path, format, report, top, error);
    if (stat(path, &old) == 0 && !S_ISREG(old.st_mode) && !g_str_has_prefix(path, "/dev/fd/") &&
        !claim_trusts_special(&old, geteuid()))
        return set_error(error,
                         "%s is another user's pipe or device, so they would get the report. "
                         "Choose another name",
                         path);
    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return write_and_close(&output, open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE),
                               error);

    if (is_capture(path))
        return set_error(
            error, "%s is a capture, which a report would destroy. Choose another name", path);
    /* A folder may be within reach only by a relative path. */
    g_autofree char *target =
        g_file_test(path, G_FILE_TEST_IS_SYMLINK) ? realpath(path, NULL) : g_strdup(path);
    if (!target || access(target, W_OK) != 0)
        return output_failed(path, error);
    return replace_file(&output, target, &old, error);
}

const struct format *outputs_format(const struct outputs *outputs, const char *path)
{
    const struct format *by_ending = format_for_path(path);
    if (outputs->format && (outputs->paths->len == 1 || format_is_text(by_ending)))
        return format_named(outputs->format);
    return by_ending;
}

static bool write_one(const struct outputs *outputs, const char *path, const struct report *report,
                      const GPtrArray *done, GError **error)
{
    const struct format *format = outputs_format(outputs, path);
    if (!path)
        return output_to_stream(stdout, "standard output", format, report, outputs->top, error);

    for (guint i = 0; i < done->len && g_file_test(path, G_FILE_TEST_IS_REGULAR); i++) {
        const char *earlier = done->pdata[i];
        if (!earlier || !is_same_file(earlier, path))
            continue;
        if (outputs_format(outputs, earlier) == format)
            return true;
        return set_error(error,
                         "%s is the same file as %s, which has another format. Choose another name",
                         path, earlier);
    }
    return output_to_path(path, format, report, outputs->top, error);
}

bool outputs_write(const struct outputs *outputs, const struct report *report, GPtrArray *written)
{
    g_autoptr(GPtrArray) done = g_ptr_array_new();

    /* Standard output is last, because a reader that leaves early ends this process. */
    for (int pass = 0; pass < 2; pass++) {
        ptr_array_for_each(char, path, outputs->paths) {
            GError *error = NULL;
            if ((pass == 1) != (!path || is_same_file(path, "/dev/stdout")))
                continue;
            if (write_one(outputs, path, report, done, &error))
                g_ptr_array_add(done, path);
            else
                print_failure(error);
        }
    }
    if (written)
        g_ptr_array_extend(written, done, NULL, NULL);
    return done->len == outputs->paths->len;
}
