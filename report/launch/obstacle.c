/* Tells beforehand whether LD_PRELOAD can get into a program. */
#include "report/launch/launch.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "report/arch/arch.h"

enum {
    FIRST_LINE_MAX = 256, /* as much of a script as the kernel reads */
    INTERPRETERS_MAX = 6,
};

static struct obstacle obstacle_of(const char *cause, const char *rest)
{
    return (struct obstacle){.text = intern_printf("%s%s", cause, rest), .cause = cause};
}

static struct obstacle privilege_obstacle(const char *path, const struct stat *file)
{
    struct statvfs mount;
    if (statvfs(path, &mount) != 0 || mount.f_flag & ST_NOSUID ||
        prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1)
        return (struct obstacle){0};

    const char *cause = NULL;
    if (file->st_mode & S_ISUID && file->st_uid != getuid())
        cause = "is setuid";
    else if (file->st_mode & S_ISGID && file->st_mode & S_IXGRP && file->st_gid != getgid())
        cause = "is setgid";
    else if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
        cause = "has file capabilities";
    if (!cause)
        return (struct obstacle){0};
    return obstacle_of(cause, ", so the loader ignores LD_PRELOAD. Trace a plain copy of it, as "
                              "the user that it needs");
}

/* Among programs without PT_INTERP, its symbols tell a dynamic linker from a static program. */
static bool has_dynamic_symbol(Elf *elf, const char *name)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        bool is_names = gelf_getshdr(section, &header) && header.sh_type == SHT_STRTAB &&
                        header.sh_flags & SHF_ALLOC;
        Elf_Data *data = is_names ? elf_rawdata(section, NULL) : NULL;
        if (data && memmem(data->d_buf, data->d_size, name, strlen(name) + 1))
            return true;
    }
    return false;
}

/* glibc's start-up code adds this note, and stripping leaves it. musl leaves no mark. */
static bool has_abi_tag(Elf *elf, const GElf_Phdr *notes)
{
    Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)notes->p_offset, notes->p_filesz,
                                          notes->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name, description;

    for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name, &description));) {
        if (note.n_type == NT_GNU_ABI_TAG && note.n_namesz == sizeof ELF_NOTE_GNU &&
            memcmp((const char *)data->d_buf + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0)
            return true;
    }
    return false;
}

static bool names_musl(Elf *elf, const GElf_Phdr *interpreter)
{
    Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)interpreter->p_offset,
                                          interpreter->p_filesz, ELF_T_BYTE);
    return data && g_strstr_len(data->d_buf, (gssize)data->d_size, "ld-musl");
}

static struct obstacle elf_obstacle(Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return (struct obstacle){0};
    if (gelf_getclass(elf) == ELFCLASS32)
        return obstacle_of("is a 32-bit program", intern_printf(". Build it for %s", arch_name));
    if (header.e_machine != arch_elf_machine)
        return obstacle_of("is for another kind of CPU",
                           intern_printf(". Build it for %s", arch_name));

    GElf_Phdr segment;
    bool has_glibc = false;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            return (struct obstacle){.uses_musl = names_musl(elf, &segment)};
        has_glibc |= segment.p_type == PT_NOTE && has_abi_tag(elf, &segment);
    }
    if (has_dynamic_symbol(elf, "_dl_debug_state"))
        return (struct obstacle){.uses_musl = has_dynamic_symbol(elf, "_dl_debug_addr")};
    return obstacle_of("is statically linked",
                       has_glibc ? ", so LD_PRELOAD can't get in. " LINK_DYNAMICALLY
                                 : ", so LD_PRELOAD can't get in. " LINK_DYNAMICALLY
                                   ". If it uses musl, keep that: its malloc has one lock for all "
                                   "threads, and another libc would hide the cost");
}

/* The program on a script's "#!" line, or the one that env(1) is asked for there; or NULL. */
static char *script_interpreter(int fd)
{
    char line[FIRST_LINE_MAX + 1] = "";
    if (pread(fd, line, FIRST_LINE_MAX, 0) < 0 || !g_str_has_prefix(line, "#!"))
        return NULL;
    line[strcspn(line, "\n")] = '\0';

    char *rest;
    const char *word = strtok_r(line + strlen("#!"), " \t", &rest);
    if (word && g_str_has_suffix(word, "/env")) {
        do
            word = strtok_r(NULL, " \t", &rest);
        while (word && (word[0] == '-' || strchr(word, '=')));
    }
    return g_strdup(word);
}

/* For a script, it sets `interpreter` instead. */
static struct obstacle file_obstacle(const char *name, char **interpreter)
{
    struct obstacle obstacle = {0};
    struct stat file;
    g_autofree char *path = g_find_program_in_path(name);
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return obstacle;

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        *interpreter = script_interpreter(fd);
        elf_version(EV_CURRENT);
        Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
        obstacle = elf_obstacle(elf);
        elf_end(elf);
        close(fd);
    }
    /* The kernel ignores a script's own setuid bit. */
    struct obstacle privilege =
        obstacle.text || *interpreter ? (struct obstacle){0} : privilege_obstacle(path, &file);
    return privilege.text ? privilege : obstacle;
}

struct obstacle obstacle_find(const char *name)
{
    g_autofree char *program = g_strdup(name);
    for (int level = 0; level < INTERPRETERS_MAX; level++) {
        char *interpreter = NULL;
        struct obstacle obstacle = file_obstacle(program, &interpreter);
        if (obstacle.text) {
            const char *subject = level ? intern_printf("its interpreter '%s'", program) : "it";
            obstacle.interpreter = level ? intern_string(program) : NULL;
            obstacle.text =
                intern_printf("'%s' cannot be traced: %s %s.", name, subject, obstacle.text);
            return obstacle;
        }
        if (!interpreter)
            return obstacle;
        g_free(program);
        program = interpreter;
    }
    return (struct obstacle){0};
}
