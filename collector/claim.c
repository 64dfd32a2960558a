/* The name of a log or a capture, by the one rule that the library and the command both follow. */
#include "collector/claim.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <time.h>

#include "collector/reader.h"

/* Tells the files that heapjam wrote from any other, by their content. */

enum file_content {
    CONTENT_FOREIGN,
    CONTENT_EMPTY,
    CONTENT_REPORT, /* in any format, with nothing added to it */
    CONTENT_CAPTURE,
    CONTENT_CAPTURE_WITHOUT_ENDING,
};

struct span {
    const char *start;
    size_t bytes;
};

static bool starts_with(struct span span, const char *prefix)
{
    return span.bytes >= strlen(prefix) && memcmp(span.start, prefix, strlen(prefix)) == 0;
}

static bool equals(struct span span, const char *word)
{
    return span.bytes == strlen(word) && starts_with(span, word);
}

static bool contains(struct span span, const char *part)
{
    return memmem(span.start, span.bytes, part, strlen(part)) != NULL;
}

/* What follows the last `separator`, or all of it. */
static struct span after_last(struct span span, char separator)
{
    size_t at = span.bytes;
    while (at && span.start[at - 1] != separator)
        at--;
    return (struct span){span.start + at, span.bytes - at};
}

/* Takes the next complete line off `rest`, without its newline. */
static bool take_line(struct span *rest, struct span *line)
{
    const char *newline = memchr(rest->start, '\n', rest->bytes);
    if (!newline)
        return false;
    *line = (struct span){rest->start, (size_t)(newline - rest->start)};
    *rest = (struct span){newline + 1, rest->bytes - line->bytes - 1};
    return true;
}

static struct span last_line(const struct excerpt *excerpt)
{
    return after_last((struct span){excerpt->tail, excerpt->bytes - 1}, '\n');
}

/* `head` is the part of the file's start in which to look for the mark. */
static bool has_signature(const struct excerpt *excerpt, struct span head,
                          const struct format_signature *signature)
{
    if (!signature->start || !starts_with(head, signature->start) ||
        !contains(head, signature->mark))
        return false;
    for (const char *const *start = signature->last_lines; *start; start++)
        if (starts_with(last_line(excerpt), *start))
            return true;
    return !*signature->last_lines;
}

static bool is_operation(struct span name)
{
    static const char *const others[] = {"fork", "thread_exit", "background", "internal"};

    for (unsigned operation = OP_NONE + 1; operation < OP_COUNT; operation++)
        if (equals(name, operation_name(operation)))
            return true;
    for (unsigned call = 0; call < KERNEL_CALLS; call++)
        if (equals(name, kernel_call_name(call)))
            return true;
    for (size_t i = 0; i < LENGTH(others); i++)
        if (equals(name, others[i]))
            return true;
    return false;
}

static bool is_folded_line(struct span line)
{
    struct span weight = after_last(line, ' ');
    if (!weight.bytes || weight.bytes == line.bytes)
        return false;
    for (size_t i = 0; i < weight.bytes; i++)
        if (weight.start[i] < '0' || weight.start[i] > '9')
            return false;

    struct span leaf = after_last((struct span){line.start, line.bytes - weight.bytes - 1}, ';');
    return is_operation(leaf) || equals(leaf, "[no stack]") || starts_with(leaf, "[heapjam: ");
}

/* The format has no room for a mark, but each of our stacks ends in an allocator's function or
 * its system call. */
static bool is_folded_report(const struct excerpt *excerpt)
{
    struct span rest = {excerpt->head, excerpt->bytes}, line;

    while (take_line(&rest, &line))
        if (!is_folded_line(line))
            return false;
    return rest.start != excerpt->head && is_folded_line(last_line(excerpt));
}

/* In every version, the process is the first section. */
static bool capture_has_ending(const struct excerpt *excerpt)
{
    struct capture_section process;
    uint32_t ending;
    size_t at = offsetof(struct capture_process, ending);

    if (excerpt->bytes < sizeof(struct capture_header))
        return false;
    memcpy(&process, excerpt->head + offsetof(struct capture_header, sections), sizeof process);
    if (process.offset > excerpt->bytes - at - sizeof ending)
        return false;
    memcpy(&ending, excerpt->head + process.offset + at, sizeof ending);
    return ending != ENDING_NONE;
}

static enum file_content file_content_of(const struct excerpt *excerpt)
{
    struct span head = {excerpt->head, excerpt->bytes}, first_line;

    if (!excerpt->bytes)
        return CONTENT_EMPTY;
    if (capture_has_magic(excerpt->head, excerpt->bytes))
        return capture_has_ending(excerpt) ? CONTENT_CAPTURE : CONTENT_CAPTURE_WITHOUT_ENDING;
    for (int format = 0; format_signature(format); format++)
        if (has_signature(excerpt, head, format_signature(format)))
            return CONTENT_REPORT;
    if (take_line(&head, &first_line) &&
        has_signature(excerpt, first_line, &plain_report_signature))
        return CONTENT_REPORT;
    return is_folded_report(excerpt) ? CONTENT_REPORT : CONTENT_FOREIGN;
}

