#include "report/symbols/jumps.h"

#include "report/arch/arch.h"
#include "report/symbols/elf_file.h"

/* The code from `address` to the end of its segment. */
static struct machine_code code_at(Elf *elf, uint64_t address)
{
    size_t size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    GElf_Phdr segment;

    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t skipped = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && skipped < segment.p_filesz &&
            segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset)
            return (struct machine_code){file + segment.p_offset + skipped,
                                         segment.p_filesz - skipped, address};
    }
    return (struct machine_code){0};
}

/* The symbol whose address the dynamic linker writes to a slot of the GOT. */
static const char *slot_symbol(Elf *elf, uint64_t slot)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header, symbols_header;
        GElf_Rela relocation;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *relocations = elf_getdata(section, NULL);
        Elf_Scn *symbols = elf_getscn(elf, header.sh_link);
        for (int i = 0; gelf_getrela(relocations, i, &relocation); i++)
            if (relocation.r_offset == slot && gelf_getshdr(symbols, &symbols_header) &&
                gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(relocation.r_info),
                            &symbol))
                return elf_strptr(elf, symbols_header.sh_link, symbol.st_name);
    }
    return NULL;
}

static void name_destination(const struct image *image, uint64_t destination, struct jump *jump)
{
    const struct span *symbol = symtab_at(image->symtab, destination);
    if (symbol && symbol->start == destination) {
        jump->symbol = symbol->item;
        jump->address = destination;
        return;
    }
    uint64_t slot;
    if (arch_decode_plt_entry(code_at(image->code, destination), &slot))
        jump->symbol = slot_symbol(image->code, slot);
}

static void add_jump(GArray *jumps, const struct image *image, Dwarf_Die *function,
                     struct machine_code at)
{
    struct decoded_jump decoded;
    if (!arch_decode_jump(at, &decoded))
        return;

    struct jump jump = {.start = at.address, .end = decoded.end};
    if (decoded.through_slot)
        jump.symbol = slot_symbol(image->code, decoded.target);
    else if (dwarf_haspc(function, decoded.target) == 0)
        name_destination(image, decoded.target, &jump);
    if (jump.symbol)
        g_array_append_val(jumps, jump);
}

bool jumps_can_be_found(const struct image *image)
{
    return elf_file_machine(image->code) == arch_elf_machine;
}

GArray *jumps_out_of(const struct image *image, Dwarf_Die *function)
{
    GArray *jumps = g_array_new(FALSE, FALSE, sizeof(struct jump));
    Dwarf_Addr base, start, end;

    for (ptrdiff_t range = 0; (range = dwarf_ranges(function, range, &base, &start, &end)) > 0;) {
        struct machine_code code = code_at(image->code, start);
        size_t size = MIN(code.size, end - start);
        for (size_t at = 0; at < size; at += arch_instruction_alignment)
            add_jump(jumps, image, function,
                     (struct machine_code){code.bytes + at, size - at, code.address + at});
    }
    return jumps;
}
