#include "report/attach/code.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "report/arch/arch.h"
#include "report/attach/stack.h"
#include "report/attach/string_functions.h"
#include "report/model/intern.h"

enum {
    FRAMES_MAX = 512,
    HEADER_BYTES = 1024,     /* of a file, which hold its build id */
    THREAD_START_FRAMES = 2, /* libc's, below a thread's first function or main() */
};

/* In a string of frames, innermost first. */
enum module_kind {
    IN_UNREAD = '?',
    IN_LIBC = 'c',
    IN_OTHER = 'o',
    IN_PROGRAM_WITH_MALLOC = 'p',
    IN_LOADER_OR_ALLOCATOR = 'x',
};

struct target_code {
    const struct target *target;
    Dwfl *modules;
    Dwfl_Module *libc;
    GHashTable *kinds; /* of the modules that have been met */
    struct string_functions strings;
    struct stack_walker walker;
};

/* The file may have been replaced, and its path is that of the target's mount namespace. */
static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base,
                    char **file_name, Elf **elf)
{
    const struct target *target = ((struct target_code *)*context)->target;
    g_autofree char *path = g_strdup_printf("/proc/%d/root%s", target->member, name);
    char stored[HEADER_BYTES], loaded[HEADER_BYTES];
    int fd = *name == '/' && g_file_test(path, G_FILE_TEST_IS_REGULAR)
                 ? open(path, O_RDONLY | O_CLOEXEC)
                 : -1;

    if (fd >= 0 && pread(fd, stored, sizeof stored, 0) == sizeof stored &&
        target_read(target, base, loaded, sizeof loaded) &&
        memcmp(stored, loaded, sizeof stored) == 0)
        return fd;
    if (fd >= 0)
        close(fd);
    /* For such a name, libdw reads the module from the target's memory. */
    return dwfl_linux_proc_find_elf(module, context,
                                    *name == '/' ? "/nonexistent/module (deleted)" : name, base,
                                    file_name, elf);
}

static int find_no_debug_file(G_GNUC_UNUSED Dwfl_Module *module, G_GNUC_UNUSED void **context,
                              G_GNUC_UNUSED const char *name, G_GNUC_UNUSED Dwarf_Addr base,
                              G_GNUC_UNUSED const char *file, G_GNUC_UNUSED const char *link,
                              G_GNUC_UNUSED GElf_Word checksum, G_GNUC_UNUSED char **found)
{
    return -1;
}

static int give_context(G_GNUC_UNUSED Dwfl_Module *module, void **context,
                        G_GNUC_UNUSED const char *name, G_GNUC_UNUSED Dwarf_Addr base, void *code)
{
    *context = code;
    return DWARF_CB_OK;
}

/* Returns 0 unless the module exports such a function. */
static uint64_t function_in(Dwfl_Module *module, const char *wanted)
{
    for (int i = MAX(dwfl_module_getsymtab_first_global(module), 0),
             count = dwfl_module_getsymtab(module);
         i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && *name == *wanted && symbol.st_shndx != SHN_UNDEF &&
            GELF_ST_TYPE(symbol.st_info) == STT_FUNC && g_str_has_prefix(name, wanted) &&
            strchr("@", name[strlen(wanted)]))
            return address;
    }
    return 0;
}

static uint64_t find_signal_return(const struct target *target, struct range text)
{
    enum {
        PIECE_BYTES = 256 << 10
    };
    static char piece[PIECE_BYTES];

    for (uint64_t at = text.start; at < text.end; at += PIECE_BYTES - arch_signal_return_bytes) {
        size_t size = MIN(PIECE_BYTES, text.end - at);
        const char *found = target_read(target, at, piece, size)
                                ? memmem(piece, size, arch_signal_return, arch_signal_return_bytes)
                                : NULL;
        if (found)
            return at + (uint64_t)(found - piece);
    }
    return 0;
}

static bool find_functions(struct target_code *code, struct libc_functions *libc, GError **error)
{
    const struct target *target = code->target;
    const struct {
        const char *name;
        uint64_t *address;
    } functions[] = {
        {"__errno_location", &libc->errno_location},
        {"pthread_create", &libc->pthread_create},
        {"pthread_detach", &libc->pthread_detach},
        {"dlopen", &libc->dlopen},
        {"dlsym", &libc->dlsym},
        {"dlerror", &libc->dlerror},
        {"memfd_create", &libc->memfd_create},
        {"mmap", &libc->mmap},
        {"close", &libc->close},
    };
    GElf_Addr bias;
    GElf_Ehdr header;

    *libc = (struct libc_functions){0};
    for (guint i = 0; i < target->mappings->len; i++) {
        const struct mapping *mapping = &g_array_index(target->mappings, struct mapping, i);
        bool is_libc = mapping->is_executable && mapping_is_libc(mapping);
        if (is_libc && !code->libc)
            code->libc = dwfl_addrmodule(code->modules, mapping->range.start);
        if (!libc->signal_return && (is_libc || strcmp(mapping->path, "[vdso]") == 0))
            libc->signal_return = find_signal_return(target, mapping->range);
    }
    Elf *elf = code->libc ? dwfl_module_getelf(code->libc, &bias) : NULL;
    if (!elf || !gelf_getehdr(elf, &header))
        return target_refuse(target, error, "its libc can't be read");
    if (header.e_machine != arch_elf_machine || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        !libc->signal_return)
        return target_refuse(target, error, "it is not a 64-bit %s program. Trace a build that is",
                             arch_name);
    for (size_t i = 0; i < G_N_ELEMENTS(functions); i++)
        if (!(*functions[i].address = function_in(code->libc, functions[i].name)))
            return target_refuse(target, error,
                                 "its libc has no %s(): attaching needs glibc 2.34 or later",
                                 functions[i].name);
    code->strings.libc = code->libc;
    string_functions_find(&code->strings, code->libc);
    return true;
}

