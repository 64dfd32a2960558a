/* Loading a small library for our use alone, without the dynamic loader. */
#include "preload/elf/elf.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "preload/base/memory.h"

enum {
    SEGMENTS_MAX = 16,
    /* Packed relative relocations, which an older <elf.h> lacks. */
    TAG_RELR_BYTES = 35,
    TAG_RELR = 36,
};

struct headers {
    ElfW(Ehdr) file;
    ElfW(Phdr) segments[SEGMENTS_MAX];
};

/* Returns the size of the library in memory, or 0 if it isn't one that we can load. */
static size_t read_headers(int fd, struct headers *headers)
{
    const ElfW(Ehdr) *header = &headers->file;
    struct stat file = {0};
    size_t bytes = 0;

    if (SYSCALL(pread64, fd, headers, sizeof *headers, 0) != sizeof *headers ||
        SYSCALL(fstat, fd, &file) < 0 ||
        memcmp(header->e_ident, __ehdr_start.e_ident, EI_OSABI) != 0 ||
        header->e_machine != __ehdr_start.e_machine || header->e_type != ET_DYN ||
        header->e_phoff != offsetof(struct headers, segments) || header->e_phnum > SEGMENTS_MAX)
        return 0;
    for (size_t i = 0; i < header->e_phnum; i++) {
        const ElfW(Phdr) *segment = &headers->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        /* The first segment holds the headers. Reading past the file's end would raise SIGBUS. */
        if ((!bytes && (segment->p_vaddr || segment->p_offset)) || segment->p_vaddr < bytes ||
            segment->p_offset + segment->p_filesz > (uint64_t)file.st_size ||
            (segment->p_memsz != segment->p_filesz && !(segment->p_flags & PF_W)))
            return 0;
        bytes = segment->p_vaddr + segment->p_memsz;
    }
    return page_end(bytes);
}

static long map_segment(uintptr_t bias, const ElfW(Phdr) * segment, int fd)
{
    uintptr_t start = page_start(bias + segment->p_vaddr);
    uintptr_t zeros = bias + segment->p_vaddr + segment->p_filesz;
    uintptr_t end = page_end(bias + segment->p_vaddr + segment->p_memsz);
    int protection = segment_protection(segment);

    long result = SYSCALL(mmap, start, zeros - start, protection, MAP_PRIVATE | MAP_FIXED, fd,
                          page_start(segment->p_offset));
    if (result < 0 || segment->p_memsz == segment->p_filesz)
        return result;
    memset((void *)zeros, 0, page_end(zeros) - zeros);
    return SYSCALL(mprotect, page_end(zeros), end - page_end(zeros), protection);
}

static bool is_writable(const struct object *library, const uintptr_t *word)
{
    const ElfW(Phdr) *segment = object_segment(library, PT_LOAD, (uintptr_t)word);
    return segment && segment->p_flags & PF_W;
}

static uintptr_t symbol_address(const struct object *library, const ElfW(Sym) * symbol,
                                import_finder *find_import)
{
    if (symbol->st_shndx != SHN_UNDEF)
        return library->bias + symbol->st_value;
    return (uintptr_t)find_import(library->strings + symbol->st_name,
                                  ELF64_ST_BIND(symbol->st_info) == STB_WEAK);
}

static bool relocate(const struct object *library, int table_tag, int bytes_tag,
                     import_finder *find_import)
{
    const ElfW(Rela) *table = (const void *)(library->bias + object_dynamic(library, table_tag));

    for (size_t i = 0; i < object_dynamic(library, bytes_tag) / sizeof *table; i++) {
        uintptr_t *word = (uintptr_t *)(library->bias + table[i].r_offset);
        uintptr_t addend = (uintptr_t)table[i].r_addend;
        uint64_t type = ELF64_R_TYPE(table[i].r_info);
        const ElfW(Sym) *symbol = &library->symbols[ELF64_R_SYM(table[i].r_info)];

        if (!is_writable(library, word))
            return false;
        if (arch_relocation_is_relative(type))
            *word = library->bias + addend;
        else if (arch_relocation_is_address(type))
            *word = symbol_address(library, symbol, find_import) + addend;
        else if (!arch_relocation_is_thread_local(type))
            return false;
    }
    return true;
}

/* An even entry is the address of a word. An odd one has a bit for each of the 63 that follow. */
static bool relocate_packed(const struct object *library)
{
    const uintptr_t *table = (const void *)(library->bias + object_dynamic(library, TAG_RELR));
    uintptr_t *next = NULL;

    for (size_t i = 0; i < object_dynamic(library, TAG_RELR_BYTES) / sizeof *table; i++) {
        bool is_bitmap = table[i] & 1;
        uintptr_t *word = is_bitmap ? next : (uintptr_t *)(library->bias + table[i]);

        next = word + (is_bitmap ? CHAR_BIT * sizeof *table - 1 : 1);
        for (uintptr_t bits = is_bitmap ? table[i] >> 1 : 1; bits; bits >>= 1, word++) {
            if (!(bits & 1))
                continue;
            if (!word || !is_writable(library, word))
                return false;
            *word += library->bias;
        }
    }
    return true;
}

static long relocate_all(struct object *library, import_finder *find_import)
{
    if (!library->symbols || !relocate_packed(library) ||
        !relocate(library, DT_RELA, DT_RELASZ, find_import) ||
        !relocate(library, DT_JMPREL, DT_PLTRELSZ, find_import))
        return -ENOEXEC;

    struct range read_only = object_read_only_data(library);
    SYSCALL(mprotect, read_only.start, read_only.end - read_only.start, PROT_READ);
    return 0;
}

static long load_at(struct object *library, uintptr_t bias, const struct headers *headers, int fd,
                    import_finder *find_import)
{
    for (size_t i = 0; i < headers->file.e_phnum; i++) {
        const ElfW(Phdr) *segment = &headers->segments[i];
        long result = segment->p_type == PT_LOAD ? map_segment(bias, segment, fd) : 0;
        if (result < 0)
            return result;
    }
    object_open_private(library, bias);
    return relocate_all(library, find_import);
}

long private_library_adopt(struct object *library, uintptr_t bias, import_finder *find_import)
{
    object_open_private(library, bias);
    for (size_t i = 0; i < library->segment_count; i++) {
        const ElfW(Phdr) *segment = &library->segments[i];
        struct range range = object_segment_range(library, segment);
        uintptr_t page = page_start(range.start);
        long error = segment->p_type == PT_LOAD && segment->p_flags & PF_W
                         ? SYSCALL(mprotect, page, range.end - page, PROT_READ | PROT_WRITE)
                         : 0;
        if (error)
            return error;
    }
    return relocate_all(library, find_import);
}

long private_library_load(struct object *library, int fd, import_finder *find_import)
{
    struct headers headers = {0};
    size_t bytes = read_headers(fd, &headers);
    if (!bytes)
        return -ENOEXEC;
    long start = SYSCALL(mmap, NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start < 0)
        return start;

    long error = load_at(library, (uintptr_t)start, &headers, fd, find_import);
    if (error)
        SYSCALL(munmap, start, bytes);
    else
        memory_add_own(library->extent);
    return error;
}