#define SYSCALL(name, a, b, c, d)                                                                  \
    claim->call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), 0, 0)

enum {
    NAME_TRIES = 10000,
    LOCK_TRIES = 1000,
    EARLIER_NAME_TRIES = 100,
    EARLIER_CAPTURES_MAX = 3,
    OPEN_FLAGS = O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NOCTTY | O_NONBLOCK,
};

static long look_at(const struct claim *claim, const char *path, struct stat *file)
{
    *file = (struct stat){0};
    return SYSCALL(newfstatat, AT_FDCWD, path, file, AT_SYMLINK_NOFOLLOW);
}

static bool is_same_file(struct file_identity identity, const struct stat *file)
{
    return identity.device == file->st_dev && identity.inode == file->st_ino;
}

static void note_name(const struct claim *claim, char note[PATH_MAX], const char *path)
{
    struct text text = {.string = note, .capacity = PATH_MAX};

    if (!*note)
        text_add(&text, "%s", path + (claim->shown - claim->path));
}

static enum file_content read_content(struct claim *claim, long fd, const struct stat *file)
{
    struct excerpt *excerpt = &claim->excerpt;
    long bytes = file->st_size < EXCERPT_BYTES ? file->st_size : EXCERPT_BYTES;

    for (size_t i = 0; i < LENGTH(claim->streams); i++)
        if (is_same_file(claim->streams[i], file))
            return CONTENT_FOREIGN;
    excerpt->bytes = (size_t)bytes;
    if (SYSCALL(pread64, fd, excerpt->head, bytes, 0) != bytes ||
        SYSCALL(pread64, fd, excerpt->tail, bytes, file->st_size - bytes) != bytes)
        return CONTENT_FOREIGN;
    return file_content_of(excerpt);
}

static uid_t own_user(const struct claim *claim)
{
    return (uid_t)SYSCALL(geteuid, 0, 0, 0, 0);
}

/* A hard link or another user's file is a trap, or at least not ours to empty. */
static bool is_only_ours(const struct claim *claim, const struct stat *file)
{
    return S_ISREG(file->st_mode) && file->st_nlink == 1 && file->st_uid == own_user(claim);
}

static bool try_lock(const struct claim *claim, long fd)
{
    return SYSCALL(flock, fd, LOCK_EX | LOCK_NB, 0, 0) != -EWOULDBLOCK;
}

static bool is_earlier_capture(struct claim *claim, const char *path, const struct stat *file)
{
    long fd = is_only_ours(claim, file) ? SYSCALL(openat, AT_FDCWD, path, OPEN_FLAGS, 0) : -1;
    if (fd < 0)
        return false;

    bool is_ours =
        try_lock(claim, fd) && read_content(claim, fd, file) == CONTENT_CAPTURE_WITHOUT_ENDING;
    SYSCALL(close, fd, 0, 0, 0);
    return is_ours;
}

/* For "a.capture", it is "a.earlier-1.capture" and so on. */
static bool make_earlier_name(struct claim *claim, unsigned number)
{
    size_t stem_bytes = strlen(claim->path) - pattern_ending_bytes(claim->path);
    struct text name = TEXT_IN(claim->kept_as);

    text_add_bytes(&name, claim->path, stem_bytes);
    text_add(&name, ".earlier-%u%s", number, claim->path + stem_bytes);
    return !name.cut;
}

/* Of the first few that have no other file, a free one, or else the oldest. 0 if there is none. */
static unsigned choose_earlier_number(struct claim *claim)
{
    unsigned kept = 0, oldest = 0;
    uint64_t oldest_ns = 0;

    for (unsigned number = 1; number <= EARLIER_NAME_TRIES && kept < EARLIER_CAPTURES_MAX &&
                              make_earlier_name(claim, number);
         number++) {
        struct stat file;
        if (look_at(claim, claim->kept_as, &file) == -ENOENT)
            return number;
        if (is_earlier_capture(claim, claim->kept_as, &file) &&
            (!kept++ || timespec_ns(file.st_mtim) < oldest_ns)) {
            oldest = number;
            oldest_ns = timespec_ns(file.st_mtim);
        }
    }
    return oldest;
}

static bool keep_earlier_capture(struct claim *claim)
{
    unsigned number = choose_earlier_number(claim);
    bool is_kept = number && make_earlier_name(claim, number) &&
                   SYSCALL(renameat, AT_FDCWD, claim->path, AT_FDCWD, claim->kept_as) == 0;
    const char *shown = is_kept ? claim->kept_as + (claim->shown - claim->path) : "";

    memmove(claim->kept_as, shown, strlen(shown) + 1);
    return is_kept;
}

