#include "report/symbols/jumps.h"

#include <string.h>

enum {
    DISPLACEMENT_BYTES = 4,
    JMP = 0xe9,
    JCC_ESCAPE = 0x0f,
    JCC_FIRST = 0x80,
    JCC_LAST = 0x8f,
};

#define JMP_THROUGH_SLOT "\xff\x25"
#define ENDBR64 "\xf3\x0f\x1e\xfa"
#define BND "\xf2"

/* The code from `address` to the end of its segment. */
struct code {
    const uint8_t *bytes;
    size_t size;
    uint64_t address;
};

static struct code code_at(Elf *elf, uint64_t address)
{
    size_t size;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &size);
    GElf_Phdr segment;

    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++) {
        uint64_t skipped = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && skipped < segment.p_filesz &&
            segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset)
            return (struct code){file + segment.p_offset + skipped, segment.p_filesz - skipped,
                                 address};
    }
    return (struct code){0};
}

static void advance(struct code *code, size_t bytes)
{
    *code = (struct code){code->bytes + bytes, code->size - bytes, code->address + bytes};
}

static bool take(struct code *code, const char *opcode)
{
    if (!code->bytes || code->size < strlen(opcode) + DISPLACEMENT_BYTES ||
        memcmp(code->bytes, opcode, strlen(opcode)) != 0)
        return false;
    advance(code, strlen(opcode));
    return true;
}

static bool take_direct_jump(struct code *code)
{
    if (take(code, (const char[]){(char)JMP, 0}))
        return true;
    return code->size > 1 && code->bytes[1] >= JCC_FIRST && code->bytes[1] <= JCC_LAST &&
           take(code, (const char[]){JCC_ESCAPE, (char)code->bytes[1], 0});
}

static uint64_t take_destination(struct code *code)
{
    int32_t displacement;
    memcpy(&displacement, code->bytes, sizeof displacement);
    advance(code, sizeof displacement);
    return code->address + (uint64_t)(int64_t)displacement;
}

/* The symbol whose address the loader writes to a slot. */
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
    struct code stub = code_at(image->code, destination);
    take(&stub, ENDBR64);
    take(&stub, BND);
    if (take(&stub, JMP_THROUGH_SLOT))
        jump->symbol = slot_symbol(image->code, take_destination(&stub));
}

static void add_jump(GArray *jumps, const struct image *image, Dwarf_Die *function, struct code at)
{
    struct jump jump = {.start = at.address};

    if (take(&at, JMP_THROUGH_SLOT)) {
        jump.symbol = slot_symbol(image->code, take_destination(&at));
    } else if (take_direct_jump(&at)) {
        uint64_t destination = take_destination(&at);
        if (dwarf_haspc(function, destination) == 0)
            name_destination(image, destination, &jump);
    }
    jump.end = at.address;
    if (jump.symbol)
        g_array_append_val(jumps, jump);
}

GArray *jumps_out_of(const struct image *image, Dwarf_Die *function)
{
    GArray *jumps = g_array_new(FALSE, FALSE, sizeof(struct jump));
    Dwarf_Addr base, start, end;

    for (ptrdiff_t range = 0; (range = dwarf_ranges(function, range, &base, &start, &end)) > 0;) {
        struct code code = code_at(image->code, start);
        for (code.size = MIN(code.size, end - start); code.size; advance(&code, 1))
            add_jump(jumps, image, function, code);
    }
    return jumps;
}