struct target_code *target_code_open(const struct target *target, struct libc_functions *libc,
                                     GError **error)
{
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = find_no_debug_file};
    struct target_code *code = g_new(struct target_code, 1);

    *code = (struct target_code){
        target, dwfl_begin(&callbacks), .kinds = g_hash_table_new(NULL, NULL),
        .strings = {target, NULL, g_array_new(false, false, sizeof(uint64_t))}};
    dwfl_linux_proc_report(code->modules, target->member);
    dwfl_report_end(code->modules, NULL, NULL);
    dwfl_getmodules(code->modules, give_context, code, 0);
    if (stack_walker_open(&code->walker, target, code->modules, error) &&
        find_functions(code, libc, error))
        return code;
    target_code_free(code);
    return NULL;
}

void target_code_free(struct target_code *code)
{
    dwfl_end(code->modules);
    stack_walker_close(&code->walker);
    g_hash_table_unref(code->kinds);
    g_array_unref(code->strings.addresses);
    g_free(code);
}

static enum module_kind read_kind(const struct target_code *code, Dwfl_Module *module)
{
    const char *path = dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", code->target->member);
    g_autofree char *program = g_file_read_link(link, NULL);

    if (module == code->libc)
        return IN_LIBC;
    if (function_in(module, "_dl_allocate_tls") || function_in(module, "__tsan_init") ||
        dwfl_module_getsymtab(module) < 0)
        return IN_LOADER_OR_ALLOCATOR;
    if (!function_in(module, "malloc"))
        return IN_OTHER;
    return g_strcmp0(path, program) == 0 ? IN_PROGRAM_WITH_MALLOC : IN_LOADER_OR_ALLOCATOR;
}

bool target_code_catch_up(struct target_code *code)
{
    GHashTableIter each;
    void *module, *kind;
    bool has_read = false;

    for (g_hash_table_iter_init(&each, code->kinds);
         g_hash_table_iter_next(&each, &module, &kind);) {
        if (GPOINTER_TO_INT(kind) == IN_UNREAD) {
            g_hash_table_iter_replace(&each, GINT_TO_POINTER(read_kind(code, module)));
            if (module != code->libc)
                string_functions_find(&code->strings, module);
            has_read = true;
        }
    }
    return has_read;
}

struct walk {
    struct target_code *code;
    GString *frames;
};

static int add_frame(Dwfl_Frame *frame, void *context)
{
    const struct walk *walk = context;
    Dwarf_Addr address;
    bool is_exact;

    if (walk->frames->len == FRAMES_MAX || !dwfl_frame_pc(frame, &address, &is_exact)) {
        g_string_append_c(walk->frames, IN_UNREAD);
        return DWARF_CB_ABORT;
    }
    Dwfl_Module *module = dwfl_addrmodule(walk->code->modules, address - !is_exact);
    if (module == walk->code->libc && !walk->frames->len &&
        string_functions_have(&walk->code->strings, address))
        module = NULL;
    if (module && !g_hash_table_contains(walk->code->kinds, module))
        g_hash_table_insert(walk->code->kinds, module, GINT_TO_POINTER(IN_UNREAD));
    g_string_append_c(walk->frames,
                      module ? (char)GPOINTER_TO_INT(g_hash_table_lookup(walk->code->kinds, module))
                             : IN_OTHER);
    return DWARF_CB_OK;
}

/* libc may be at the bottom, where it started the thread, and at the top of a sleeping one.
 * Anywhere else it is calling back, or returning from a signal handler, and may hold a lock. */
bool target_code_is_safe_point(struct target_code *code, pid_t thread,
                               const thread_registers *registers, bool is_asleep)
{
    g_autoptr(GString) frames = g_string_new(NULL);

    stack_walk(&code->walker, registers, add_frame, &(struct walk){code, frames});
    const char *first = frames->str, *end = first + frames->len;
    if (thread == code->target->pid && end > first &&
        (end[-1] == IN_OTHER || end[-1] == IN_PROGRAM_WITH_MALLOC))
        end--; /* _start() */
    for (unsigned i = 0; i < THREAD_START_FRAMES; i++)
        if (end == first || *--end != IN_LIBC)
            return false;
    while (is_asleep && first < end && *first == IN_LIBC)
        first++;
    for (; first < end; first++)
        if (*first != IN_OTHER && !(is_asleep && *first == IN_PROGRAM_WITH_MALLOC))
            return false;
    return true;
}
