/* Learns a frame's rule from libunwind's remote interface, which, unlike its local one, takes no
 * loader lock and never touches the real stack.
 *
 * libunwind is given made-up registers, far from every address and from each other. Each load from
 * the made-up stack yields one more such value. After one step, the caller's registers then show
 * what they were computed from. */
#include "preload/unwind/unwind.h"

#include <errno.h>
#include <fcntl.h>
#include <libunwind.h>
#include <limits.h>
#include <stdalign.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "preload/base/invocation.h"
#include "preload/libc/libc.h"

/* Tries each of a list of folders that colons separate. Returns a descriptor or -errno. */
static long open_in(const char *folders, char path[PATH_MAX])
{
    long fd = -ENOENT;

    while (fd < 0 && folders && *folders) {
        size_t length = strcspn(folders, ":");
        struct text text = text_in(path, PATH_MAX);
        text_add_bytes(&text, folders, length);
        text_add(&text, "/" ARCH_LIBUNWIND);
        if (length)
            fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
        folders += length + (folders[length] == ':');
    }
    return fd;
}

static long open_beside_heapjam(char path[PATH_MAX])
{
    const struct link_map *map = libc_object_at((uintptr_t)open_beside_heapjam);
    struct text text = text_in(path, PATH_MAX);
    struct object heapjam;

    if (!map)
        return -ENOENT;
    object_open(&heapjam, map);
    object_real_path(&heapjam, &text);
    size_t folder_length = (size_t)(text_file_name(path) - path);
    text = text_in(path + folder_length, PATH_MAX - folder_length);
    text_add(&text, HEAPJAM_BUNDLED_LIBUNWIND);
    return SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

/* Returns a descriptor or -errno, and the file's name for messages. Safe under the allocator's
 * locks.
 * The one that we were built with comes first: the host may bring another for its own use. */
static long libunwind_file_open(char path[PATH_MAX])
{
    long fd = HEAPJAM_BUNDLE ? open_beside_heapjam(path) : -ENOENT;
    if (fd < 0)
        fd = open_in(HEAPJAM_LIBUNWIND_FOLDER ":" ARCH_LIBRARY_FOLDERS, path);
    return fd >= 0 ? fd : open_in(environment_value(environ, "LD_LIBRARY_PATH"), path);
}

/* What our private copy of libunwind calls in place of the libraries that it was linked with. */

/* libunwind takes about 60 KiB as it starts, and then reuses that. */
static alignas(16) char heap[128 << 10];
static size_t heap_used;

static void *allocate(size_t bytes)
{
    if (bytes > sizeof heap - heap_used)
        return NULL;
    void *block = heap + heap_used;
    heap_used += bytes + -bytes % 16;
    return block;
}

static void *allocate_array(size_t count, size_t size)
{
    size_t bytes;
    return __builtin_mul_overflow(count, size, &bytes) ? NULL : allocate(bytes);
}

static void *map_zeros(void *address, size_t bytes, int protection, int flags)
{
    (void)address, (void)protection;
    void *block = flags & MAP_ANONYMOUS ? allocate(bytes) : NULL;
    return block ? block : MAP_FAILED;
}

static long succeed(void)
{
    return 0;
}

static long fail(void)
{
    return -1;
}

/* Newer versions map memory this way. */
static long system_call(long number, void *address, size_t bytes, int protection, int flags)
{
    return number == SYS_mmap ? (long)map_zeros(address, bytes, protection, flags) : fail();
}

static const struct {
    char name[24];
    void *function;
} replacements[] = {
    {"malloc", allocate},
    {"calloc", allocate_array},
    {"free", succeed},
    {"mmap", map_zeros},
    {"mmap64", map_zeros},
    {"munmap", succeed},
    {"syscall", system_call},
    /* Its callers are one thread at a time, with signals blocked. */
    {"pthread_mutex_lock", succeed},
    {"pthread_mutex_unlock", succeed},
    {"sigprocmask", succeed},
    {"pthread_sigmask", succeed},
    /* It prepares these for its local mode, which we never use. */
    {"pipe", fail},
    {"pipe2", fail},
    {"fcntl", fail},
    {"mincore", succeed},
};

void *libunwind_find_import(const char *name, bool is_weak)
{
    for (size_t i = 0; i < LENGTH(replacements); i++)
        if (strcmp(name, replacements[i].name) == 0)
            return replacements[i].function;
    void *own = libc_symbol(name);
    /* The rest are liblzma's, for naming functions, and more of the local mode. */
    return own || is_weak ? own : (void *)fail;
}

#define SYMBOL(name) ARCH_LIBUNWIND_PREFIX #name

enum {
    ORIGIN_SHIFT = 48,
    ORIGIN_SP = 0x100,
    ORIGIN_FP,
    ORIGIN_LINK,
    ORIGIN_OTHER,
    ORIGIN_LOAD,
    LOADS_MAX = 32,
};

/* A word, as the made-up value that it was computed from plus a constant. */
struct value {
    unsigned origin;
    int64_t offset;
};

struct step {
    const struct object *object;
    struct range unindexed;
    alignas(8) struct unwind_entry only_entry; /* an index for libunwind, where there is none */
    uintptr_t ip;
    uintptr_t entry; /* the unwind entry that may cover it, or 0 */
    bool has_entry;
    unsigned load_count;
    unw_word_t loads[LOADS_MAX]; /* their addresses */
};

static struct {
    unw_addr_space_t space;
    int (*init_remote)(unw_cursor_t *, unw_addr_space_t, void *);
    int (*step)(unw_cursor_t *);
    int (*get_reg)(unw_cursor_t *, unw_regnum_t, unw_word_t *);
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
                        void *);
} unwinder;

