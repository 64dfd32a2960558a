/* libheapjam-attach.so and libunwind, as they are to lie in a target's memory. */
#include "report/attach/attach.h"

#include <gelf.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

#include "report/arch/arch.h"
#include "report/launch/launch.h"

static size_t whole_pages(size_t bytes)
{
    return roundup(bytes, (size_t)getpagesize());
}

/* Returns the next loaded segment whose content is all in the file, or NULL. */
static const Elf64_Phdr *next_segment(Elf *elf, const Elf64_Phdr *segment)
{
    const Elf64_Phdr *first = elf ? elf64_getphdr(elf) : NULL;
    size_t count = 0, bytes = 0;

    if (!first || elf_getphdrnum(elf, &count) != 0 || !elf_rawfile(elf, &bytes))
        return NULL;
    for (segment = segment ? segment + 1 : first; segment < first + count; segment++)
        if (segment->p_type == PT_LOAD && segment->p_offset + segment->p_filesz <= bytes)
            return segment;
    return NULL;
}

static size_t loaded_bytes(Elf *elf)
{
    size_t bytes = 0;

    for (const Elf64_Phdr *segment = NULL; (segment = next_segment(elf, segment));)
        bytes = segment->p_vaddr + segment->p_memsz;
    return whole_pages(bytes);
}

static const Elf64_Sym *library_symbol(const struct image *image, size_t index, const char **name)
{
    Elf_Scn *section = elf_file_section(image->library.elf, ".dynsym");
    const Elf_Data *data = elf_getdata(section, NULL);

    if (!data || index >= data->d_size / sizeof(Elf64_Sym))
        return NULL;
    const Elf64_Sym *symbol = (const Elf64_Sym *)data->d_buf + index;
    *name = elf_strptr(image->library.elf, elf64_getshdr(section)->sh_link, symbol->st_name);
    return *name ? symbol : NULL;
}

/* A function that is chosen at run time stays 0, until the library binds its calls to
 * libc itself. */
static void find_imports(struct image *image, const GArray *modules)
{
    const char *name;

    for (const Elf64_Sym *symbol; (symbol = library_symbol(image, image->imports->len, &name));) {
        struct host_symbol found = symbol->st_shndx == SHN_UNDEF && *name
                                       ? host_modules_find(modules, name)
                                       : (struct host_symbol){0};
        uint64_t address = found.type == STT_GNU_IFUNC ? 0 : found.address;
        g_array_append_val(image->imports, address);
    }
}

bool image_open(struct image *image, const GArray *modules, GError **error)
{
    g_autofree char *path = library_find_named(ATTACH_LIBRARY, error);
    g_autofree char *libunwind = library_find_libunwind();

    *image = (struct image){.imports = array_new(uint64_t)};
    elf_version(EV_CURRENT);
    if (!path)
        return false;
    image->libunwind.elf = elf_file_open(NULL, libunwind, NULL);
    image->library =
        (struct image_file){elf_file_open(NULL, path, NULL), loaded_bytes(image->libunwind.elf)};
    Elf *elf = image->library.elf;
    const Elf_Data *stub =
        loaded_bytes(elf) ? elf_getdata(elf_file_section(elf, ATTACH_STUB_SECTION), NULL) : NULL;
    if (!stub || stub->d_size < sizeof(struct attach_mark) ||
        ((const struct attach_mark *)stub->d_buf)->magic != ATTACH_STUB_MAGIC)
        return set_error(error, "%s is damaged. Install heapjam again", path);

    image->stub = g_bytes_new(stub->d_buf, stub->d_size);
    image->entry = image->library.start + elf64_getehdr(elf)->e_entry;
    image->control = image->library.start + loaded_bytes(elf);
    image->bytes = image->control + whole_pages(sizeof(struct attach_control));
    for (const Elf64_Phdr *segment = NULL; (segment = next_segment(elf, segment));) {
        const Bytef *content = (const Bytef *)elf_rawfile(elf, NULL) + segment->p_offset;
        image->checksum = (uint32_t)crc32(image->checksum, content, (uInt)segment->p_filesz);
        if (segment->p_flags & PF_W && !image->writable)
            image->writable =
                image->library.start + segment->p_vaddr - segment->p_vaddr % (size_t)getpagesize();
    }
    find_imports(image, modules);
    return true;
}

void image_close(struct image *image)
{
    elf_end(image->libunwind.elf);
    elf_end(image->library.elf);
    g_clear_pointer(&image->stub, g_bytes_unref);
    g_clear_pointer(&image->imports, g_array_unref);
}

static uint64_t tls_function(const struct image *image)
{
    const Elf64_Sym *symbol;
    const char *name;

    for (size_t i = 0; (symbol = library_symbol(image, i, &name)); i++)
        if (strcmp(name, ATTACH_TLS_FUNCTION) == 0)
            return symbol->st_value;
    return 0;
}

/* `memory` is a copy of the library, as it is to lie at `bias`. */
static void relocate(const struct image *image, const char *section, char *memory, uint64_t bias)
{
    const Elf_Data *data = elf_getdata(elf_file_section(image->library.elf, section), NULL);

    for (size_t i = 0; data && i < data->d_size / sizeof(Elf64_Rela); i++) {
        const Elf64_Rela *each = (const Elf64_Rela *)data->d_buf + i;
        enum relocation_kind kind = arch_relocation_kind(ELF64_R_TYPE(each->r_info));
        uint64_t *word = (uint64_t *)(memory + each->r_offset), addend = (uint64_t)each->r_addend;
        size_t index = ELF64_R_SYM(each->r_info);
        const char *name;
        const Elf64_Sym *symbol = index ? library_symbol(image, index, &name) : NULL;

        if (kind == RELOCATION_RELATIVE) {
            *word = bias + addend;
        } else if (kind == RELOCATION_TLS_DESCRIPTOR) {
            word[0] = bias + tls_function(image);
            word[1] = (symbol ? symbol->st_value : 0) + addend;
        } else if (kind != RELOCATION_OTHER && symbol) {
            *word = addend + (symbol->st_shndx == SHN_UNDEF
                                  ? g_array_index(image->imports, uint64_t, index)
                                  : bias + symbol->st_value);
        }
    }
}

static bool write_file(const struct image *image, struct image_file file,
                       const struct target *target, uint64_t address)
{
    g_autofree char *memory = g_malloc0(loaded_bytes(file.elf));
    bool is_written = true;

    for (const Elf64_Phdr *segment = NULL; (segment = next_segment(file.elf, segment));)
        memcpy(memory + segment->p_vaddr, elf_rawfile(file.elf, NULL) + segment->p_offset,
               segment->p_filesz);
    if (file.elf == image->library.elf) {
        relocate(image, ".rela.dyn", memory, address + file.start);
        relocate(image, ".rela.plt", memory, address + file.start);
    }
    for (const Elf64_Phdr *segment = NULL; (segment = next_segment(file.elf, segment));)
        is_written &= target_write(target, address + file.start + segment->p_vaddr,
                                   memory + segment->p_vaddr, segment->p_filesz);
    return is_written; // NOLINT(clang-analyzer-unix.Malloc): it misses g_autofree
}

bool image_write(const struct image *image, const struct target *target, uint64_t address)
{
    return write_file(image, image->libunwind, target, address) &&
           write_file(image, image->library, target, address);
}
