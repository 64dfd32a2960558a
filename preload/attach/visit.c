/* What the host's threads do for an attachment. The thread may hold any lock, or be in a signal
 * handler, so nothing here waits for a lock or calls the allocator unless its stack allows that.
 *
 * The loader's lock keeps objects from coming and going, and it also keeps a beginning and an
 * ending apart. If it is taken, the work is left to a later call. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>

#include "collector/common/text.h"
#include "preload/attach/attach.h"
#include "preload/attach/stub.h"
#include "preload/base/settings.h"
#include "preload/base/valgrind.h"
#include "preload/elf/elf.h"
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/probes/probes.h"
#include "preload/record/record.h"
#include "preload/state/state.h"
#include "preload/unwind/unwind.h"

enum {
    /* Hosts choose low descriptors by number. The kernel has room for this one in every table. */
    HIGH_DESCRIPTOR = 56,
    FRAMES_MAX = 512,
    THREAD_START_FRAMES = 2, /* libc's, below a thread's first function or main() */
    LATE_QUERIES_MAX = 20,
};

struct visit {
    struct attach_data *data;
    unsigned trigger;
    struct registers caller;
};

static struct attach_control *control;
static struct attach_data *stub_data;
static atomic_bool has_hooks;
static unsigned late_queries;
static alignas(16) char stack[128 << 10]; /* the visitor's */

static struct {
    pthread_mutex_t *mutex;
    int (*trylock)(pthread_mutex_t *), (*unlock)(pthread_mutex_t *);
} loader_lock;

static bool find_loader_lock(void)
{
    struct object libc;

    if (!host_libc.loader_lock || !objects_find(host_libc.mark, NULL, &libc))
        return false;
    loader_lock.trylock = object_find(&libc, "pthread_mutex_trylock");
    loader_lock.unlock = object_find(&libc, "pthread_mutex_unlock");
    loader_lock.mutex = host_libc.loader_lock();
    return loader_lock.mutex != NULL;
}

/* Not even if this thread has it, as the loader is then half way through something. */
static bool try_lock_loader(void)
{
    return !libc_lock_is_held((uintptr_t)loader_lock.mutex) &&
           loader_lock.trylock(loader_lock.mutex) == 0;
}

static void end(void)
{
    if (tables.mapped)
        search_at_ending();
    has_hooks = false;
    patches_undo();
    tables_end();
    control->reply.ended = control->reply.begun;
}

static void end_if_possible(void)
{
    if (!has_hooks || libc_lock_is_held((uintptr_t)loader_lock.mutex))
        return;
    int saved_errno = errno;
    signal_mask mask = os_block_signals();
    if (try_lock_loader()) {
        if (has_hooks && !tables_are_wanted())
            end();
        loader_lock.unlock(loader_lock.mutex);
    }
    os_restore_signals(mask);
    errno = saved_errno;
}

static long open_table_file(void)
{
    long low = SYSCALL(memfd_create, ATTACH_FILE_NAME, MFD_CLOEXEC);
    long high = low < 0 ? low : SYSCALL(fcntl, low, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);

    if (high < 0)
        return low;
    SYSCALL(close, low);
    return high;
}

/* Returns 0 if there is no such descriptor. */
static ino_t inode_of(long fd)
{
    struct stat file = {0};

    SYSCALL(fstat, fd, &file);
    return file.st_ino;
}

/* Returns a mapping that heapjam has opened too, or -errno. It is heapjam that sizes the file, as a
 * limit on the host's file sizes could kill the host for that. */
static long share_table(const struct attach_data *data, uint32_t number)
{
    long fd = control->request.needs_descriptor ? open_table_file() : -1;
    if (control->request.needs_descriptor && fd < 0)
        return fd;

    ino_t inode = inode_of(fd);
    long table = memory_map_substitute(sizeof(struct capture_table), MAP_SHARED, (int)fd);
    if (table >= 0) {
        control->reply.table = (uintptr_t)table;
        control->reply.table_fd = (int32_t)fd;
        control->reply.offered = number;
        while (control->request.accepted != number && stub_is_awaited(data))
            stub_pause();
        control->reply.offered = 0;
    }
    /* Another thread may have put a file of its own there. */
    if (fd >= 0 && inode_of(fd) == inode)
        SYSCALL(close, fd);
    if (table < 0 || control->request.accepted == number)
        return table;
    SYSCALL(munmap, table, sizeof(struct capture_table));
    return -ETIMEDOUT;
}

