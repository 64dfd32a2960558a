/* Threads that sleep on a lock without having passed a hook, as /proc shows them. */
#include "report/attach/attach.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>

#include "collector/common/glibc_malloc.h"
#include "report/arch/arch.h"

#define ROUND_NS (100 * MILLISECOND)

enum {
    THREADS_PER_STEP = 64,
    FIRST_PAUSE_US = 3000,
    LIBC_STACK_WORDS = 16, /* that its functions for a mutex take */
    LOCK_CONTENDED = 2,
    /* The words of /proc/PID/task/TID/syscall. */
    WORD_NUMBER = 0,
    WORD_FUTEX,
    WORD_OPERATION,
    WORD_VALUE,
    WORD_TIMEOUT,
    WORD_SP = 7,
    WORD_IP,
    WORDS,
};

struct sighting {
    uint64_t lock, sleeps, at_ns;
    struct sleeper *sleeper; /* from the second on */
};

static uint64_t word_at(const struct target *target, uint64_t address)
{
    uint64_t word = 0;
    target_read(target, address, &word, sizeof word);
    return word;
}

static bool is_in_libc(const struct target *target, uint64_t address)
{
    const struct mapping *mapping = target_mapping_at(target, address);
    return mapping && mapping_is_libc(mapping);
}

static bool is_secondary_arena(const struct target *target, uint64_t lock)
{
    return arena_may_be_secondary(lock) && word_at(target, arena_heap(lock)) == lock;
}

/* The arenas form a ring, in which the main one is in libc. Returns the steps from this one on to
 * that, plus one; or 0 if this is no arena. */
static unsigned arena_at(const struct target *target, uint64_t lock)
{
    for (uint64_t offset = ARENA_NEXT_OFFSET_MIN; offset <= ARENA_NEXT_OFFSET_MAX; offset += 8) {
        unsigned number = 0;
        uint64_t arena = lock;
        for (unsigned hops = 1; hops <= ARENA_HOPS_MAX; hops++) {
            if (!is_secondary_arena(target, arena) && (number || !is_in_libc(target, arena)))
                break;
            number = !number && is_in_libc(target, arena) ? hops : number;
            arena = word_at(target, arena + offset);
            if (arena == lock && number)
                return number;
        }
    }
    return 0;
}

static struct sleeper *describe(const struct target *target, const uint64_t words[WORDS],
                                uint64_t start_ns)
{
    struct sleeper sleeper = {words[WORD_FUTEX], start_ns, .caller_path = "",
                              .arena = arena_at(target, words[WORD_FUTEX])};

    for (unsigned i = 0; i < LIBC_STACK_WORDS && !sleeper.caller; i++) {
        uint64_t address = arch_plain_address(word_at(target, words[WORD_SP] + i * sizeof address));
        const struct mapping *mapping = target_mapping_at(target, address);
        if (mapping && mapping->is_executable && !mapping_is_libc(mapping)) {
            sleeper.caller = address;
            sleeper.caller_path = mapping->path;
        }
    }
    return g_memdup2(&sleeper, sizeof sleeper);
}

/* A sleep in one of the hooks is outside libc, or has a timeout. */
static bool is_on_lock(const struct target *target, pid_t thread, uint64_t words[WORDS])
{
    g_autofree char *line = target_thread_file(target, thread, "syscall");

    for (unsigned i = 0; i < WORDS; i++)
        words[i] = g_ascii_strtoull(proc_field(line, i), NULL, 0);
    return words[WORD_NUMBER] == SYS_futex &&
           (uint32_t)words[WORD_OPERATION] == FUTEX_WAIT_PRIVATE &&
           (uint32_t)words[WORD_VALUE] == LOCK_CONTENDED && !words[WORD_TIMEOUT] &&
           is_in_libc(target, words[WORD_IP]);
}

