/* The stub in a target, and the import slots that lead to it. */
#include "report/attach/attach.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ROOM_ALIGNMENT UINT64_C(16)

enum {
    PLATFORM_BYTES = 16,
    STACK_GAP_MAX_BYTES = 64 << 10,
    /* A module that takes the addresses of so many functions makes its calls that way. */
    GOT_CALLS_MIN = 32,
    FIRST_OUTSIDE = ATTACH_TRIGGERS - 7,
    FIRST_INNER = FIRST_OUTSIDE - 5,
};

/* clang-format off */
static const char *const names[] = {
    "malloc", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign", "mallocx",
    "_Znwm", "_Znam", "mallctl",
    [ATTACH_ALLOCATING_TRIGGERS] = "free", "_ZdlPv", "_ZdlPvm", "dallocx", "sdallocx",
    "malloc_trim", "malloc_stats", "mallinfo2",
    [ATTACH_ALLOCATOR_TRIGGERS] = "dlclose",
    [ATTACH_PRCTL_TRIGGER] = "prctl", [ATTACH_SYSCALL_TRIGGER] = "syscall",
    [FIRST_INNER] = "pthread_mutex_trylock", "pthread_mutex_lock", "mmap", "munmap", "madvise",
    [FIRST_OUTSIDE] = "read", "write", "poll", "epoll_wait", "nanosleep", "usleep", "fflush",
};
/* clang-format on */

G_STATIC_ASSERT(G_N_ELEMENTS(names) == ATTACH_TRIGGERS);

struct slot {
    uint64_t address;
    unsigned trigger, sets;
    const char *lazy_path; /* of the module that it points into until it is bound, or NULL */
};

/* The part of a segment's last page that lies beyond it. The loader uses its own for a heap. */
static struct range unused_end(const struct host_module *module, const Elf64_Phdr *segment,
                               const Elf64_Phdr *next, bool is_for_code)
{
    uint64_t page_bytes = (uint64_t)getpagesize();
    uint64_t start = segment->p_vaddr + segment->p_memsz, end = roundup(start, page_bytes);
    bool fits = is_for_code ? segment->p_flags == (PF_R | PF_X)
                            : segment->p_flags & PF_W && segment->p_memsz > segment->p_filesz &&
                                  !next && !module->is_loader;

    if (!fits || (next && next->p_vaddr - next->p_vaddr % page_bytes < end) || *module->path != '/')
        return (struct range){0};
    return (struct range){module->bias + roundup(start, ROOM_ALIGNMENT), module->bias + end};
}

/* Returns the address of this build's stub or data, if `is_there` is set, or of room for it;
 * or 0. */
static uint64_t find_place_in(const struct target *target, struct range room, size_t bytes,
                              uint32_t checksum, bool is_for_code, bool *is_there)
{
    g_autofree char *content = g_malloc(bytes);
    const struct attach_mark *mark = (const void *)content;

    for (; room.start + bytes <= room.end && target_read(target, room.start, content, bytes);
         room.start += roundup(mark->bytes, ROOM_ALIGNMENT)) {
        *is_there = mark->magic == ATTACH_STUB_MAGIC && mark->checksum == checksum;
        /* After code, the page has whatever comes next in the file. */
        if (*is_there ||
            (mark->magic != ATTACH_STUB_MAGIC && (is_for_code || bytes_are_zero(content, bytes))))
            return room.start;
        if (mark->magic != ATTACH_STUB_MAGIC || !mark->bytes)
            break;
    }
    return 0; // NOLINT(clang-analyzer-unix.Malloc): it misses g_autofree
}

/* The program is tried last, as it may check its own code against its file. */
static uint64_t find_place(const GArray *modules, size_t bytes, uint32_t checksum, bool is_for_code,
                           bool *is_there)
{
    for (guint i = modules->len; i--;) {
        const struct host_module *module = &g_array_index(modules, struct host_module, i);
        g_autoptr(GArray) segments = module->is_permanent ? host_module_segments(module) : NULL;
        for (guint k = 0; segments && k < segments->len; k++) {
            const Elf64_Phdr *segment = &g_array_index(segments, Elf64_Phdr, k);
            struct range room = unused_end(module, segment,
                                           k + 1 < segments->len ? segment + 1 : NULL, is_for_code);
            uint64_t place =
                find_place_in(module->target, room, bytes, checksum, is_for_code, is_there);
            if (place)
                return place;
        }
    }
    return 0;
}