/* Returns 0 or -errno. */
static long begin(struct attach_data *data, uint32_t number)
{
    const volatile struct attach_request *request = &control->request;

    hooks_prepare();
    if (has_hooks)
        end();
    long error = tables_prepare();
    if (!error && !thread_data_prepare())
        error = -ENOMEM;
    if (error || (error = tables_take(share_table(data, number))))
        return error;

    settings.depth = request->depth;
    settings.unwind = (int)request->unwind;
    settings.exact = request->exact;
    settings.arguments = request->arguments;
    late_queries = 0;
    has_hooks = true;
    hooks_put_in(data);
    rule_cache_load_libunwind(request->libunwind);
    return tables_begin(request->elapsed_ns) ? 0 : -ENOMEM;
}

static void explain(long error)
{
    struct text text = TEXT_IN(control->reply.error);

    if (error == -EBUSY)
        text_add(&text, "a thread is still inside the hooks of an earlier attachment");
    else if (error == -ENOEXEC)
        text_add(&text, "its dynamic loader is not one that heapjam knows");
    else if (error)
        text_add(&text, "heapjam's tables could not be mapped in it: %s%s", os_error(error),
                 error == -ENOMEM ? ". They need 256 MiB of address space" : "");
}

static void try_to_begin(struct attach_data *data, uint32_t number)
{
    long error = -ENOEXEC;

    if (loader_lock.mutex || find_loader_lock()) {
        if (!try_lock_loader())
            return;
        error = begin(data, number);
        if (error && has_hooks)
            end();
        loader_lock.unlock(loader_lock.mutex);
    }
    if (error == -ETIMEDOUT)
        return;
    explain(error);
    control->reply.has_seen_call = false;
    control->reply.begun = number;
}

/* Further up than its own calls, libc is running a callback, such as a fork handler or a thread's
 * destructor, in which the allocator may be locked or half gone. */
static bool may_call_allocator(const struct visit *visit)
{
    uintptr_t frames[FRAMES_MAX];
    bool is_certain;
    size_t count =
        walk_addresses(session.collector, visit->caller, frames, FRAMES_MAX, &is_certain);
    size_t first = 0, in_libc = 0;

    while (first < count && libc_contains(frames[first]))
        first++;
    for (size_t i = 0; i < count; i++) {
        if (allocator_at(frames[i]))
            return false;
        in_libc += i > first && libc_contains(frames[i]);
    }
    /* The host itself is about to call it, which vouches for the frames that can't be seen. */
    return first < count && in_libc <= THREAD_START_FRAMES &&
           (is_certain || visit->trigger < ATTACH_ALLOCATING_TRIGGERS);
}

static void ask_allocators(void *visit)
{
    bool may_call = query_is_needed() && control->request.may_query && !seccomp_filter_count &&
                    may_call_allocator(visit);
    struct collector *collector = session.collector;

    search_before_thread(NULL, !may_call);
    for (uint32_t i = 0; may_call && i < collector->locks_used; i++)
        record_describe_lock(&collector->table->locks[i]);
    control->reply.needs_query = query_is_needed();
}

static void serve(void *argument)
{
    const struct visit *visit = argument;
    uint32_t number = control->request.number;

    if (control->reply.begun != number)
        try_to_begin(visit->data, number);
    if (control->reply.begun != number || !tables_are_wanted())
        return;
    if (visit->trigger < ATTACH_ALLOCATOR_TRIGGERS || allocator_at(visit->caller.ip))
        control->reply.has_seen_call = true;
    ask_allocators(argument);
}

/* The allocator's locks may all have been busy at the visits so far. One has just come free. */
static void ask_after_wait(struct registers caller)
{
    int32_t nobody = 0;

    if (!control->reply.needs_query || late_queries >= LATE_QUERIES_MAX)
        return;
    int saved_errno = errno;
    signal_mask mask = os_block_signals();
    if (atomic_compare_exchange_strong(&stub_data->visitor, &nobody, stub_data->pid)) {
        late_queries++;
        if (tables_are_wanted())
            own_stack_call(ask_allocators, &(struct visit){stub_data, ATTACH_TRIGGERS, caller},
                           stack, sizeof stack);
        stub_data->visitor = 0;
    }
    os_restore_signals(mask);
    errno = saved_errno;
}

static void close_stub(void)
{
    stub_close(stub_data);
}

void attach_visit(struct attach_data *data, unsigned trigger, uintptr_t ip, uintptr_t sp,
                  uintptr_t fp)
{
    uintptr_t start = data->control->request.writable.start;
    long bytes = (long)(data->control->request.writable.end - start);
    int saved_errno = errno;

    if (!control) {
        if (STUB_SYSCALL(mprotect, (long)start, bytes, PROT_READ | PROT_WRITE, 0) != 0)
            return;
        libc_choose();
        control = data->control;
        stub_data = data;
        record_after_call = ask_after_wait;
        sandbox_before_filter = close_stub;
        thread_data_on_unwanted = end_if_possible;
    }
    own_stack_call(serve, &(struct visit){data, trigger, {arch_plain_address(ip), sp, fp}}, stack,
                   sizeof stack);
    errno = saved_errno;
}
