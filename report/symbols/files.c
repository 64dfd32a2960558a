#include "report/symbols/files.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/capture.h"
#include "report/symbols/debuginfod.h"

#define DEBUG_ROOT "/usr/lib/debug"

const char *build_id_text(const uint8_t *bytes, size_t size)
{
    g_autoptr(GString) text = g_string_new(NULL);
    /* A capture keeps no more than this. */
    for (size_t i = 0; i < MIN(size, CAPTURE_BUILD_ID_MAX); i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return intern_string(text->str);
}

static Elf *keep_if_build_id_matches(Elf *elf, const char *build_id)
{
    const void *bytes = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : -1;

    if (size >= 0 && build_id_text(bytes, (size_t)size) == build_id)
        return elf;
    elf_end(elf);
    return NULL;
}

static bool could_be_elf(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_size >= (off_t)sizeof(Elf64_Ehdr);
}

/* NULL unless the file is ELF and has this build id. With a NULL id, it must have none. */
static Elf *file_open(const char *path, const char *build_id)
{
    /* Check before opening, since opening a device has side effects, and after, since the path may
     * have changed. */
    struct stat status;
    if (!path || stat(path, &status) != 0 || !could_be_elf(&status))
        return NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;

    Elf *elf = NULL;
    if (fstat(fd, &status) == 0 && could_be_elf(&status))
        elf = keep_if_build_id_matches(elf_begin(fd, ELF_C_READ_MMAP, NULL), build_id);
    if (elf)
        elf_cntl(elf, ELF_C_FDREAD); /* so that thousands of modules need no descriptors */
    close(fd);
    return elf;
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
    return keep_if_build_id_matches(elf_memory(copy, size), build_id);
}

Elf *file_find_code(const struct module *module, uint32_t pid)
{
    Elf *elf = file_open(module->path, module->build_id);
    if (elf || !module->build_id)
        return elf;
    if (*module->path != '/')
        return open_vdso(module->build_id);

    g_autofree char *program = g_strdup_printf("/proc/%u/exe", pid);
    g_autofree char *in_container = g_strdup_printf("/proc/%u/root%s", pid, module->path);
    elf = file_open(program, module->build_id);
    return elf ? elf : file_open(in_container, module->build_id);
}

bool file_has_section(Elf *elf, const char *name)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), name) == 0)
            return true;
    }
    return false;
}

/* Opens `candidate`, and stores that string in *path for the caller to free. */
static Elf *try_path(char *candidate, const char *build_id, char **path)
{
    g_free(*path);
    *path = candidate;
    return file_open(candidate, build_id);
}

static Elf *find_by_build_id(const char *build_id, char **path)
{
    if (!build_id)
        return NULL;
    return try_path(g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", build_id, build_id + 2),
                    build_id, path);
}

static bool has_checksum(Elf *elf, GElf_Word checksum)
{
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && crc32_z(0, (const Bytef *)bytes, size) == checksum;
}

static Elf *find_by_debug_link(const struct module *module, Elf *code, char **path)
{
    GElf_Word checksum;
    const char *link = code ? dwelf_elf_gnu_debuglink(code, &checksum) : NULL;
    g_autofree char *folder = g_path_get_dirname(module->path);
    const char *places[][2] = {{folder, ""}, {folder, ".debug"}, {DEBUG_ROOT, folder}};

    for (size_t i = 0; link && i < G_N_ELEMENTS(places); i++) {
        Elf *elf = try_path(g_build_filename(places[i][0], places[i][1], link, NULL),
                            module->build_id, path);
        /* The link may have the module's own name. */
        if (elf && strcmp(*path, module->path) != 0 &&
            (module->build_id || has_checksum(elf, checksum)))
            return elf;
        elf_end(elf);
    }
    return NULL;
}

Elf *file_find_debug(const struct module *module, Elf *code,
                     const struct symbolizer_options *options, char **path)
{
    Elf *elf = find_by_build_id(module->build_id, path);
    if (!elf)
        elf = find_by_debug_link(module, code, path);
    if (!elf)
        elf = try_path(debuginfod_fetch(module->build_id, module, options), module->build_id, path);
    return elf;
}

Elf *file_find_alt_debug(Dwarf *dwarf, const char *path, const struct module *module,
                         const struct symbolizer_options *options)
{
    const char *name;
    const void *bytes;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &bytes);
    if (size <= 0)
        return NULL;

    const char *build_id = build_id_text(bytes, (size_t)size);
    g_autofree char *found = NULL;
    g_autofree char *real_path = realpath(path, NULL);
    g_autofree char *folder = g_path_get_dirname(real_path ? real_path : path);
    Elf *elf = try_path(g_build_filename(*name == '/' ? "" : folder, name, NULL), build_id, &found);
    if (!elf)
        elf = find_by_build_id(build_id, &found);
    return elf ? elf : try_path(debuginfod_fetch(build_id, module, options), build_id, &found);
}
