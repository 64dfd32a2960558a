/* The code that heapjam copies into the host.
 *
 * This runs as a copy, so it may use no data, constant or function outside its section. It has to
 * fit into what is left of a page. */
#include "preload/attach/stub.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* It is executable from the start, as a policy may forbid adding that right. And it grows from one
 * unlocked page, so that mlockall() has no effect on it. */
static ALWAYS_INLINE long map_image(long page_bytes, long bytes)
{
    long page = arch_syscall(SYS_mmap, 0, page_bytes, PROT_READ | PROT_EXEC,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (page < 0)
        return page;
    STUB_SYSCALL(munlock, page, page_bytes, 0, 0);
    return STUB_SYSCALL(mremap, page, page_bytes, bytes, MREMAP_MAYMOVE);
}

static ALWAYS_INLINE bool await_library(struct attach_data *data)
{
    for (; stub_is_awaited(data); stub_pause()) {
        if (data->visit)
            return true;
        if (data->image <= 0)
            data->image = map_image((long)data->page_bytes, (long)data->image_bytes);
        if (data->image < 0)
            break;
    }
    return false;
}

static ALWAYS_INLINE void visit(struct attach_data *data, uint32_t request, unsigned trigger,
                                uintptr_t ip, uintptr_t sp, uintptr_t fp)
{
    /* Those that report a fault stay as they are, as in os_block_signals(). */
    signal_mask mask = ~SIGNALS_OF_FAULTS;
    int32_t pid = (int32_t)STUB_SYSCALL(getpid, 0, 0, 0, 0);

    if (pid != data->pid)
        data->answered = request;
    if (pid != data->pid || pid == data->visitor)
        return;

    STUB_SYSCALL(rt_sigprocmask, SIG_BLOCK, (long)&mask, (long)&mask, sizeof mask);
    if (atomic_exchange(&data->visitor, pid) != pid) {
        if (data->answered != request && await_library(data))
            data->visit(data, trigger, ip, sp, fp);
        data->answered = request;
        data->visitor = 0;
    }
    STUB_SYSCALL(rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

__attribute__((section(ATTACH_STUB_SECTION), flatten)) void attach_stub(struct attach_data *data,
                                                                        unsigned trigger,
                                                                        uintptr_t ip, uintptr_t sp,
                                                                        uintptr_t fp, int argument)
{
    uint32_t request = data->requested;

    if (data->answered != request) {
        data->callers++;
        if (!data->is_closed)
            visit(data, request, trigger, ip, sp, fp);
        data->callers--;
    }
    if (trigger == ATTACH_PRCTL_TRIGGER ? argument == PR_SET_SECCOMP
                                        : trigger == ATTACH_SYSCALL_TRIGGER &&
                                              (argument == SYS_seccomp || argument == SYS_prctl))
        stub_close(data);
}
