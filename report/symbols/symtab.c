/* A module's ELF symbols, sorted by address. */
#include "report/symbols/internal.h"

#include <string.h>

/* Address ranges, sorted once and then searched. */

GArray *spans_new(void)
{
    return array_new(struct span);
}

void spans_add(GArray *spans, struct span span)
{
    if (span.start && span.start < span.end)
        g_array_append_val(spans, span);
}

static int by_start(const void *left, const void *right)
{
    const struct span *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return ASCENDING(a->rank, b->rank);
}

void spans_sort(GArray *spans)
{
    g_array_sort(spans, by_start);
}

const struct span *spans_before(const GArray *spans, uint64_t address)
{
    guint low = 0, high = spans->len;
    while (low < high) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(spans, struct span, middle).start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &g_array_index(spans, struct span, low - 1) : NULL;
}

const struct span *spans_find(const GArray *spans, uint64_t address)
{
    const struct span *span = spans_before(spans, address);
    return span && address < span->end ? span : NULL;
}

struct symtab {
    Elf *files[2];
    GArray *functions;
    GHashTable *globals, *locals; /* name to address, which is 0 if imported or ambiguous */
};

/* Walks the symbols of some files. Start with `files` and `file_count` set, and the rest zero. */
struct cursor {
    Elf *const *files;
    size_t file_count;
    bool only_dynamic;

    Elf_Scn *section;
    GElf_Shdr header;
    Elf_Data *data;
    int index;

    GElf_Sym symbol;
    const char *name;
};

static bool next_table(struct cursor *at)
{
    for (; at->file_count; at->files++, at->file_count--) {
        while (*at->files && (at->section = elf_nextscn(*at->files, at->section))) {
            if (!gelf_getshdr(at->section, &at->header))
                continue;
            if (at->header.sh_type == SHT_DYNSYM ||
                (at->header.sh_type == SHT_SYMTAB && !at->only_dynamic)) {
                at->data = elf_getdata(at->section, NULL);
                at->index = 0;
                return true;
            }
        }
    }
    return false;
}

static bool next_symbol(struct cursor *at)
{
    do {
        while (!gelf_getsym(at->data, at->index++, &at->symbol))
            if (!next_table(at))
                return false;
        at->name = elf_strptr(*at->files, at->header.sh_link, at->symbol.st_name);
    } while (!at->name || !*at->name);
    return true;
}

static struct cursor all_symbols(const struct symtab *symtab)
{
    return (struct cursor){.files = symtab->files, .file_count = G_N_ELEMENTS(symtab->files)};
}

static bool is_function(const GElf_Sym *symbol)
{
    return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

static bool is_local(const GElf_Sym *symbol)
{
    return GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
}

/* Ranks a function's aliases, to pick the one that its callers most likely wrote: global first,
 * then without a version, then with the fewest leading underscores, then the shortest. */
static unsigned alias_rank(const struct cursor *at)
{
    unsigned underscores = (unsigned)MIN(strspn(at->name, "_"), 3);
    return (unsigned)!is_local(&at->symbol) << 20 | (unsigned)!strchr(at->name, '@') << 19 |
           (3 - underscores) << 16 | (UINT16_MAX - (unsigned)strnlen(at->name, UINT16_MAX));
}

struct symtab *symtab_new(Elf *code, Elf *debug)
{
    struct symtab *symtab = g_new(struct symtab, 1);
    *symtab = (struct symtab){.files = {code, debug}, .functions = spans_new()};

    for (struct cursor at = all_symbols(symtab); next_symbol(&at);)
        if (is_function(&at.symbol))
            spans_add(symtab->functions,
                      (struct span){at.symbol.st_value, at.symbol.st_value + at.symbol.st_size,
                                    at.name, alias_rank(&at)});
    spans_sort(symtab->functions);
    return symtab;
}

void symtab_free(struct symtab *symtab)
{
    g_array_unref(symtab->functions);
    g_clear_pointer(&symtab->globals, g_hash_table_unref);
    g_clear_pointer(&symtab->locals, g_hash_table_unref);
    g_free(symtab);
}

const struct span *symtab_at(const struct symtab *symtab, uint64_t address)
{
    return spans_find(symtab->functions, address);
}

static void index_names(struct symtab *symtab)
{
    symtab->globals = g_hash_table_new(g_str_hash, g_str_equal);
    symtab->locals = g_hash_table_new(g_str_hash, g_str_equal);

    for (struct cursor at = all_symbols(symtab); next_symbol(&at);) {
        GHashTable *names = is_local(&at.symbol) ? symtab->locals : symtab->globals;
        void *address = is_function(&at.symbol) ? (void *)at.symbol.st_value : NULL, *earlier;
        if (g_hash_table_lookup_extended(names, at.name, NULL, &earlier) && earlier != address)
            address = NULL;
        g_hash_table_insert(names, (void *)at.name, address);
    }
}

uint64_t symtab_lookup(struct symtab *symtab, const char *name)
{
    void *address;
    if (!symtab->globals)
        index_names(symtab);
    /* The linker makes hidden functions local. */
    if (!g_hash_table_lookup_extended(symtab->globals, name, NULL, &address))
        address = g_hash_table_lookup(symtab->locals, name);
    return (uintptr_t)address;
}

const char *symtab_ending_in(const struct symtab *symtab, const char *ending)
{
    const char *shortest = NULL;
    for (struct cursor at = all_symbols(symtab); next_symbol(&at);)
        if (at.symbol.st_shndx != SHN_UNDEF && g_str_has_suffix(at.name, ending) &&
            (!shortest || strlen(at.name) < strlen(shortest)))
            shortest = at.name;
    return shortest;
}

GHashTable *file_exports(Elf *code)
{
    GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);
    struct cursor at = {.files = &code, .file_count = 1, .only_dynamic = true};

    while (next_symbol(&at))
        if (at.symbol.st_shndx != SHN_UNDEF)
            g_hash_table_add(names, (void *)at.name);
    return names;
}