static unw_word_t made_up(unsigned origin)
{
    return (unw_word_t)origin << ORIGIN_SHIFT;
}

static struct value value_of(unw_word_t word)
{
    unsigned origin = (unsigned)((word + made_up(1) / 2) >> ORIGIN_SHIFT);
    return (struct value){origin, (int64_t)(word - made_up(origin))};
}

/* Reads the whole section, in the encoding that compilers use. Each item has its length, then 0 if
 * it is a common one, or else goes on with its function's distance and size. */
static struct unwind_index index_by_search(struct step *step, uintptr_t ip)
{
    const int32_t *item = (const void *)step->unindexed.start;

    for (; (uintptr_t)(item + 4) <= step->unindexed.end && item[0] > 0; item += 1 + item[0] / 4) {
        uintptr_t function = (uintptr_t)&item[2] + (uintptr_t)(intptr_t)item[2];
        if (item[1] && ip - function < (uint32_t)item[3]) {
            step->only_entry.function = (int32_t)(function - (uintptr_t)item);
            return (struct unwind_index){(uintptr_t)item, &step->only_entry, 1};
        }
    }
    return object_unwind_index(step->object);
}

static int find_proc_info(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info,
                          int wants_unwind_info, void *context)
{
    struct step *step = context;
    struct unwind_index index = index_by_search(step, ip);
    unw_dyn_info_t table = {
        .start_ip = step->object->extent.start,
        .end_ip = step->object->extent.end,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = index.base,
                  .table_data = (unw_word_t)index.entries,
                  .table_len = index.count * sizeof *index.entries / sizeof(unw_word_t)},
    };
    size_t position = unwind_index_find(index, ip);

    if (position < index.count)
        step->entry = index.base + (uintptr_t)(intptr_t)index.entries[position].description;
    step->has_entry = step->entry && range_has(step->object->extent, ip) &&
                      unwinder.search_table(space, ip, &table, info, wants_unwind_info, step) >= 0;
    /* After -UNW_ENOINFO, libunwind would guess from the code and the frame pointer. */
    return step->has_entry ? 0 : -UNW_EINVAL;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *word, int writes,
                         void *context)
{
    struct step *step = context;

    (void)space;
    if (!writes && address == (uintptr_t)&step->only_entry) {
        memcpy(word, &step->only_entry, sizeof *word);
        return 0;
    }
    if (!writes && address < made_up(1)) {
        bool has_first = object_segment(step->object, PT_LOAD, address);
        bool has_last = object_segment(step->object, PT_LOAD, address + sizeof *word - 1);
        /* An aligned word is within one page. */
        if (address % sizeof *word ? !has_first || !has_last : !has_first && !has_last)
            return -UNW_EINVAL;
        *word = arch_unwind_word(step->entry, address);
        return 0;
    }
    if (writes || step->load_count == LOADS_MAX)
        return -UNW_EINVAL;
    step->loads[step->load_count] = address;
    *word = made_up(ORIGIN_LOAD + step->load_count++);
    return 0;
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *word,
                           int writes, void *context)
{
    const struct step *step = context;

    (void)space;
    if (writes)
        return -UNW_EREADONLYREG;
    *word = number == ARCH_LIBUNWIND_IP     ? step->ip
            : number == ARCH_LIBUNWIND_SP   ? made_up(ORIGIN_SP)
            : number == ARCH_LIBUNWIND_FP   ? made_up(ORIGIN_FP)
            : number == ARCH_LIBUNWIND_LINK ? made_up(ORIGIN_LINK)
                                            : made_up(ORIGIN_OTHER);
    return 0;
}

