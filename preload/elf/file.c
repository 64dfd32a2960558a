/* Reading the file that an object was loaded from. */
#include "preload/elf/elf.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>

#include "preload/base/invocation.h"
#include "preload/base/os.h"
#include "preload/base/proc.h"

static void add_without_mark(struct text *path, const char *file)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(file);

    if (length > strlen(deleted) && strcmp(file + length - strlen(deleted), deleted) == 0)
        length -= strlen(deleted);
    text_add_bytes(path, file, length);
}

static bool find_in_maps(uintptr_t address, struct text *path)
{
    char buffer[PATH_MAX + 256];
    struct lines maps;
    struct mapping mapping;
    bool found = false;

    if (!lines_open(&maps, PROC_SELF "maps", buffer, sizeof buffer))
        return false;
    while (!found && maps_next(&maps, &mapping))
        found = range_has(mapping.range, address) && *mapping.path == '/';
    if (found)
        add_without_mark(path, mapping.path);
    lines_close(&maps);
    return found;
}

void object_real_path(const struct object *object, struct text *path)
{
    if (find_in_maps(object->extent.start, path))
        return;
    const char *name = object_is_program(object) ? invocation.executable : object->map->l_name;
    if (name[0] != '/' && object->extent.start != getauxval(AT_SYSINFO_EHDR))
        text_add(path, "%s/", invocation.directory);
    text_add(path, "%s", name);
}

void object_path(const struct object *object, struct text *path)
{
    /* A loader may name the program after the script that it runs. */
    if (object->map->l_name[0] == '/' && !object_is_program(object))
        text_add(path, "%s", object->map->l_name);
    else
        object_real_path(object, path);
}

enum {
    PIECE_OVERLAP_BYTES = 128,
    NAME_MAX_BYTES = 128,
    PREFIX_MAX_BYTES = 64,
    MATCHES_MAX = 16,
};

static alignas(16) char buffer[2048 * sizeof(ElfW(Sym))];

static size_t piece_bytes(uint64_t left)
{
    return left < sizeof buffer ? left : sizeof buffer;
}

static bool read_at(const struct object_file *file, void *to, size_t size, uint64_t offset)
{
    return file->fd >= 0 && SYSCALL(pread64, file->fd, to, size, offset) == (long)size;
}

static bool read_loaded(const struct object_file *file, void *to, uintptr_t address, size_t size)
{
    const ElfW(Phdr) *segment = object_segment(file->object, PT_LOAD, address);
    return segment && read_at(file, to, size,
                              address - file->object->bias - segment->p_vaddr + segment->p_offset);
}

static bool read_section(const struct object_file *file, unsigned index, ElfW(Shdr) * section)
{
    return index < file->header.e_shnum &&
           read_at(file, section, sizeof *section, file->header.e_shoff + index * sizeof *section);
}

/* The file at the path may be a newer build, whose addresses would be wrong. */
static bool is_loaded_file(const struct object_file *file, char room[PATH_MAX])
{
    const struct object *object = file->object;
    size_t bytes = object->segment_count * sizeof *object->segments;
    if (bytes > PATH_MAX || !read_at(file, room, bytes, file->header.e_phoff) ||
        memcmp(room, object->segments, bytes) != 0)
        return false;

    const uint8_t *id;
    bytes = object_build_id(object, &id);
    return !bytes || (bytes <= PATH_MAX && read_loaded(file, room, (uintptr_t)id, bytes) &&
                      memcmp(room, id, bytes) == 0);
}

