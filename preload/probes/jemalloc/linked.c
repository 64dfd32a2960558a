#include "preload/probes/jemalloc/linked.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "preload/base/os.h"
#include "preload/elf/path.h"
#include "preload/elf/redirect.h"

enum {
    NAME_MAX_BYTES = 128,
    PREFIX_MAX_BYTES = 64,
    MATCHES_MAX = 16,
};

/* A program that lacks one of these has no jemalloc, so most programs' files are never read. */
static const char *const imports[] = {"pthread_mutex_trylock", "madvise", "sbrk"};

/* The file is read in pieces, because mapping it would count against the host's memory. */
static alignas(ElfW(Sym)) char piece[2048 * sizeof(ElfW(Sym))];

struct file {
    long fd;
    ElfW(Ehdr) header;
};

static bool read_at(const struct file *file, void *buffer, size_t size, uint64_t offset)
{
    return SYSCALL(pread64, file->fd, buffer, size, offset) == (long)size;
}

static bool read_section(const struct file *file, unsigned index, ElfW(Shdr) * section)
{
    return index < file->header.e_shnum &&
           read_at(file, section, sizeof *section, file->header.e_shoff + index * sizeof *section);
}

/* Returns the first offset in the section, from `from` on, at which the bytes stand; or its size.
 */
static uint64_t search(const struct file *file, const ElfW(Shdr) * section, uint64_t from,
                       const char *bytes, size_t count)
{
    for (; from + count <= section->sh_size; from += sizeof piece - count) {
        size_t size =
            section->sh_size - from < sizeof piece ? section->sh_size - from : sizeof piece;
        if (!read_at(file, piece, size, section->sh_offset + from))
            break;
        const char *found = memmem(piece, size, bytes, count);
        if (found)
            return from + (uint64_t)(found - piece);
    }
    return section->sh_size;
}

/* Whether the name at an offset is a prefix of that length and then `stem`. The compiler may have
 * added ".lto_priv.0" or the like; with ".cold" it is only a fragment of the function. */
static bool has_stem(const struct file *file, const ElfW(Shdr) * names, uint64_t offset,
                     size_t prefix, const char *stem)
{
    char name[NAME_MAX_BYTES + 1] = {0};

    SYSCALL(pread64, file->fd, name, NAME_MAX_BYTES, names->sh_offset + offset);
    return strcspn(name, ".") == prefix + strlen(stem) && !strstr(name, ".cold");
}

/* The function with the shortest name that has this stem after at most `prefix_max` bytes, as
 * addresses in the file. */
static struct range find_function(const struct file *file, const ElfW(Shdr) * symbols,
                                  const char *stem, size_t prefix_max)
{
    ElfW(Shdr) names = {0};
    uint64_t matches[MATCHES_MAX];
    size_t match_count = 0;

    if (!read_section(file, symbols->sh_link, &names))
        return (struct range){0};
    for (uint64_t at = 0; match_count < MATCHES_MAX; at++) {
        at = search(file, &names, at, stem, strlen(stem));
        if (at == names.sh_size)
            break;
        if (has_stem(file, &names, at, 0, stem))
            matches[match_count++] = at;
    }

    struct range best = {0};
    uint64_t shortest = prefix_max + 1;
    for (uint64_t at = 0; match_count && at < symbols->sh_size; at += sizeof piece) {
        size_t size = symbols->sh_size - at < sizeof piece ? symbols->sh_size - at : sizeof piece;
        if (!read_at(file, piece, size, symbols->sh_offset + at))
            break;
        const ElfW(Sym) *symbol = (const void *)piece;
        for (; (const char *)(symbol + 1) <= piece + size; symbol++) {
            for (size_t i = 0; i < match_count; i++) {
                uint64_t prefix = matches[i] - symbol->st_name;
                if (prefix >= shortest || ELF64_ST_TYPE(symbol->st_info) != STT_FUNC ||
                    !symbol->st_size || !has_stem(file, &names, symbol->st_name, prefix, stem))
                    continue;
                shortest = prefix;
                best = (struct range){symbol->st_value, symbol->st_value + symbol->st_size};
            }
        }
    }
    return best;
}

static uintptr_t loaded_at(const struct object *program, uintptr_t address)
{
    return address ? program->bias + address : 0;
}

static bool read_symbols(const struct file *file, const ElfW(Shdr) * symbols,
                         const struct object *program, struct linked_jemalloc *linked)
{
    struct range slow = find_function(file, symbols, "malloc_mutex_lock_slow", PREFIX_MAX_BYTES);
    if (!slow.start)
        return false;
    linked->slow_path =
        (struct range){loaded_at(program, slow.start), loaded_at(program, slow.end)};
    linked->background_routine = (void *)loaded_at(
        program, find_function(file, symbols, "background_thread_entry", PREFIX_MAX_BYTES).start);

    /* This function will be called, so only the prefixes that are known to be in use count. */
    static const char *const names[] = {"_rjem_mallctl", "je_mallctl", "mallctl"};
    for (size_t i = 0; i < LENGTH(names) && !linked->mallctl && linked->background_routine; i++)
        linked->mallctl =
            (mallctl_function *)loaded_at(program, find_function(file, symbols, names[i], 0).start);
    return true;
}

static bool inspect(const struct file *file, const struct object *program,
                    struct linked_jemalloc *linked)
{
    static const char message[] = "<jemalloc>: ";
    ElfW(Shdr) section = {0};

    for (unsigned i = 0; read_section(file, i, &section); i++)
        if (section.sh_type == SHT_SYMTAB && read_symbols(file, &section, program, linked))
            return true;
    /* A stripped program still has jemalloc's messages. */
    for (unsigned i = 0; read_section(file, i, &section); i++)
        if (section.sh_type == SHT_PROGBITS &&
            (section.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC &&
            search(file, &section, 0, message, strlen(message)) < section.sh_size)
            return true;
    return false;
}

/* The file at the program's path may be a newer build, whose addresses would be wrong. */
static bool is_loaded_file(const struct file *file, const struct object *program)
{
    size_t bytes = program->segment_count * sizeof *program->segments;
    if (bytes > sizeof piece || !read_at(file, piece, bytes, file->header.e_phoff) ||
        memcmp(piece, program->segments, bytes) != 0)
        return false;

    const uint8_t *id;
    bytes = object_build_id(program, &id);
    const ElfW(Phdr) *segment = bytes ? object_segment(program, PT_LOAD, (uintptr_t)id) : NULL;
    return !segment ||
           (bytes <= sizeof piece &&
            read_at(file, piece, bytes,
                    (uintptr_t)id - program->bias - segment->p_vaddr + segment->p_offset) &&
            memcmp(piece, id, bytes) == 0);
}

static bool inspect_path(const char *path, const struct object *program,
                         struct linked_jemalloc *linked)
{
    struct file file = {.fd = SYSCALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC)};
    if (file.fd < 0)
        return false;
    bool found = read_at(&file, &file.header, sizeof file.header, 0) &&
                 is_loaded_file(&file, program) && inspect(&file, program, linked);
    SYSCALL(close, file.fd);
    return found;
}

bool jemalloc_find_linked(const struct object *program, struct linked_jemalloc *linked)
{
    static char path[PATH_MAX];

    for (size_t i = 0; i < LENGTH(imports); i++)
        if (!import_slot(program, imports[i]))
            return false;
    *linked = (struct linked_jemalloc){0};
    struct text text = TEXT_IN(path);
    object_real_path(program, &text);
    return inspect_path(path, program, linked);
}