static void put_unwind_info(unw_addr_space_t space, unw_proc_info_t *info, void *context)
{
    (void)space, (void)info, (void)context;
}

static int no_dynamic_info(unw_addr_space_t space, unw_word_t *address, void *context)
{
    (void)space, (void)context;
    *address = 0;
    return -UNW_ENOINFO;
}

/* On some CPUs it asks for one, without a check for NULL, wherever there is no unwind entry. */
static int no_name(unw_addr_space_t space, unw_word_t ip, char *name, size_t bytes,
                   unw_word_t *offset, void *context)
{
    (void)space, (void)ip, (void)context;
    if (bytes)
        *name = '\0';
    *offset = 0;
    return -UNW_ENOINFO;
}

/* Where a value was loaded from; origin 0 if it wasn't. */
static struct value source_of(const struct step *step, unw_word_t word)
{
    struct value value = value_of(word);
    if (value.offset || value.origin - ORIGIN_LOAD >= step->load_count)
        return (struct value){0};
    return value_of(step->loads[value.origin - ORIGIN_LOAD]);
}

static struct rule make_rule(enum rule_kind kind, int64_t sp_offset, int64_t fp_offset,
                             int64_t ip_offset)
{
    struct rule rule = {(int32_t)sp_offset, (int32_t)fp_offset, (int32_t)ip_offset,
                        .kind = (uint8_t)kind};
    if (rule.sp_offset != sp_offset || rule.fp_offset != fp_offset || rule.ip_offset != ip_offset)
        rule.kind = RULE_UNKNOWN;
    return rule;
}

static struct rule deduce(const struct step *step, struct registers caller)
{
    struct value sp = value_of(caller.sp), sp_at = source_of(step, caller.sp);
    struct value ip_at = source_of(step, caller.ip), fp_at = source_of(step, caller.fp);
    bool is_call = ip_at.origin && ip_at.origin == sp.origin;
    bool knows_fp = fp_at.origin == sp.origin || caller.fp == made_up(ORIGIN_FP);
    int64_t fp_offset = fp_at.origin ? fp_at.offset - sp.offset : 0;

    if (is_call && knows_fp && (sp.origin == ORIGIN_SP || sp.origin == ORIGIN_FP))
        return make_rule(sp.origin == ORIGIN_SP ? RULE_FROM_SP : RULE_FROM_FP, sp.offset, fp_offset,
                         ip_at.offset - sp.offset);
    if (caller.ip == made_up(ORIGIN_LINK) && knows_fp && sp.origin == ORIGIN_SP)
        return make_rule(RULE_LINK, sp.offset, fp_offset, 0);
    if (is_call && sp_at.origin == ORIGIN_FP && fp_at.origin == ORIGIN_FP)
        return make_rule(RULE_REALIGNED, sp_at.offset, fp_at.offset, ip_at.offset - sp.offset);
    if (sp_at.origin == ORIGIN_SP && fp_at.origin == ORIGIN_SP && ip_at.origin == ORIGIN_SP)
        return make_rule(RULE_SIGNAL, sp_at.offset, fp_at.offset, ip_at.offset);
    return (struct rule){.kind = RULE_UNKNOWN};
}

struct rule libunwind_rule(const struct module *module, uintptr_t return_address)
{
    struct step step = {&module->object, module->unindexed, .ip = return_address - 1};
    unw_cursor_t cursor;
    unw_word_t ip, sp, fp;

