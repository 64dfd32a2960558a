/* The first code that `heapjam attach` runs in the host. It runs from a plain mapping of this
 * library's file, with nothing relocated, so it may use no data, constant or function outside this
 * file. The thread that heapjam has borrowed only starts another, and so never waits for the
 * loader's lock, whose holder could be waiting for it. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include "preload/attach/link.h"

enum {
    PAUSE_NS = 200000,
    PAUSES_FOR_REQUEST = 10000,
};

/* Until the mutex is locked, nothing shows whether heapjam is still there. */
static ALWAYS_INLINE struct attach_control *await_request(int fd)
{
    long start = SYSCALL(mmap, NULL, sizeof(struct attach_control), PROT_READ | PROT_WRITE,
                         MAP_SHARED, fd, 0);
    struct attach_control *control = (void *)start;

    if (start < 0)
        return NULL;
    SYSCALL(madvise, start, sizeof *control, MADV_DONTFORK);
    for (unsigned i = 0; i < PAUSES_FOR_REQUEST; i++) {
        if (SYSCALL(lseek, fd, 0, SEEK_END) >= (long)sizeof *control &&
            control->step == ATTACH_REQUESTED)
            return control;
        attach_pause(PAUSE_NS);
    }
    SYSCALL(munmap, start, sizeof *control);
    return NULL;
}

/* heapjam sizes and fills them, as a limit on the host's file sizes could kill it for that. */
static ALWAYS_INLINE bool await_files(struct attach_control *control)
{
    control->thread = (int32_t)SYSCALL(gettid);
    for (unsigned i = 0; i < ATTACH_FILES; i++)
        control->files[i] = (int32_t)SYSCALL(memfd_create, control->file_names[i], MFD_CLOEXEC);
    control->step = ATTACH_FILES_MADE;
    while (attach_is_wanted(control) && control->step != ATTACH_FILES_FILLED)
        attach_pause(PAUSE_NS);
    return attach_is_wanted(control);
}

static ALWAYS_INLINE void load_and_serve(struct attach_control *control)
{
    void *library = control->dlopen(control->library_name, RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        library = control->dlopen(control->library_path, RTLD_NOW);
    attach_close(control, ATTACH_FILE_LIBRARY);

    attach_server *serve =
        library ? (attach_server *)control->dlsym(library, control->entry) : NULL;
    if (serve) {
        serve(control, library);
        return;
    }
    const volatile char *error = control->dlerror();
    for (size_t i = 0; error && error[i] && i < sizeof control->error - 1; i++)
        control->error[i] = error[i];
}

__attribute__((flatten)) static void *run_thread(void *argument)
{
    int fd = (int)(intptr_t)argument;
    struct attach_control *control = await_request(fd);

    SYSCALL(close, fd);
    if (!control)
        return NULL;
    if (await_files(control))
        load_and_serve(control);
    for (unsigned i = 0; i < ATTACH_FILES; i++)
        attach_close(control, i);
    control->step = ATTACH_ENDED;
    SYSCALL(munmap, control, sizeof *control);
    return NULL;
}

/* The entry point in the library's ELF header. The new thread inherits a mask of blocked signals.
 */
void attach_start(struct attach_request *request);

__attribute__((flatten)) void attach_start(struct attach_request *request)
{
    int *error_number = request->errno_location();
    int saved_errno = *error_number;
    long fd = SYSCALL(memfd_create, request->control_name, MFD_CLOEXEC);
    pthread_t thread;

    request->result = (int32_t)fd;
    if (fd < 0)
        return;
    int error = request->pthread_create(&thread, NULL, run_thread, (void *)fd);
    if (error) {
        SYSCALL(close, fd);
        request->result = -error;
    } else {
        request->pthread_detach(thread);
    }
    *error_number = saved_errno;
}
