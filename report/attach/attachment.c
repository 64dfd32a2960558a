/* heapjam's side of an attachment. */
#include "report/attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "report/arch/arch.h"

#define FIRST_TRIGGERS_NS (20 * MILLISECOND) /* before the second set is armed too */
#define REARM_NS (200 * MILLISECOND)         /* for new modules, and slots that were bound since */
#define SAMPLE_NS (50 * MILLISECOND)
#define LIBRARY_END_NS (20 * MILLISECOND) /* for a thread to take the hooks out, before we do */
#define VISIT_NS (2000 * MILLISECOND)

enum {
    STARTUP_TRIES = 200,
    STARTUP_PAUSE_US = 10000,
    VISIT_PAUSE_US = 50,
    /* While a visit is to come, and otherwise. */
    ARMED_STEP_MS = 1,
    QUIET_STEP_MS = 20,
    IDLE_PARTS = 100, /* an idle process uses one part in this many of a CPU, or less */
    VISITS_MAX = 100, /* that find the library recording, and can't do what they were wanted for */
};

#define WRITE_DATA(attachment, field)                                                              \
    target_write((attachment)->target,                                                             \
                 (attachment)->triggers.data + offsetof(struct attach_data, field),                \
                 (const void *)&(attachment)->data.field, sizeof(attachment)->data.field)

static uint64_t control_field(const struct attachment *attachment, size_t offset)
{
    return (uintptr_t)attachment->data.control + offset;
}

#define CONTROL(attachment, field) control_field(attachment, offsetof(struct attach_control, field))

/* The state is read in the order opposite to that in which a visit changes it. */
static bool refresh(struct attachment *attachment)
{
    const struct target *target = attachment->target;
    struct attach_reply reply;

    attachment->has_ended |=
        !target_read(target, attachment->triggers.data, &attachment->data, sizeof attachment->data);
    for (unsigned i = 0; i < 2 && attachment->data.visit; i++)
        if (target_read(target, CONTROL(attachment, reply), &reply, sizeof reply))
            attachment->reply = reply;
    return !attachment->has_ended;
}

static bool is_visited(const struct attachment *attachment)
{
    return attachment->data.visitor == attachment->data.pid;
}

static void write_request(const struct attachment *attachment)
{
    if (attachment->data.control)
        target_write(attachment->target, CONTROL(attachment, request), &attachment->request,
                     sizeof attachment->request);
}

static void renew_deadline(struct attachment *attachment)
{
    attachment->data.deadline_ns = realtime_ns() + ATTACH_PATIENCE_NS;
    WRITE_DATA(attachment, deadline_ns);
}

static void arm(struct attachment *attachment, unsigned sets)
{
    if (sets || attachment->armed)
        triggers_arm(&attachment->triggers, sets);
    attachment->armed = sets;
    attachment->armed_ns = monotonic_ns();
}

static void undo_patches(const struct attachment *attachment)
{
    const struct target *target = attachment->target;
    uint64_t count = 0, value;
    struct patch patch;

    if (attachment->data.visit)
        target_read(target, CONTROL(attachment, journal.count), &count, sizeof count);
    for (count = MIN(count, PATCHES_MAX); count--;) {
        value = 0;
        if (!target_read(target, CONTROL(attachment, journal.list) + count * sizeof patch, &patch,
                         sizeof patch))
            return;
        size_t bytes = patch.is_call ? sizeof(uint32_t) : sizeof value;
        if (target_read(target, patch.at, &value, bytes) && value == patch.after)
            target_write(target, patch.at, &patch.before, bytes);
    }
}

static void place_request(struct attachment *attachment)
{
    uint64_t start = (uint64_t)attachment->data.image;
    const struct image *image = &attachment->image;

    attachment->request.writable = (struct range){start + image->writable, start + image->bytes};
    attachment->request.libunwind = image->library.start ? start : 0;
}