/* The kernel leaves a gap of random size on the first stack, between the name of the platform and
 * the arguments. */
static struct range stack_gap(const struct target *target)
{
    size_t bytes = 0;
    g_autofree char *content = proc_read_bytes(target->member, "auxv", &bytes);
    g_autofree char *stat = proc_read(target->member, "stat");
    uint64_t start = 0, end = proc_number(stat_fields(stat), STAT_ARGUMENTS_START);

    for (size_t i = 0; i < bytes / sizeof(Elf64_auxv_t); i++)
        if (((const Elf64_auxv_t *)content)[i].a_type == AT_PLATFORM)
            start = ((const Elf64_auxv_t *)content)[i].a_un.a_val + PLATFORM_BYTES;
    start = roundup(start, ROOM_ALIGNMENT);
    /* A process may tell the kernel that its arguments are elsewhere. */
    return (struct range){start, end - start <= STACK_GAP_MAX_BYTES ? end : 0};
}

static void find_targets(struct triggers *triggers, const GArray *modules)
{
    for (unsigned i = 0; i < ATTACH_TRIGGERS; i++) {
        struct host_symbol symbol = host_modules_find(modules, names[i]);
        if (!symbol.module || symbol.type != STT_FUNC)
            continue;
        triggers->originals[i] = symbol.address;
        triggers->may_bind[i] = symbol.module->is_libc || !symbol.has_version;
    }
}

bool triggers_place(struct triggers *triggers, struct target *target, const GArray *modules,
                    const struct image *image, GError **error)
{
    size_t bytes = g_bytes_get_size(image->stub);
    g_autofree struct attach_mark *stub = g_memdup2(g_bytes_get_data(image->stub, NULL), bytes);
    struct attach_data data = {
        .mark = {ATTACH_STUB_MAGIC, sizeof data, .checksum = image->checksum}};
    bool has_stub = false, has_data = false;

    *triggers = (struct triggers){
        .target = target,
        .stub = find_place(modules, bytes, image->checksum, true, &has_stub),
        .data = find_place(modules, sizeof data, image->checksum, false, &has_data),
        .stride = stub->stride,
        .slots = array_new(struct slot),
        .known_modules = g_hash_table_new(NULL, NULL),
    };
    if (!triggers->data)
        triggers->data = find_place_in(target, stack_gap(target), sizeof data, image->checksum,
                                       false, &has_data);
    if (!triggers->stub || !triggers->data)
        return target_refuse(target, error,
                             "no module of it leaves enough of a page unused for the %zu bytes of "
                             "heapjam's stub. " USE_RUN,
                             triggers->stub ? sizeof data : bytes);
    find_targets(triggers, modules);
    memcpy(data.targets, triggers->originals, sizeof data.targets);
    *stub = (struct attach_mark){ATTACH_STUB_MAGIC, (uint32_t)bytes, image->checksum, stub->stride,
                                 triggers->data};
    if ((has_stub || target_write(target, triggers->stub, stub, bytes)) &&
        (has_data || target_write(target, triggers->data, &data, sizeof data)))
        return true;
    return target_refuse(target, error,
                         "its code can't be written to: %s. The kernel may allow that only to a "
                         "debugger (proc_mem.force_override), which would interrupt its system "
                         "calls. " USE_RUN,
                         g_strerror(errno));
}

void triggers_clear(struct triggers *triggers)
{
    g_clear_pointer(&triggers->slots, g_array_unref);
    g_clear_pointer(&triggers->known_modules, g_hash_table_unref);
}

