#include "report/attach/attachment.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/layout.h"
#include "report/attach/borrow.h"
#include "report/launch/libraries.h"
#include "report/model/report.h"

enum {
    STEP_LIMIT_US = 20000000,
    END_LIMIT_US = 5000000,
    PAUSE_US = 300,
};

/* The part of the library's file that gets loaded. */
struct library {
    char *bytes;
    size_t size;
    uint64_t entry_offset;
    unsigned checksum;
};

static bool read_library(struct library *library, GError **error)
{
    g_autofree char *path = library_find_named(ATTACH_LIBRARY, error);
    size_t size = 0;

    if (!path || !g_file_get_contents(path, &library->bytes, &size, error))
        return false;
    const Elf64_Ehdr *header = (const void *)library->bytes;
    bool has_segments = size > sizeof *header && header->e_phoff < size &&
                        header->e_phnum <= (size - header->e_phoff) / sizeof(Elf64_Phdr);
    for (unsigned i = 0; has_segments && i < header->e_phnum; i++) {
        const Elf64_Phdr *segment = (const Elf64_Phdr *)(library->bytes + header->e_phoff) + i;
        if (segment->p_type != PT_LOAD)
            continue;
        library->size = MAX(library->size, segment->p_offset + segment->p_filesz);
        if (header->e_entry - segment->p_vaddr < segment->p_filesz)
            library->entry_offset = header->e_entry - segment->p_vaddr + segment->p_offset;
    }
    if (!library->entry_offset || library->size > size) {
        g_set_error(error, REPORT_ERROR, 0, "%s is damaged. Install heapjam again", path);
        return false;
    }
    library->checksum = (unsigned)crc32(0, (const Bytef *)library->bytes, (uInt)library->size);
    return true;
}

/* Returns it open, or -1. With no bytes, it is only given that size. */
static int fill_file(const struct target *target, int its_fd, const char *bytes, size_t size)
{
    int fd = its_fd < 0 ? -1 : target_open_own_file(target, its_fd);

    if (fd < 0 ||
        (bytes ? write(fd, bytes, size) == (ssize_t)size : ftruncate(fd, (off_t)size) == 0))
        return fd;
    close(fd);
    return -1;
}

static bool fill_and_close(const struct target *target, int its_fd, const char *bytes, size_t size)
{
    int fd = fill_file(target, its_fd, bytes, size);
    return fd >= 0 && close(fd) == 0;
}

static const char *start_file_name(const struct library *library)
{
    return intern_printf(ATTACH_FILE_PREFIX "start-%08x", library->checksum);
}

/* Returns the address of a plain mapping of the library, which later attachments use too; or
 * -errno.
 */
static long map_start_code(struct borrowed *borrowed, const struct libc_functions *libc,
                           const struct library *library)
{
    const char *name = start_file_name(library);
    const struct mapping *mapped =
        target_mapping_named(borrowed->target, intern_printf("memfd:%s", name));
    long fd = -ESRCH, start = -ESRCH, unused;

    if (mapped)
        return (long)mapped->range.start;
    if (!target_write(borrowed->target, borrowed->data, name, strlen(name) + 1) ||
        !borrowed_call(borrowed, libc->memfd_create,
                       (uint64_t[CALL_ARGUMENTS_MAX]){borrowed->data, MFD_CLOEXEC}, &fd))
        return -ETIMEDOUT;
    if (fd < 0)
        return fd;
    if (!fill_and_close(borrowed->target, (int)fd, library->bytes, library->size))
        start = errno ? -errno : -EIO;
    else if (!borrowed_call(borrowed, libc->mmap,
                            (uint64_t[]){0, library->size, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                                         (uint64_t)fd, 0},
                            &start))
        start = -ETIMEDOUT;
    borrowed_call(borrowed, libc->close, (uint64_t[CALL_ARGUMENTS_MAX]){(uint64_t)fd}, &unused);
    return start;
}

/* Returns the target's descriptor for the control block, or -errno. */
static long start_thread(struct borrowed *borrowed, const struct libc_functions *libc,
                         const struct library *library)
{
    struct attach_request request = {.errno_location = (void *)libc->errno_location,
                                     .pthread_create = (void *)libc->pthread_create,
                                     .pthread_detach = (void *)libc->pthread_detach,
                                     .control_name = ATTACH_FILE_PREFIX "control"};
    long start = map_start_code(borrowed, libc, library), unused;

    G_STATIC_ASSERT(sizeof request <= BORROWED_DATA_BYTES);
    if (start < 0)
        return start;
    if (target_write(borrowed->target, borrowed->data, &request, sizeof request) &&
        borrowed_call(borrowed, (uint64_t)start + library->entry_offset,
                      (uint64_t[CALL_ARGUMENTS_MAX]){borrowed->data}, &unused) &&
        target_read(borrowed->target, borrowed->data, &request, sizeof request))
        return request.result;
    return -ETIMEDOUT;
}

static bool make_request(struct attachment *attachment, int its_fd,
                         const struct libc_functions *libc, const struct library *library,
                         const struct attachment_options *options)
{
    int fd = fill_file(attachment->target, its_fd, NULL, sizeof *attachment->control);
    struct attach_control *control =
        mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    pthread_mutexattr_t attributes;

    if (fd >= 0)
        close(fd);
    if (control == MAP_FAILED)
        return false;
    *control = (struct attach_control){
        .dlopen = (void *)libc->dlopen,
        .dlsym = (void *)libc->dlsym,
        .dlerror = (void *)libc->dlerror,
        .entry = "heapjam_attach_serve",
        .file_names = {ATTACH_FILE_PREFIX "library", ATTACH_FILE_PREFIX "libunwind",
                       ATTACH_FILE_PREFIX "capture"},
        .depth = options->depth,
        .unwind = options->unwind,
        .exact = options->exact,
    };
    g_snprintf(control->library_name, sizeof control->library_name, "/heapjam-%08x.so",
               library->checksum);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&control->wanted, &attributes);
    pthread_mutex_lock(&control->wanted);
    control->step = ATTACH_REQUESTED;
    attachment->control = control;
    return true;
}