static void write_library(struct attachment *attachment)
{
    uint64_t start = (uint64_t)attachment->data.image;

    if (!image_write(&attachment->image, attachment->target, start)) {
        attachment->failure = errno;
        return;
    }
    attachment->data.control = (void *)(start + attachment->image.control);
    attachment->data.visit =
        (__typeof__(*attachment->data.visit) *)(start + attachment->image.entry);
    place_request(attachment);
    write_request(attachment);
    WRITE_DATA(attachment, control);
    WRITE_DATA(attachment, visit);
}

/* The kernel clears the word if we die. It is our only robust futex. */
static void hold_tracer_word(_Atomic uint32_t *word)
{
    static struct robust_list_head head;
    static struct robust_list entry = {&head.list};

    head = (struct robust_list_head){{&entry}, (char *)word - (char *)&entry, NULL};
    syscall(SYS_set_robust_list, &head, sizeof head);
    *word = (uint32_t)gettid();
}

static void close_table(struct attachment *attachment)
{
    if (attachment->table >= 0)
        close(attachment->table);
    attachment->table = -1;
}

static void sample_usage(struct attachment *attachment)
{
    struct process_usage usage;
    const struct target *target = attachment->target;

    /* If the target is still there afterwards, no figure is another program's. */
    if (!process_usage_read(&usage, target->pid, target->member) || !refresh(attachment))
        return;
    usage.threads = MAX(usage.threads, attachment->usage.threads);
    attachment->usage = usage;
    attachment->sampled_ns = monotonic_ns();
}

bool attachment_was_idle(const struct attachment *attachment)
{
    return attachment->usage.cpu_ns - attachment->first_usage.cpu_ns <=
           (attachment->sampled_ns - attachment->start_ns) / IDLE_PARTS;
}

static void start_window(struct attachment *attachment)
{
    sample_usage(attachment);
    attachment->first_usage = attachment->usage;
    attachment->start_ns = attachment->sampled_ns = monotonic_ns();
}

/* The mapping stays, as the kernel reads the word when we exit. */
static void accept_table(struct attachment *attachment)
{
    const struct attach_reply *reply = &attachment->reply;
    size_t bytes = sizeof(struct capture_table);

    close_table(attachment);
    attachment->table = reply->table_fd < 0
                            ? target_open_mapping(attachment->target, reply->table, bytes)
                            : target_open_own_file(attachment->target, reply->table_fd);
    struct capture_table *table = MAP_FAILED;
    if (attachment->table >= 0 && ftruncate(attachment->table, (off_t)bytes) == 0)
        table = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, attachment->table, 0);
    if (table == MAP_FAILED) {
        /* The visit may have given up meanwhile. */
        attachment->failure = errno == ENOENT ? 0 : errno;
        return;
    }
    attachment->process = &table->process;
    hold_tracer_word(&attachment->process->tracer);
    /* The library hooks the slots that lead to the real functions. */
    arm(attachment, 0);
    /* It may have waited meanwhile, in calls that passed no trigger or found the loader locked. */
    if (!attachment_was_idle(attachment)) {
        start_window(attachment);
        attachment->began_late = true;
    }
    attachment->request.elapsed_ns = monotonic_ns() - attachment->start_ns;
    write_request(attachment);
    attachment->request.accepted = attachment->request.number;
    write_request(attachment);
}

bool attachment_has_begun(const struct attachment *attachment)
{
    return attachment->reply.begun == attachment->request.number && !*attachment->reply.error;
}

bool attachment_was_ended_by_library(const struct attachment *attachment)
{
    return attachment->reply.ended == attachment->request.number;
}

static bool was_shut_out(const struct attachment *attachment)
{
    return attachment->data.is_closed && !is_visited(attachment) &&
           !attachment_has_begun(attachment);
}

static bool has_failed(const struct attachment *attachment)
{
    return attachment->failure || was_shut_out(attachment) ||
           (attachment->reply.begun == attachment->request.number && *attachment->reply.error);
}