static bool has_no_plt(const GArray *imports)
{
    unsigned in_plt = 0, in_got = 0;

    array_for_each(const struct host_import, import, imports) {
        in_plt += import->is_in_plt;
        in_got += !import->is_in_plt && import->is_function && !import->is_defined;
    }
    return in_got > 2 * in_plt || in_got >= GOT_CALLS_MIN;
}

/* A slot of the GOT may be read for an address to compare, and it is free() that programs do that
 * with. So those are used only where there is no other way, and only for calls that allocate;
 * but a seccomp filter must be seen in any case. */
static unsigned sets_of(const struct host_module *module, const struct host_import *import,
                        unsigned trigger, bool uses_got)
{
    unsigned early = module->is_permanent ? TRIGGERS_FIRST : TRIGGERS_SECOND;

    if (trigger == ATTACH_PRCTL_TRIGGER || trigger == ATTACH_SYSCALL_TRIGGER)
        return TRIGGERS_FIRST;
    if (!import->is_in_plt)
        return uses_got && trigger < ATTACH_ALLOCATING_TRIGGERS ? TRIGGERS_SECOND : 0;
    if (trigger < ATTACH_ALLOCATOR_TRIGGERS)
        return early | (module->is_permanent ? TRIGGERS_WRAPPED : 0);
    if (trigger < FIRST_OUTSIDE)
        return trigger < FIRST_INNER ? early : TRIGGERS_SECOND;
    return module->is_permanent ? TRIGGERS_OUTSIDE : 0;
}

static void add_module(struct triggers *triggers, const struct host_module *module)
{
    g_autoptr(GArray) imports = host_module_imports(module);
    bool uses_got = module->is_libc || has_no_plt(imports);

    array_for_each(const struct host_import, import, imports) {
        unsigned trigger = 0;
        while (trigger < ATTACH_TRIGGERS && strcmp(import->name, names[trigger]) != 0)
            trigger++;
        if (trigger == ATTACH_TRIGGERS || !triggers->originals[trigger])
            continue;
        /* A module that was opened later may be bound in a scope of its own. */
        bool may_be_lazy = import->is_in_plt && !import->is_defined && module->is_permanent &&
                           triggers->may_bind[trigger];
        struct slot slot = {import->slot, trigger, sets_of(module, import, trigger, uses_got),
                            may_be_lazy ? module->path : NULL};
        /* Calls of dlclose() are held up first, so that no module goes while it is written to. */
        if (slot.sets && g_str_equal(import->name, "dlclose"))
            g_array_prepend_val(triggers->slots, slot);
        else if (slot.sets)
            g_array_append_val(triggers->slots, slot);
    }
}

void triggers_add_modules(struct triggers *triggers, const GArray *modules)
{
    array_for_each(const struct host_module, module, modules)
        if (g_hash_table_add(triggers->known_modules, (void *)module->dynamic))
            add_module(triggers, module);
}

static bool is_unbound(const struct triggers *triggers, const struct slot *slot, uintptr_t value)
{
    const struct mapping *mapping = target_mapping_at(triggers->target, value);
    return slot->lazy_path && mapping && mapping->path == slot->lazy_path;
}

/* The kernel stores an aligned word in one piece. */
void triggers_arm(const struct triggers *triggers, unsigned sets)
{
    const struct target *target = triggers->target;
    struct attach_data data;

    if (!target_read(target, triggers->data, &data, sizeof data))
        return;
    for (guint i = 0; i < triggers->slots->len; i++) {
        /* The slots of dlclose() are the last to be taken out. */
        const struct slot *slot =
            &g_array_index(triggers->slots, struct slot, sets ? i : triggers->slots->len - 1 - i);
        uintptr_t entry = triggers->stub + sizeof data.mark + slot->trigger * triggers->stride;
        uintptr_t function = data.targets[slot->trigger], value = 0;

        target_read(target, slot->address, &value, sizeof value);
        if (!(slot->sets & sets) && value == entry)
            target_write(target, slot->address, &function, sizeof function);
        else if (slot->sets & sets &&
                 (value == function || (function == triggers->originals[slot->trigger] &&
                                        value != entry && is_unbound(triggers, slot, value))))
            target_write(target, slot->address, &entry, sizeof entry);
    }
}