/* For an existing file that we have locked. Returns 0 if it may be replaced, -EEXIST if it must
 * stay, or -ESTALE if it has been moved away. */
static long make_way(struct claim *claim, long fd, const struct stat *file)
{
    struct stat named;

    /* Another process may have moved it before we got the lock, and put its own in its place. */
    look_at(claim, claim->path, &named);
    if (!is_same_file(file_identity_of(&named), file))
        return -ESTALE;

    enum file_content content = read_content(claim, fd, file);
    if (content == CONTENT_FOREIGN) {
        note_name(claim, claim->spared, claim->path);
        return -EEXIST;
    }
    if (file->st_ino == claim->own_inode)
        return 0;
    if (!is_only_ours(claim, file) || timespec_ns(file->st_mtim) >= claim->run_start_ns ||
        (content >= CONTENT_CAPTURE && !claim->is_capture))
        return -EEXIST;
    if (content != CONTENT_CAPTURE_WITHOUT_ENDING)
        return 0;
    return keep_earlier_capture(claim) ? -ESTALE : -EEXIST;
}

bool claim_trusts_special(const struct stat *file, uid_t user)
{
    /* Only root makes devices. A directory gets its error when it is opened. */
    return file->st_uid == user || S_ISCHR(file->st_mode) || S_ISDIR(file->st_mode);
}

/* Only root can plant a link there, and /dev/stdout is one. */
static bool is_in_dev(const char *path)
{
    size_t bytes = (size_t)(text_file_name(path) - path);

    return strncmp(path, "/dev/fd/", bytes) == 0 &&
           (bytes == strlen("/dev/") || bytes == strlen("/dev/fd/"));
}

/* It looks before it opens, as whoever reads a pipe would notice that. Returns as claim_name(). */
static long open_existing(struct claim *claim)
{
    struct stat file;
    long error = look_at(claim, claim->path, &file);

    if (error)
        return error == -ENOENT ? -ESTALE : error;
    if (S_ISREG(file.st_mode)) {
        long fd = SYSCALL(openat, AT_FDCWD, claim->path, OPEN_FLAGS, 0);
        return fd == -ELOOP || fd == -EACCES || fd == -ETXTBSY || fd == -ENOENT ? -EEXIST : fd;
    }
    if (S_ISLNK(file.st_mode) ? is_in_dev(claim->path)
                              : claim_trusts_special(&file, own_user(claim)))
        return CLAIM_IS_SPECIAL;
    note_name(claim, S_ISLNK(file.st_mode) ? claim->link : claim->spared, claim->path);
    return -EEXIST;
}

/* Returns a descriptor, -EEXIST if the name is taken, -ESTALE if it may be free now, or as
 * claim_file() does. */
static long claim_name(struct claim *claim)
{
    static const struct timespec millisecond = {.tv_nsec = 1000000};
    long fd = SYSCALL(openat, AT_FDCWD, claim->path, OPEN_FLAGS | O_CREAT | O_EXCL, DEFFILEMODE);

    claim->is_new = fd >= 0;
    if (fd == -EEXIST)
        fd = open_existing(claim);
    if (fd < 0)
        return fd;

    bool is_locked = try_lock(claim, fd);
    /* Whoever has the lock on a file this new is only looking, and will find it dated. */
    for (unsigned i = 0; claim->is_new && !is_locked && i < LOCK_TRIES; i++) {
        SYSCALL(clock_nanosleep, CLOCK_MONOTONIC, 0, &millisecond, 0);
        is_locked = try_lock(claim, fd);
    }
    struct stat file = {.st_mode = claim->is_new ? S_IFREG : 0};
    SYSCALL(fstat, fd, &file, 0, 0);
    long error =
        !is_locked || !S_ISREG(file.st_mode) || (claim->is_new && file.st_size) ? -EEXIST : 0;
    if (!error && !claim->is_new)
        error = make_way(claim, fd, &file);
    if (error)
        SYSCALL(close, fd, 0, 0, 0);
    else
        claim->own_inode = file.st_ino;
    return error ? error : fd;
}

static bool choose_name(struct claim *claim, unsigned attempt)
{
    struct text path = TEXT_IN(claim->path);

    if (claim->directory && claim->pattern[0] != '/')
        text_add(&path, "%s/", claim->directory);
    claim->shown = claim->path + path.length;
    pattern_expand(&path, claim->pattern, &claim->values, attempt);
    return !path.cut;
}

long claim_file(struct claim *claim)
{
    long fd = -EEXIST;

    *claim->spared = *claim->link = *claim->kept_as = '\0';
    for (unsigned attempt = 0; (fd == -EEXIST || fd == -ESTALE) && attempt < NAME_TRIES;
         attempt++) {
        fd = choose_name(claim, attempt) ? claim_name(claim) : -ENAMETOOLONG;
        if (fd == -ESTALE)
            fd = claim_name(claim);
    }
    return fd;
}