/* A thread is waiting for us meanwhile, so this doesn't return until its visit is over. */
static void serve_visit(struct attachment *attachment)
{
    uint64_t start_ns = monotonic_ns();
    uint32_t number = attachment->request.number;

    while (is_visited(attachment) && !attachment->failure && monotonic_ns() < start_ns + VISIT_NS) {
        renew_deadline(attachment);
        if (attachment->data.image > 0 && !attachment->data.visit)
            write_library(attachment);
        else if (attachment->reply.offered == number && attachment->request.accepted != number)
            accept_table(attachment);
        else if (attachment->reply.begun == number)
            return;
        g_usleep(VISIT_PAUSE_US);
        if (!refresh(attachment))
            return;
    }
    if (attachment->data.image < 0)
        attachment->failure = (int)-attachment->data.image;
}

/* Asking an allocator about itself takes its locks. Which code is an allocator's is known only once
 * the library is there. */
static bool may_query(const struct attachment *attachment)
{
    const struct capture_table *table =
        attachment_has_begun(attachment)
            ? (const void *)((char *)attachment->process - offsetof(struct capture_table, process))
            : NULL;

    ptr_array_for_each(const struct sleeper, sleeper, attachment->sleepers.found)
        if (!sleeper->end_ns && !sleeper->arena &&
            (!table || sleeper_allocator(sleeper, table, attachment->modules) >= 0))
            return false;
    return true;
}

static unsigned wanted_triggers(const struct attachment *attachment)
{
    const struct attach_reply *reply = &attachment->reply;

    if (!attachment_has_begun(attachment))
        return TRIGGERS_FIRST | (attachment->armed & TRIGGERS_SECOND ||
                                         monotonic_ns() >= attachment->start_ns + FIRST_TRIGGERS_NS
                                     ? TRIGGERS_SECOND
                                     : 0);
    if (attachment->data.is_closed)
        return 0;
    if (reply->needs_query && attachment->visits < VISITS_MAX && may_query(attachment))
        return TRIGGERS_WRAPPED | TRIGGERS_OUTSIDE;
    return reply->has_seen_call ? 0 : TRIGGERS_WRAPPED;
}

static void request_visit(struct attachment *attachment)
{
    attachment->request.may_query = may_query(attachment);
    if (!attachment_has_begun(attachment)) {
        attachment->request.accepted = 0;
        if (!attachment->despite_seccomp && target_has_filter(attachment->target)) {
            attachment->data.is_closed = true;
            WRITE_DATA(attachment, is_closed);
        }
    }
    write_request(attachment);
    attachment->data.requested++;
    WRITE_DATA(attachment, requested);
}

/* Modules that have come since the start are armed at the next round, if they are still there. */
static void keep_armed(struct attachment *attachment)
{
    unsigned sets = wanted_triggers(attachment);
    /* A process that has not run for two rounds has nothing new. */
    bool is_due = sets & TRIGGERS_SECOND && monotonic_ns() >= attachment->armed_ns + REARM_NS &&
                  (attachment->usage.cpu_ns != attachment->rearmed_cpu_ns[1]);

    if (sets != attachment->armed || is_due)
        arm(attachment, sets);
    if (is_due) {
        attachment->rearmed_cpu_ns[1] = attachment->rearmed_cpu_ns[0];
        attachment->rearmed_cpu_ns[0] = attachment->usage.cpu_ns;
        g_autoptr(GArray) modules = host_modules_read(attachment->target);
        triggers_add_modules(&attachment->triggers, modules);
    }
}