static void look_at(struct sleepers *sleepers, pid_t thread, uint64_t now_ns)
{
    struct sighting *earlier = g_hash_table_lookup(sleepers->asleep, GINT_TO_POINTER(thread));
    struct sighting now = {.at_ns = now_ns};
    uint64_t words[WORDS];

    if (is_on_lock(sleepers->target, thread, words)) {
        g_autofree char *status = target_thread_file(sleepers->target, thread, "status");
        now.lock = words[WORD_FUTEX];
        now.sleeps = status_number(status, "voluntary_ctxt_switches");
    }
    if (earlier && earlier->lock == now.lock && earlier->sleeps == now.sleeps) {
        if (!earlier->sleeper) {
            earlier->sleeper = describe(sleepers->target, words, earlier->at_ns);
            g_ptr_array_add(sleepers->found, earlier->sleeper);
        }
        earlier->at_ns = now_ns;
        return;
    }
    /* It woke at some time between the two looks. */
    if (earlier && earlier->sleeper)
        earlier->sleeper->end_ns = earlier->at_ns ? (earlier->at_ns + now_ns) / 2 : now_ns;
    if (now.lock)
        g_hash_table_insert(sleepers->asleep, GINT_TO_POINTER(thread), g_memdup2(&now, sizeof now));
    else
        g_hash_table_remove(sleepers->asleep, GINT_TO_POINTER(thread));
}

/* With the sleepers, which may have ended. */
static void begin_round(struct sleepers *sleepers)
{
    GHashTableIter each;

    g_clear_pointer(&sleepers->to_look_at, g_array_unref);
    sleepers->to_look_at = target_threads(sleepers->target);
    sleepers->round_ns = monotonic_ns();
    g_hash_table_iter_init(&each, sleepers->asleep);
    for (void *key, *sighting; g_hash_table_iter_next(&each, &key, &sighting);)
        if (((struct sighting *)sighting)->sleeper)
            g_array_append_val(sleepers->to_look_at, (pid_t){GPOINTER_TO_INT(key)});
}

static void look_at_next(struct sleepers *sleepers, guint most, uint64_t now_ns)
{
    GArray *threads = sleepers->to_look_at;

    for (; most && threads->len; most--, g_array_set_size(threads, threads->len - 1))
        look_at(sleepers, g_array_index(threads, pid_t, threads->len - 1), now_ns);
}

void sleepers_begin(struct sleepers *sleepers, const struct target *target)
{
    *sleepers = (struct sleepers){target, g_ptr_array_new_with_free_func(g_free),
                                  .asleep = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    begin_round(sleepers);
    look_at_next(sleepers, G_MAXUINT, 0);
    if (!g_hash_table_size(sleepers->asleep))
        return;
    g_usleep(FIRST_PAUSE_US);
    sleepers_finish(sleepers);
}

void sleepers_clear(struct sleepers *sleepers)
{
    g_clear_pointer(&sleepers->found, g_ptr_array_unref);
    g_clear_pointer(&sleepers->asleep, g_hash_table_unref);
    g_clear_pointer(&sleepers->to_look_at, g_array_unref);
}

void sleepers_step(struct sleepers *sleepers)
{
    if (!sleepers->to_look_at->len && monotonic_ns() >= sleepers->round_ns + ROUND_NS)
        begin_round(sleepers);
    look_at_next(sleepers, THREADS_PER_STEP, monotonic_ns());
}

void sleepers_finish(struct sleepers *sleepers)
{
    begin_round(sleepers);
    look_at_next(sleepers, G_MAXUINT, monotonic_ns());
}

int sleeper_allocator(const struct sleeper *sleeper, const struct capture_table *table,
                      const GArray *modules)
{
    uint64_t offset = UINT64_MAX;

    for (guint i = 0; sleeper->caller && i < modules->len; i++)
        if (g_array_index(modules, struct host_module, i).path == sleeper->caller_path)
            offset = sleeper->caller - g_array_index(modules, struct host_module, i).bias;
    for (int i = 0; i < CAPTURE_ALLOCATORS; i++) {
        const struct capture_allocator *each = &table->allocators[i];
        g_autofree char *path = g_strndup(each->module, sizeof each->module);
        /* The library has the path that the module was loaded by, which may be a link's. */
        g_autofree char *stem = g_strndup(path_basename(path), strcspn(path_basename(path), "."));
        if (sleeper->arena ? strncmp(each->name, "glibc", sizeof each->name) == 0
                           : range_has((struct range){each->code_start, each->code_end}, offset) &&
                                 g_str_has_prefix(path_basename(sleeper->caller_path), stem))
            return i;
    }
    return -1;
}
