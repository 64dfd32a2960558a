/* Opens ELF files, and tells what they hold. */
#include "report/symbols/internal.h"

#include <elfutils/libdwelf.h>
#include <lzma.h>
#include <unistd.h>

#include "report/system/system.h"

Elf *elf_file_open(const char *root, const char *path, char **real_path)
{
    struct stat status;
    int fd = root_open(root, path, &status, real_path);
    if (fd < 0)
        return NULL;

    /* Files in /proc have no size, and reading some has side effects. */
    Elf *elf =
        status.st_size >= (off_t)sizeof(Elf64_Ehdr) ? elf_begin(fd, ELF_C_READ_MMAP, NULL) : NULL;
    if (elf_kind(elf) == ELF_K_ELF)
        elf_cntl(elf, ELF_C_FDREAD); /* so that thousands of modules need no descriptors */
    else
        g_clear_pointer(&elf, elf_end);
    close(fd);
    return elf;
}

Elf_Scn *elf_file_section(Elf *elf, const char *name)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), name) == 0)
            return section;
    }
    return NULL;
}

bool elf_file_has(Elf *elf, const char *section)
{
    return elf_file_section(elf, section);
}

bool elf_file_has_dwarf(Elf *elf)
{
    return elf_file_has(elf, ".debug_info") || elf_file_has(elf, ".zdebug_info");
}

unsigned elf_file_machine(Elf *elf)
{
    GElf_Ehdr header;
    return gelf_getehdr(elf, &header) ? header.e_machine : EM_NONE;
}

const char *build_id_text(const uint8_t *bytes, size_t size)
{
    g_autoptr(GString) text = g_string_new(NULL);
    /* A capture keeps no more than this. */
    for (size_t i = 0; i < MIN(size, CAPTURE_BUILD_ID_MAX); i++)
        g_string_append_printf(text, "%02x", bytes[i]);
    return intern_string(text->str);
}

const char *elf_file_build_id(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &bytes) : 0;
    return size > 0 ? build_id_text(bytes, (size_t)size) : NULL;
}

/* .gnu_debugdata. */

enum {
    STEP_BYTES = 256 << 10,
    BYTES_MAX = 256 << 20, /* of the result, and of the decoder's memory */
};

Elf *mini_debug_open(Elf *code, void **bytes)
{
    Elf_Scn *section = elf_file_section(code, ".gnu_debugdata");
    Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!data || !data->d_buf)
        return NULL;

    lzma_ret result = lzma_stream_decoder(&stream, BYTES_MAX, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    while (result == LZMA_OK && stream.total_out < BYTES_MAX) {
        *bytes = g_realloc(*bytes, stream.total_out + STEP_BYTES);
        stream.next_out = (uint8_t *)*bytes + stream.total_out;
        stream.avail_out = STEP_BYTES;
        result = lzma_code(&stream, LZMA_FINISH);
    }
    size_t size = stream.total_out;
    lzma_end(&stream);
    return result == LZMA_STREAM_END ? elf_memory(*bytes, size) : NULL;
}