    int stepped = unwinder.init_remote(&cursor, unwinder.space, &step);
    if (stepped >= 0)
        stepped = unwinder.step(&cursor);
    if (!step.has_entry)
        return (struct rule){.kind = RULE_CHAIN};
    if (stepped == 0)
        return (struct rule){.kind = RULE_OUTERMOST};
    if (stepped < 0 || unwinder.get_reg(&cursor, UNW_REG_IP, &ip) < 0 ||
        unwinder.get_reg(&cursor, ARCH_LIBUNWIND_SP, &sp) < 0 ||
        unwinder.get_reg(&cursor, ARCH_LIBUNWIND_FP, &fp) < 0)
        return (struct rule){.kind = RULE_UNKNOWN};
    return deduce(&step, (struct registers){.ip = ip, .sp = sp, .fp = fp});
}

static bool start(const struct object *library)
{
    static struct {
        unw_accessors_t known;
        void *newer[8]; /* a later libunwind copies more of them, which may be NULL */
    } accessors = {.known = {.find_proc_info = find_proc_info,
                             .put_unwind_info = put_unwind_info,
                             .get_dyn_info_list_addr = no_dynamic_info,
                             .access_mem = access_memory,
                             .access_reg = access_register,
                             .get_proc_name = no_name}};
    unw_addr_space_t (*create)(unw_accessors_t *, int) =
        object_find(library, SYMBOL(create_addr_space));
    int (*set_caching)(unw_addr_space_t, unw_caching_policy_t) =
        object_find(library, SYMBOL(set_caching_policy));

    unwinder.init_remote = object_find(library, SYMBOL(init_remote));
    unwinder.step = object_find(library, SYMBOL(step));
    unwinder.get_reg = object_find(library, SYMBOL(get_reg));
    unwinder.search_table = object_find(library, SYMBOL(dwarf_search_unwind_table));
    if (!create || !set_caching || !unwinder.init_remote || !unwinder.step || !unwinder.get_reg ||
        !unwinder.search_table)
        return false;
    unwinder.space = create(&accessors.known, 0);
    return unwinder.space && set_caching(unwinder.space, UNW_CACHE_NONE) == 0;
}

/* Versions with the same soname differ in the layout of unw_dyn_info_t. */
static bool gives_right_rule(const struct known_frame *frame, enum rule_kind kind)
{
    const struct link_map *map = libc_object_at(frame->return_address);
    struct module heapjam = {0};

    if (!map)
        return false;
    object_open(&heapjam.object, map);
    struct rule rule = libunwind_rule(&heapjam, frame->return_address);
    return rule.kind == kind && rule.sp_offset == frame->sp_offset &&
           rule.fp_offset == frame->fp_offset;
}

__attribute__((format(printf, 1, 2))) static bool give_up(const char *format, ...)
{
    static char remark[512];
    struct text text = TEXT_IN(remark);
    va_list arguments;

    text_add(&text, "Stacks follow frame pointers only and may skip callers, because ");
    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    session_remark(remark);
    return false;
}

bool libunwind_load(uintptr_t image)
{
    char path[PATH_MAX] = ARCH_LIBUNWIND;
    struct object library;
    long error, fd = image ? 0 : libunwind_file_open(path);

    if (fd < 0)
        return give_up(ARCH_LIBUNWIND " could not be loaded: %s. Install libunwind, or add its "
                                      "folder to LD_LIBRARY_PATH.",
                       os_error(fd));
    if (image) {
        error = private_library_adopt(&library, image, libunwind_find_import);
    } else {
        error = private_library_load(&library, (int)fd, libunwind_find_import);
        SYSCALL(close, fd);
    }
    if (error)
        return give_up("%s could not be loaded: %s. Install libunwind again.", path,
                       os_error(error));
    if (!start(&library) || !gives_right_rule(&arch_frame_from_sp, RULE_FROM_SP) ||
        !gives_right_rule(&arch_frame_from_fp, RULE_FROM_FP))
        return give_up("%s gave a wrong answer for a known frame. Install libunwind %u.%u, which "
                       "heapjam was built for, or build heapjam again.",
                       path, (unsigned)UNW_VERSION_MAJOR, (unsigned)UNW_VERSION_MINOR);
    return true;
}
