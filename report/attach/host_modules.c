/* The loaded objects of a running process.
 *
 * The loader may be changing all this, so nothing that is read is trusted to be whole. */
#include "report/attach/attach.h"

#include <link.h>
#include <string.h>
#include <unistd.h>

#include "report/arch/arch.h"

enum {
    ITEMS_MAX = 1 << 22, /* of any table */
    TABLE_BYTES_MAX = 1 << 28,
    MODULES_MAX = 1 << 14,
    VERSION_HIDDEN = 0x8000,
};

static GArray *read_array(const struct target *target, uint64_t address, size_t count,
                          guint item_bytes)
{
    GArray *array = g_array_new(FALSE, FALSE, item_bytes);

    g_array_set_size(array, (guint)MIN(count, ITEMS_MAX));
    if (!target_read(target, address, array->data, (size_t)array->len * item_bytes))
        g_array_set_size(array, 0);
    return array;
}

static uint32_t read_word(const struct host_module *module, uint64_t table, uint64_t index)
{
    uint32_t word = 0;
    target_read(module->target, table + index * sizeof word, &word, sizeof word);
    return word;
}

static GArray *read_program_headers(const struct target *target, const struct mapping *first)
{
    Elf64_Ehdr header;
    bool is_ours = target_read(target, first->range.start, &header, sizeof header) &&
                   memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
                   header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_machine == arch_elf_machine;

    return read_array(target, first->range.start + (is_ours ? header.e_phoff : 0),
                      is_ours ? header.e_phnum : 0, sizeof(Elf64_Phdr));
}

GArray *host_module_segments(const struct host_module *module)
{
    const struct mapping *first = target_mapping_at(module->target, module->dynamic);

    while (first && first > (const struct mapping *)module->target->mappings->data &&
           (first->offset || first->path != module->path || first[-1].path == module->path))
        first--;
    GArray *segments = first ? read_program_headers(module->target, first) : array_new(Elf64_Phdr);
    for (guint i = segments->len; i--;)
        if (g_array_index(segments, Elf64_Phdr, i).p_type != PT_LOAD)
            g_array_remove_index(segments, i);
    return segments;
}

static struct host_module module_at(const struct target *target, uint64_t bias, uint64_t dynamic)
{
    const struct mapping *mapping = target_mapping_at(target, dynamic);
    uint64_t values[DT_NUM] = {0}, gnu_hash = 0, versions = 0, relative = 0;
    Elf64_Dyn entry;

    for (uint64_t at = dynamic;
         mapping && target_read(target, at, &entry, sizeof entry) && entry.d_tag;
         at += sizeof entry) {
        if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
            values[entry.d_tag] = entry.d_un.d_val;
        gnu_hash = entry.d_tag == DT_GNU_HASH ? entry.d_un.d_val : gnu_hash;
        versions = entry.d_tag == DT_VERSYM ? entry.d_un.d_val : versions;
        relative = entry.d_tag == DT_RELACOUNT ? entry.d_un.d_val : relative;
    }
    /* The loader adds the bias to those in place, unless they are read-only. */
    uint64_t shift = values[DT_STRTAB] < bias && (int64_t)bias > 0 ? bias : 0;
    uint64_t ordinary = values[DT_RELA] + shift, plt = values[DT_JMPREL] + shift;
    return (struct host_module){
        .target = target,
        .path = mapping ? mapping->path : "",
        .bias = bias,
        .dynamic = dynamic,
        .is_libc = mapping && mapping_is_libc(mapping),
        .symbols = values[DT_SYMTAB] + shift,
        .strings = values[DT_STRTAB] + shift,
        .string_bytes = values[DT_STRSZ],
        .gnu_hash = gnu_hash ? gnu_hash + shift : 0,
        .sysv_hash = values[DT_HASH] ? values[DT_HASH] + shift : 0,
        .versions = versions ? versions + shift : 0,
        .relocations = {{ordinary + relative * sizeof(Elf64_Rela), ordinary + values[DT_RELASZ]},
                        {plt, plt + values[DT_PLTRELSZ]}},
    };
}

static bool read_symbol(const struct host_module *module, uint64_t index, Elf64_Sym *symbol,
                        struct host_import *named)
{
    /* The name may end where its mapping does, so a short read will do. */
    memset(named->name, 0, sizeof named->name);
    if (!target_read(module->target, module->symbols + index * sizeof *symbol, symbol,
                     sizeof *symbol))
        return false;
    target_read(module->target, module->strings + symbol->st_name, named->name,
                sizeof named->name - 1);
    return true;
}

/* The indices of the symbols that could have this name. */
static struct range candidates(const struct host_module *module, const char *name)
{
    uint32_t header[4]; /* the buckets, the first symbol in them, and the words of the filter */

    if (!module->gnu_hash ||
        !target_read(module->target, module->gnu_hash, header, sizeof header) || !header[0])
        return (struct range){0, module->sysv_hash ? read_word(module, module->sysv_hash, 1) : 0};

    uint64_t buckets = module->gnu_hash + sizeof header + header[2] * sizeof(uint64_t);
    /* g_str_hash() is documented to be this very function. */
    uint32_t first = read_word(module, buckets, g_str_hash(name) % header[0]), last = first;
    while (first && last - first < MODULES_MAX &&
           !(read_word(module, buckets, (uint64_t)header[0] + last - header[1]) & 1))
        last++;
    return (struct range){first, first ? last + 1 : 0};
}

