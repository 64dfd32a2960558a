#include "report/attach/string_functions.h"

#include "report/arch/arch.h"
#include "report/arch/thread.h"

enum {
    NEIGHBOUR_BYTES = 512, /* from one version of a function to the next */
};

static bool imports_string_function(Elf *elf, Elf_Scn *relocations, size_t index)
{
    static const char *const names[] = {"memcpy", "memmove", "memset", NULL};
    GElf_Shdr header;
    GElf_Sym symbol;
    Elf_Scn *symbols =
        index && gelf_getshdr(relocations, &header) ? elf_getscn(elf, header.sh_link) : NULL;
    const char *name = symbols && gelf_getshdr(symbols, &header) &&
                               gelf_getsym(elf_getdata(symbols, NULL), (int)index, &symbol)
                           ? elf_strptr(elf, header.sh_link, symbol.st_name)
                           : NULL;
    return name && g_strv_contains(names, name);
}

/* libc has each in a version for each CPU, and its own slots say which it chose. On aarch64 it has
 * none for three of them, but their callers do. */
void string_functions_find(const struct string_functions *functions, Dwfl_Module *module)
{
    GElf_Addr bias;
    Elf *elf = dwfl_module_getelf(module, &bias);

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Rela relocation;
        uint64_t address;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; gelf_getrela(data, i, &relocation); i++)
            if ((GELF_R_TYPE(relocation.r_info) == arch_chosen_function_relocation ||
                 imports_string_function(elf, section, GELF_R_SYM(relocation.r_info))) &&
                target_read(functions->target, relocation.r_offset + bias, &address,
                            sizeof address))
                g_array_append_val(functions->addresses, address);
    }
}

/* They leave the stack alone, so one row of the unwind table covers each. */
static struct range row_at(Dwfl_Module *libc, uint64_t address)
{
    Dwarf_Addr bias, start, end;
    Dwarf_CFI *table = dwfl_module_eh_cfi(libc, &bias);
    g_autofree Dwarf_Frame *row = NULL;

    if (!table || dwarf_cfi_addrframe(table, address - bias, &row) != 0)
        return (struct range){0};
    dwarf_frame_info(row, &start, &end, NULL);
    return (struct range){start + bias, end + bias};
}

/* The version for a CPU without ERMS is only a beginning, and goes on in the one after it. */
static bool goes_on_in(const struct string_functions *functions, uint64_t function,
                       struct range body)
{
    uint8_t bytes[NEIGHBOUR_BYTES];
    struct decoded_jump jump;

    if (body.start - function > sizeof bytes)
        return false;
    size_t size = row_at(functions->libc, function).end - function;
    if (size > sizeof bytes || !target_read(functions->target, function, bytes, size))
        return false;
    for (size_t at = 0; at < size; at += arch_instruction_alignment)
        if (arch_decode_jump((struct machine_code){bytes + at, size - at, function + at}, &jump) &&
            range_has(body, jump.target))
            return true;
    return false;
}

bool string_functions_have(const struct string_functions *functions, uint64_t address)
{
    struct range body = row_at(functions->libc, address);

    for (guint i = 0; i < functions->addresses->len; i++) {
        uint64_t function = g_array_index(functions->addresses, uint64_t, i);
        if (range_has(body, function) || goes_on_in(functions, function, body))
            return true;
    }
    return false;
}
