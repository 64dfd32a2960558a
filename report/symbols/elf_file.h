/* Opens an ELF file, and tells what it holds. The caller releases it with elf_end(). */
#ifndef REPORT_SYMBOLS_ELF_FILE_H
#define REPORT_SYMBOLS_ELF_FILE_H

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

/* NULL unless it is a regular ELF file. The arguments are those of root_open(). */
Elf *elf_file_open(const char *root, const char *path, char **real_path);

/* Whether the section is there with its content, as .text is not in a debug file. `elf` may be
 * NULL. */
bool elf_file_has(Elf *elf, const char *section);
bool elf_file_has_dwarf(Elf *elf);
Elf_Scn *elf_file_section(Elf *elf, const char *name);

/* The CPU that it is for. It is EM_NONE if `elf` is NULL. */
unsigned elf_file_machine(Elf *elf);

/* Each is an interned string in hexadecimal, or NULL if there is none. */
const char *elf_file_build_id(Elf *elf);
const char *build_id_text(const uint8_t *bytes, size_t size);

#endif