int attachment_step(struct attachment *attachment)
{
    if (!refresh(attachment))
        return -1;
    if (!attachment_has_begun(attachment))
        serve_visit(attachment);
    if (attachment->has_ended || has_failed(attachment))
        return -1;

    bool is_answered = attachment->data.answered == attachment->data.requested;
    renew_deadline(attachment);
    if (!is_visited(attachment)) {
        attachment->visits += is_answered && attachment->armed;
        if (is_answered && wanted_triggers(attachment))
            request_visit(attachment);
        keep_armed(attachment);
    }
    /* What a process uses after the last sample is lost when it ends. */
    if (monotonic_ns() >= attachment->sampled_ns + SAMPLE_NS ||
        process_cpu_ns(attachment->target->pid) >= attachment->usage.cpu_ns + SAMPLE_NS / 10)
        sample_usage(attachment);
    sleepers_step(&attachment->sleepers);
    return !attachment_has_begun(attachment) || is_visited(attachment) ||
                   attachment->armed & TRIGGERS_OUTSIDE
               ? ARMED_STEP_MS
               : QUIET_STEP_MS;
}

/* libc sets this once the loader has relocated every module. */
static bool has_started(struct attachment *attachment)
{
    uint64_t name = 0;

    g_clear_pointer(&attachment->modules, g_array_unref);
    attachment->modules = host_modules_read(attachment->target);
    target_read(attachment->target,
                host_modules_find(attachment->modules, "program_invocation_name").address, &name,
                sizeof name);
    const struct mapping *mapping = target_mapping_at(attachment->target, name);
    return mapping && !mapping_is_libc(mapping);
}

static bool check_modules(struct attachment *attachment, GError **error)
{
    const struct target *target = attachment->target;
    unsigned tries = 0;

    for (; !has_started(attachment) && tries < STARTUP_TRIES && target->mappings->len; tries++)
        g_usleep(STARTUP_PAUSE_US);
    if (!attachment->modules->len)
        return target_refuse(target, error, "it is not a 64-bit %s program. Trace a build that is",
                             arch_name);
    if (tries == STARTUP_TRIES || !target->mappings->len)
        return target_refuse(target, error, "its loader has yet to start it. Try again");
    const struct host_module *owner =
        host_modules_find(attachment->modules, "_thread_db_pthread_tid").module;
    if (!owner || !owner->is_libc)
        return target_refuse(target, error, "attaching needs glibc 2.34 or later. " USE_RUN);
    return true;
}

/* A thread that is waiting for heapjam gives up at once. */
static void dismiss_visitor(struct attachment *attachment)
{
    attachment->data.deadline_ns = 0;
    WRITE_DATA(attachment, deadline_ns);
    for (uint64_t limit_ns = monotonic_ns() + VISIT_NS;
         refresh(attachment) && is_visited(attachment) && monotonic_ns() < limit_ns;)
        g_usleep(VISIT_PAUSE_US);
}

/* What an earlier heapjam left, if it was killed, and what a child has inherited. */
static void take_over(struct attachment *attachment, const struct attachment_options *options)
{
    struct attach_data *data = &attachment->data;
    g_autofree char *status = proc_read(attachment->target->pid, "status");
    struct attach_request earlier = {0};

    data->pid = (int32_t)host_process_own_pid(attachment->target->pid, status);
    WRITE_DATA(attachment, pid);
    dismiss_visitor(attachment);
    attachment->armed = TRIGGERS_FIRST;
    arm(attachment, 0);
    undo_patches(attachment);
    /* A child that was forked during a visit has half of that visit's work. */
    if (data->image < 0 || (data->visitor && !is_visited(attachment))) {
        data->image = 0;
        data->visitor = 0;
        data->control = NULL;
        data->visit = NULL;
        attachment->reply = (struct attach_reply){0};
        WRITE_DATA(attachment, visit);
        WRITE_DATA(attachment, control);
        WRITE_DATA(attachment, image);
        WRITE_DATA(attachment, visitor);
    }
    if (data->visit)
        target_read(attachment->target, CONTROL(attachment, request), &earlier, sizeof earlier);
    attachment->request = (struct attach_request){
        .number = earlier.number + 1,
        .depth = options->depth,
        .unwind = options->unwind,
        .exact = options->exact,
        .arguments = options->arguments,
        .needs_descriptor = !target_may_open_mappings(attachment->target),
    };
    place_request(attachment);
    data->page_bytes = (uint64_t)getpagesize();
    data->image_bytes = attachment->image.bytes;
    data->is_closed = false;
    WRITE_DATA(attachment, is_closed);
    WRITE_DATA(attachment, page_bytes);
    WRITE_DATA(attachment, image_bytes);
}

