/* Finds a module's code and debug files. */
#include "report/symbols/internal.h"

#include <elfutils/libdwelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <zlib.h>

/* An index of the ELF files in the folders of --debug-dir, at any depth and under any name. */

struct debug_dirs {
    GQueue unread;           /* paths */
    GHashTable *seen;        /* folders, by device and inode: links may form a circle */
    GHashTable *by_build_id; /* arrays of paths */
    GHashTable *by_name;     /* without ".debug" */
};

struct debug_dirs *debug_dirs_new(const char *const *folders)
{
    struct debug_dirs *dirs = g_new(struct debug_dirs, 1);
    *dirs = (struct debug_dirs){
        .seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .by_build_id = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    for (; folders && *folders; folders++)
        g_queue_push_tail(&dirs->unread, g_strdup(*folders));
    return dirs;
}

void debug_dirs_free(struct debug_dirs *dirs)
{
    g_queue_clear_full(&dirs->unread, g_free);
    g_hash_table_unref(dirs->seen);
    g_hash_table_unref(dirs->by_build_id);
    g_hash_table_unref(dirs->by_name);
    g_free(dirs);
}

static void add_file(struct debug_dirs *dirs, const char *path)
{
    Elf *elf = elf_file_open(NULL, path, NULL);
    if (!elf)
        return;
    const char *build_id = elf_file_build_id(elf), *name = path_basename(path);
    elf_end(elf);

    size_t length = strlen(name) - (g_str_has_suffix(name, ".debug") ? strlen(".debug") : 0);
    g_hash_table_insert(dirs->by_name, g_strndup(name, length), g_strdup(path));
    if (!build_id)
        return;
    if (!g_hash_table_contains(dirs->by_build_id, build_id))
        g_hash_table_insert(dirs->by_build_id, (void *)build_id,
                            g_ptr_array_new_with_free_func(g_free));
    g_ptr_array_add(g_hash_table_lookup(dirs->by_build_id, build_id), g_strdup(path));
}

static void add_folder(struct debug_dirs *dirs, const char *path, const struct stat *status)
{
    if (!g_hash_table_add(dirs->seen, g_strdup_printf("%ju %ju", (uintmax_t)status->st_dev,
                                                      (uintmax_t)status->st_ino)))
        return;
    g_autoptr(GDir) folder = g_dir_open(path, 0, NULL);
    for (const char *name; folder && (name = g_dir_read_name(folder));)
        g_queue_push_tail(&dirs->unread, g_build_filename(path, name, NULL));
}

static void read_all(struct debug_dirs *dirs)
{
    while (dirs->unread.length) {
        g_autofree char *path = g_queue_pop_head(&dirs->unread);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
            add_folder(dirs, path, &status);
        else
            add_file(dirs, path);
    }
}

/* The paths of the files with this build id, or NULL. */
static const GPtrArray *debug_dirs_find(struct debug_dirs *dirs, const char *build_id)
{
    read_all(dirs);
    return g_hash_table_lookup(dirs->by_build_id, build_id);
}

const char *debug_dirs_named_like(struct debug_dirs *dirs, const struct module *module)
{
    read_all(dirs);
    return g_hash_table_lookup(dirs->by_name, path_basename(module->file));
}

#define DEBUG_ROOT "/usr/lib/debug"

/* How well a file serves. */
enum use {
    USELESS,
    SECOND_BEST,
    BEST,
};

/* The best of the files that have been tried. */
struct choice {
    const char *build_id; /* NULL: the file must have none */
    unsigned machine;     /* or EM_NONE for any */
    enum use (*use_of)(Elf *elf);
    const GElf_Word *checksum; /* or NULL */
    enum use use;
    struct found_file file;
};

static enum use use_as_code(Elf *elf)
{
    /* A file without section headers has no .text either. */
    return elf_file_has(elf, ".text") ? BEST : elf_nextscn(elf, NULL) ? USELESS : SECOND_BEST;
}

static enum use use_as_any(G_GNUC_UNUSED Elf *elf)
{
    return BEST;
}

static enum use use_as_debug(Elf *elf)
{
    return elf_file_has_dwarf(elf) ? BEST : elf_file_has(elf, ".symtab") ? SECOND_BEST : USELESS;
}

static bool has_checksum(Elf *elf, GElf_Word checksum)
{
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

static bool is_wanted(const struct choice *choice, Elf *elf)
{
    return elf_file_build_id(elf) == choice->build_id &&
           (!choice->machine || elf_file_machine(elf) == choice->machine) &&
           choice->use_of(elf) > choice->use &&
           (!choice->checksum || has_checksum(elf, *choice->checksum));
}

static void try_file(struct choice *choice, const char *root, const char *path)
{
    g_autofree char *real_path = NULL;
    Elf *elf = path && choice->use != BEST ? elf_file_open(root, path, &real_path) : NULL;

    if (elf && is_wanted(choice, elf)) {
        elf_end(choice->file.elf);
        choice->use = choice->use_of(elf);
        choice->file = (struct found_file){elf, root, g_intern_string(real_path)};
    } else {
        elf_end(elf);
    }
}

/* Without a build id, a file under another root than the process's may be any other. */
static void try_in_roots(struct choice *choice, const struct file_search *search, const char *path)
{
    const char *sysroot = search->options->sysroot;

    try_file(choice, sysroot, path);
    if (choice->build_id && sysroot)
        try_file(choice, NULL, path);
    if (choice->build_id && search->process_root)
        try_file(choice, search->process_root, path);
}

/* A .build-id tree may be huge, and needs no index. */
static void try_build_id_trees(struct choice *choice, const struct file_search *search,
                               const char *ending)
{
    const char *id = choice->build_id;
    if (!id || strlen(id) < 2)
        return;

    g_autofree char *name = g_strdup_printf("%.2s/%s%s", id, id + 2, ending);
    for (const char *const *dir = search->options->debug_dirs; dir && *dir; dir++) {
        g_autofree char *path = g_build_filename(*dir, ".build-id", name, NULL);
        try_file(choice, NULL, path);
    }
    g_autofree char *path = g_build_filename(DEBUG_ROOT, ".build-id", name, NULL);
    try_in_roots(choice, search, path);
}

static void try_debug_dirs(struct choice *choice, const struct file_search *search)
{
    const GPtrArray *paths =
        choice->use == BEST ? NULL : debug_dirs_find(search->debug_dirs, choice->build_id);
    for (guint i = 0; paths && i < paths->len; i++)
        try_file(choice, NULL, paths->pdata[i]);
}

static void try_debuginfod(struct choice *choice, const struct file_search *search)
{
    g_autofree char *path =
        choice->use == BEST ? NULL
                            : debuginfod_fetch(choice->build_id, search->module, search->options);
    try_file(choice, NULL, path);
}

/* This process has the same vDSO as the traced one, if the kernel is the same. */
static Elf *open_vdso(const char *build_id)
{
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    static char *copy; /* libelf may write to it */
    if (!header)
        return NULL;
    size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    if (!copy)
        copy = g_memdup2(header, size);
    Elf *elf = elf_memory(copy, size);
    if (elf_file_build_id(elf) != build_id)
        g_clear_pointer(&elf, elf_end);
    return elf;
}

struct found_file file_find_code(const struct file_search *search)
{
    const struct module *module = search->module;
    struct choice choice = {
        .build_id = module->build_id, .machine = search->machine, .use_of = use_as_code};

    try_in_roots(&choice, search, module->file);
    if (choice.file.elf || !module->build_id)
        return choice.file;
    if (*module->file != '/')
        return (struct found_file){open_vdso(module->build_id), NULL, module->file};
    try_file(&choice, NULL, search->process_exe);
    try_build_id_trees(&choice, search, "");
    try_debug_dirs(&choice, search);
    return choice.file;
}

static void try_debug_link(struct choice *choice, const struct file_search *search, Elf *code)
{
    GElf_Word checksum;
    const char *link = code ? dwelf_elf_gnu_debuglink(code, &checksum) : NULL;
    g_autofree char *folder = g_path_get_dirname(search->module->file);
    const char *places[][2] = {{folder, ""}, {folder, ".debug"}, {DEBUG_ROOT, folder}};
    if (!link)
        return;

    choice->checksum = choice->build_id ? NULL : &checksum;
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autofree char *path = g_build_filename(places[i][0], places[i][1], link, NULL);
        try_in_roots(choice, search, path);
    }
    choice->checksum = NULL;
}

struct found_file file_find_debug(const struct file_search *search, Elf *code)
{
    struct choice choice = {.build_id = search->module->build_id,
                            .machine = search->machine,
                            .use_of = use_as_debug,
                            .use = use_as_debug(code)};

    try_build_id_trees(&choice, search, ".debug");
    try_debug_link(&choice, search, code);
    /* The file may be stripped under one root and not under another. */
    if (choice.build_id)
        try_in_roots(&choice, search, search->module->file);
    try_debug_dirs(&choice, search);
    try_debuginfod(&choice, search);
    return choice.file;
}

struct found_file file_find_alt_debug(const struct file_search *search, Dwarf *dwarf,
                                      struct found_file from)
{
    const char *name;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &bytes);
    if (size <= 0)
        return (struct found_file){0};

    struct choice choice = {.build_id = build_id_text(bytes, (size_t)size), .use_of = use_as_any};
    g_autofree char *folder = g_path_get_dirname(from.path);
    g_autofree char *path = g_build_filename(*name == '/' ? "" : folder, name, NULL);
    try_file(&choice, from.root, path);
    try_in_roots(&choice, search, path);
    try_build_id_trees(&choice, search, ".debug");
    try_debug_dirs(&choice, search);
    try_debuginfod(&choice, search);
    return choice.file;
}