static bool is_same_program(const struct target *target)
{
    const struct mapping *libc = target_mapping_named(target, "libc");
    char byte;
    return libc && target_read(target, libc->range.start, &byte, 1);
}

static bool await_step(const struct attachment *attachment, enum attach_step step, int64_t limit_us)
{
    int64_t deadline = g_get_monotonic_time() + limit_us;

    while (attachment->control->step < step && is_same_program(attachment->target) &&
           g_get_monotonic_time() < deadline)
        g_usleep(PAUSE_US);
    return attachment->control->step == step;
}

static bool fill_files(struct attachment *attachment, const struct library *library)
{
    struct attach_control *control = attachment->control;
    const struct target *target = attachment->target;
    g_autofree char *libunwind_path = library_find_libunwind(), *libunwind = NULL;
    size_t size = 0;

    /* The thread's number makes a path that the loader has not seen before. */
    g_snprintf(control->library_path, sizeof control->library_path, "/proc/self/task/%d/fd/%d",
               control->thread, control->files[ATTACH_FILE_LIBRARY]);
    if (g_file_get_contents(libunwind_path, &libunwind, &size, NULL))
        fill_and_close(target, control->files[ATTACH_FILE_LIBUNWIND], libunwind, size);
    attachment->capture =
        fill_file(target, control->files[ATTACH_FILE_CAPTURE], NULL, sizeof(struct capture_table));
    if (attachment->capture < 0 ||
        !fill_and_close(target, control->files[ATTACH_FILE_LIBRARY], library->bytes, library->size))
        return false;
    control->step = ATTACH_FILES_FILLED;
    return true;
}

static bool explain_failure(const struct attachment *attachment, GError **error)
{
    const struct target *target = attachment->target;
    const struct attach_control *control = attachment->control;
    g_autofree char *reason = g_strndup(control ? control->error : "", sizeof control->error);

    if (!is_same_program(target))
        return target_refuse(target, error, "it has ended, or executed another program");
    for (unsigned i = 0; control && control->step == ATTACH_FILES_MADE && i < ATTACH_FILES; i++)
        if (control->files[i] < 0)
            return target_refuse(target, error, "it could not open a file in memory: %s",
                                 g_strerror(-control->files[i]));
    if (!*reason)
        return target_refuse(
            target, error,
            "heapjam's thread in it did not get far enough. It may be stopped, or stuck in "
            "the loader or the allocator. Try again, or start it with 'heapjam run'");
    /* The loader gives no number for this. */
    if (strstr(reason, "static TLS"))
        return target_refuse(target, error,
                             "its libraries have used up the thread-local storage that is kept for "
                             "those opened later. "
                             "Start it with GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096, or "
                             "with 'heapjam run'");
    return target_refuse(target, error, "%s. " USE_RUN, intern_or_empty(reason));
}

static bool load(struct attachment *attachment, const struct library *library,
                 const struct attachment_options *options, GError **error)
{
    struct target *target = attachment->target;
    struct libc_functions libc;
    struct target_code *code = target_code_open(target, &libc, error);
    struct borrowed borrowed;

    if (!code)
        return false;
    bool has_thread = borrow_thread(&borrowed, target, code, libc.signal_return, error);
    long its_fd = has_thread ? start_thread(&borrowed, &libc, library) : 0;
    if (has_thread)
        borrowed_return(&borrowed);
    target_code_free(code);
    if (!has_thread)
        return false;
    if (its_fd < 0 && its_fd != -ETIMEDOUT && is_same_program(target))
        return target_refuse(
            target, error,
            "it could not open a file in memory, run code from it, or start a thread: %s. Raise "
            "the limit or lift the policy that forbids that, or start it with 'heapjam run'",
            g_strerror((int)-its_fd));
    return (make_request(attachment, (int)its_fd, &libc, library, options) &&
            await_step(attachment, ATTACH_FILES_MADE, STEP_LIMIT_US) &&
            fill_files(attachment, library) &&
            await_step(attachment, ATTACH_RECORDING, STEP_LIMIT_US)) ||
           explain_failure(attachment, error);
}

bool attachment_begin(struct attachment *attachment, struct target *target,
                      const struct attachment_options *options, GError **error)
{
    struct library library = {0};

    *attachment = (struct attachment){.target = target, .capture = -1};
    bool is_recording = read_library(&library, error) && load(attachment, &library, options, error);
    g_free(library.bytes);
    return is_recording;
}

bool attachment_is_recording(const struct attachment *attachment)
{
    return attachment->control->step == ATTACH_RECORDING && is_same_program(attachment->target);
}

bool attachment_end(struct attachment *attachment)
{
    pthread_mutex_unlock(&attachment->control->wanted);
    return await_step(attachment, ATTACH_ENDED, END_LIMIT_US) ||
           !is_same_program(attachment->target);
}

/* The control block stays mapped, since the kernel reads a mutex that we still hold as we exit. */
void attachment_close(struct attachment *attachment)
{
    if (attachment->capture >= 0)
        close(attachment->capture);
}