bool attachment_begin(struct attachment *attachment, struct target *target,
                      const struct attachment_options *options, GError **error)
{
    *attachment = (struct attachment){.target = target,
                                      .table = -1,
                                      .despite_seccomp = options->despite_seccomp,
                                      .is_in_tree = options->is_in_tree};
    if (!check_modules(attachment, error) ||
        !image_open(&attachment->image, attachment->modules, error) ||
        !triggers_place(&attachment->triggers, target, attachment->modules, &attachment->image,
                        error))
        return false;
    attachment->malloc_module = host_modules_find(attachment->modules, "malloc").module;
    triggers_add_modules(&attachment->triggers, attachment->modules);
    sleepers_begin(&attachment->sleepers, target);
    take_over(attachment, options);
    /* From here on the stub sees a filter coming, and request_visit() any that is there. */
    arm(attachment, TRIGGERS_FIRST);
    start_window(attachment);
    renew_deadline(attachment);
    request_visit(attachment);

    uint64_t limit_ns = monotonic_ns() + VISIT_NS;
    int pause_ms;
    while ((pause_ms = attachment_step(attachment)) >= 0 && !attachment_has_begun(attachment) &&
           !(attachment->armed & TRIGGERS_SECOND) && monotonic_ns() < limit_ns)
        g_usleep(VISIT_PAUSE_US);
    if (pause_ms >= 0 || attachment_has_begun(attachment))
        return true;
    return attachment_end(attachment, error) &&
           target_refuse(target, error, "it has ended, or executed another program");
}

static bool explain_failure(const struct attachment *attachment, GError **error)
{
    g_autofree char *reason = g_strndup(attachment->reply.error, sizeof attachment->reply.error);

    if (was_shut_out(attachment))
        return target_refuse(
            attachment->target, error,
            "it installed a seccomp filter before heapjam's hooks were in. " USE_RUN);
    if (attachment->failure)
        return target_refuse(attachment->target, error,
                             "heapjam's code and table could not be mapped in it: %s. Raise the "
                             "limit or lift the policy that forbids that, or start it with "
                             "'heapjam run'",
                             g_strerror(attachment->failure));
    return target_refuse(attachment->target, error, "%s. " USE_RUN, intern_or_empty(reason));
}

bool attachment_end(struct attachment *attachment, GError **error)
{
    dismiss_visitor(attachment);
    arm(attachment, 0);
    attachment->data.requested = attachment->data.answered;
    WRITE_DATA(attachment, requested);
    sample_usage(attachment);
    if (!attachment->has_ended)
        sleepers_finish(&attachment->sleepers);
    attachment->end_ns = monotonic_ns();

    if (attachment->process)
        attachment->process->tracer = 0;
    bool had_ended = attachment->has_ended;
    while (attachment_has_begun(attachment) && !attachment_was_ended_by_library(attachment) &&
           monotonic_ns() < attachment->end_ns + LIBRARY_END_NS && refresh(attachment))
        g_usleep(VISIT_PAUSE_US);
    undo_patches(attachment);
    attachment->has_ended = had_ended;
    return !has_failed(attachment) || explain_failure(attachment, error);
}

void attachment_close(struct attachment *attachment)
{
    /* An idle target lets go of the table only when it is next attached to. */
    if (attachment->table >= 0)
        fallocate(attachment->table, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                  sizeof(struct capture_table));
    close_table(attachment);
    sleepers_clear(&attachment->sleepers);
    triggers_clear(&attachment->triggers);
    image_close(&attachment->image);
    g_clear_pointer(&attachment->modules, g_array_unref);
}