static struct host_symbol find_in(const struct host_module *module, const char *name)
{
    struct range indices = candidates(module, name);
    struct host_import named;
    Elf64_Sym symbol;

    for (uint64_t i = indices.start; i < indices.end && read_symbol(module, i, &symbol, &named);
         i++) {
        uint16_t version = 0;
        if (symbol.st_shndx == SHN_UNDEF || strcmp(named.name, name) != 0)
            continue;
        if (module->versions)
            target_read(module->target, module->versions + i * sizeof version, &version,
                        sizeof version);
        if (!(version & VERSION_HIDDEN))
            return (struct host_symbol){module, module->bias + symbol.st_value,
                                        ELF64_ST_TYPE(symbol.st_info), version > VER_NDX_GLOBAL};
    }
    return (struct host_symbol){0};
}

struct host_symbol host_modules_find(const GArray *modules, const char *name)
{
    struct host_symbol symbol = {0};

    for (guint i = 0; i < modules->len && !symbol.module; i++)
        if (g_array_index(modules, struct host_module, i).is_permanent)
            symbol = find_in(&g_array_index(modules, struct host_module, i), name);
    return symbol;
}

static struct host_module find_loader(const struct target *target)
{
    const struct mapping *first = target_mapping_named(target, "ld-linux");

    first = first ? first : target_mapping_named(target, "ld-2.");
    g_autoptr(GArray) segments = first ? read_program_headers(target, first) : NULL;
    for (guint i = 0; segments && i < segments->len; i++) {
        const Elf64_Phdr *segment = &g_array_index(segments, Elf64_Phdr, i);
        if (segment->p_type == PT_DYNAMIC)
            return module_at(target, first->range.start, first->range.start + segment->p_vaddr);
    }
    return (struct host_module){.target = target};
}

GArray *host_modules_read(struct target *target)
{
    GArray *modules = array_new(struct host_module);
    struct r_debug debug = {0};
    struct link_map map;
    guint permanent = 0;

    target_read_mappings(target);
    struct host_module loader = find_loader(target);
    target_read(target, find_in(&loader, "_r_debug").address, &debug, sizeof debug);
    /* An entry that doesn't point back has been freed meanwhile, and what follows it is unknown. */
    for (struct link_map *at = debug.r_map, *previous = NULL;
         at && modules->len < MODULES_MAX && target_read(target, (uintptr_t)at, &map, sizeof map) &&
         map.l_prev == previous;
         previous = at, at = map.l_next) {
        struct host_module module = module_at(target, map.l_addr, (uintptr_t)map.l_ld);
        module.is_program = !modules->len;
        module.is_loader = module.dynamic == loader.dynamic;
        g_array_append_val(modules, module);
        /* Those that are opened later come after all that the program started with. */
        permanent = module.is_libc || module.is_loader ? modules->len : permanent;
    }
    while (permanent--)
        g_array_index(modules, struct host_module, permanent).is_permanent = true;
    return modules;
}

/* As far as it can be read. */
static GByteArray *read_bytes(const struct target *target, uint64_t address, uint64_t size)
{
    GByteArray *bytes =
        g_byte_array_set_size(g_byte_array_new(), (guint)MIN(size, TABLE_BYTES_MAX));
    ssize_t got = pread(target->memory, bytes->data, bytes->len, (off_t)address);

    return g_byte_array_set_size(bytes, (guint)MAX(got, 0));
}

static void add_imports(GArray *imports, const struct host_module *module,
                        const GByteArray *strings, struct range table)
{
    g_autoptr(GArray) list = read_array(
        module->target, table.start,
        saturated_difference(table.end, table.start) / sizeof(Elf64_Rela), sizeof(Elf64_Rela));
    uint64_t last = 0;

    array_for_each(const Elf64_Rela, each, list)
        keep_max(&last, ELF64_R_SYM(each->r_info));
    g_autoptr(GArray) symbols =
        read_array(module->target, module->symbols, last + 1, sizeof(Elf64_Sym));
    array_for_each(const Elf64_Rela, each, list) {
        enum relocation_kind kind = arch_relocation_kind(ELF64_R_TYPE(each->r_info));
        if ((kind != RELOCATION_PLT && kind != RELOCATION_GOT) ||
            ELF64_R_SYM(each->r_info) >= symbols->len)
            continue;
        const Elf64_Sym *symbol = &g_array_index(symbols, Elf64_Sym, ELF64_R_SYM(each->r_info));
        struct host_import import = {module->bias + each->r_offset,
                                     .is_in_plt = kind == RELOCATION_PLT,
                                     .is_function = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC,
                                     .is_defined = symbol->st_shndx != SHN_UNDEF};
        if (symbol->st_name < strings->len)
            memcpy(import.name, strings->data + symbol->st_name,
                   MIN(sizeof import.name - 1, strings->len - symbol->st_name));
        g_array_append_val(imports, import);
    }
}

/* The tables are read whole, since a large program has tens of thousands of imports. */
GArray *host_module_imports(const struct host_module *module)
{
    g_autoptr(GByteArray) strings =
        read_bytes(module->target, module->strings, module->string_bytes);
    GArray *imports = array_new(struct host_import);

    for (size_t i = 0; i < G_N_ELEMENTS(module->relocations); i++)
        add_imports(imports, module, strings, module->relocations[i]);
    return imports;
}