void object_file_open(struct object_file *file, const struct object *object)
{
    char room[PATH_MAX];
    struct text path = TEXT_IN(room);

    object_path(object, &path);
    *file = (struct object_file){
        .object = object, .fd = SYSCALL(openat, AT_FDCWD, room, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (read_at(file, &file->header, sizeof file->header, 0) && is_loaded_file(file, room))
        return;
    object_file_close(file);
    *file = (struct object_file){.object = object, .fd = -1};
}

void object_file_close(const struct object_file *file)
{
    if (file->fd >= 0)
        SYSCALL(close, file->fd);
}

/* Empty unless it is a read-only one whose name starts so. */
static struct range section_named(const struct object_file *file, unsigned index,
                                  const char *start_of_name)
{
    char name[16] = {0};
    ElfW(Shdr) section = {0}, names = {0};

    if (!read_section(file, index, &section) ||
        (section.sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) != SHF_ALLOC ||
        !read_section(file, file->header.e_shstrndx, &names) ||
        !read_at(file, name, strlen(start_of_name), names.sh_offset + section.sh_name) ||
        strcmp(name, start_of_name) != 0)
        return (struct range){0};
    uintptr_t start = file->object->bias + section.sh_addr;
    return (struct range){start, start + section.sh_size};
}

struct range object_unwind_section(const struct object *object)
{
    struct object_file file;
    struct range found = {0};

    object_file_open(&file, object);
    for (unsigned i = 0; !found.end && i < file.header.e_shnum; i++)
        found = section_named(&file, i, ".eh_frame");
    object_file_close(&file);
    const ElfW(Phdr) *segment = object_segment(object, PT_LOAD, found.start);
    return segment && found.end <= object_segment_range(object, segment).end ? found
                                                                             : (struct range){0};
}

static struct range constants_in_segment(const struct object *object, unsigned index)
{
    const ElfW(Phdr) *segment = &object->segments[index];
    /* Constants share a segment with code only where the headers do too. */
    bool is_only_code = segment->p_flags & PF_X && segment->p_offset;

    if (segment->p_type != PT_LOAD || (segment->p_flags & (PF_R | PF_W)) != PF_R || is_only_code)
        return (struct range){0};
    return object_segment_range(object, segment);
}

bool object_file_next_constants(const struct object_file *file, struct data_piece *piece)
{
    bool has_sections = file->header.e_shnum != 0;
    size_t parts = has_sections ? file->header.e_shnum : file->object->segment_count;

    for (;;) {
        while (piece->rest.start >= piece->rest.end) {
            if (piece->next_part == parts)
                return false;
            /* Unwind tables and code for other processors are read-only too, and can be far larger.
             */
            piece->rest = has_sections ? section_named(file, piece->next_part++, ".rodata")
                                       : constants_in_segment(file->object, piece->next_part++);
            piece->rest.start &= -(uintptr_t)16;
        }
        piece->address = piece->rest.start;
        piece->size = piece_bytes(piece->rest.end - piece->address);
        piece->rest.start += sizeof buffer - PIECE_OVERLAP_BYTES;
        piece->bytes = file->fd >= 0 ? buffer : (const char *)piece->address;
        if (file->fd >= 0 ? read_loaded(file, buffer, piece->address, piece->size)
                          : os_is_readable(piece->address))
            return true;
    }
}

/* Returns the first offset in the section, from `from` on, at which the word stands; or
 * its size. */
static uint64_t search(const struct object_file *file, const ElfW(Shdr) * section, uint64_t from,
                       const char *word)
{
    for (size_t count = strlen(word); from + count <= section->sh_size;
         from += sizeof buffer - count) {
        size_t size = piece_bytes(section->sh_size - from);
        if (!read_at(file, buffer, size, section->sh_offset + from))
            break;
        const char *found = memmem(buffer, size, word, count);
        if (found)
            return from + (uint64_t)(found - buffer);
    }
    return section->sh_size;
}

/* Whether the name at an offset has that length. The compiler may have added ".lto_priv.0" or the
 * like; with ".cold" it is only a fragment of the function. */
static bool has_length(const struct object_file *file, const ElfW(Shdr) * names, uint64_t offset,
                       size_t length)
{
    char name[NAME_MAX_BYTES + 1] = {0};

    SYSCALL(pread64, file->fd, name, NAME_MAX_BYTES, names->sh_offset + offset);
    return strcspn(name, ".") == length && !strstr(name, ".cold");
}

static struct range function_in_table(const struct object_file *file, const ElfW(Shdr) * symbols,
                                      const char *stem, struct range within)
{
    ElfW(Shdr) names = {0};
    uint64_t matches[MATCHES_MAX];
    size_t match_count = 0;

    if (!read_section(file, symbols->sh_link, &names))
        return (struct range){0};
    for (uint64_t at = 0; match_count < MATCHES_MAX; at++) {
        at = search(file, &names, at, stem);
        if (at == names.sh_size)
            break;
        if (has_length(file, &names, at, strlen(stem)))
            matches[match_count++] = at;
    }

    struct range best = {0};
    uint64_t shortest = PREFIX_MAX_BYTES + 1;
    for (uint64_t at = 0; match_count && at < symbols->sh_size; at += sizeof buffer) {
        size_t size = piece_bytes(symbols->sh_size - at);
        if (!read_at(file, buffer, size, symbols->sh_offset + at))
            break;
        const ElfW(Sym) *symbol = (const void *)buffer;
        for (; (const char *)(symbol + 1) <= buffer + size; symbol++) {
            uintptr_t start = file->object->bias + symbol->st_value;
            if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_size ||
                !range_has(within, start))
                continue;
            for (size_t i = 0; i < match_count; i++) {
                uint64_t prefix = matches[i] - symbol->st_name;
                if (prefix >= shortest ||
                    !has_length(file, &names, symbol->st_name, prefix + strlen(stem)))
                    continue;
                shortest = prefix;
                best = (struct range){start, start + symbol->st_size};
            }
        }
    }
    return best;
}

struct range object_file_function(const struct object_file *file, const char *stem,
                                  struct range within)
{
    struct range found = {0};
    ElfW(Shdr) section = {0};

    for (unsigned i = 0; !found.end && read_section(file, i, &section); i++)
        if (section.sh_type == SHT_DYNSYM || section.sh_type == SHT_SYMTAB)
            found = function_in_table(file, &section, stem, within);
    return found;
}
