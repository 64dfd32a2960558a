/* Restores the frames of functions that made a tail call. */
#include "report/symbols/internal.h"

#include <dwarf.h>
#include <string.h>

#include "collector/hash.h"
#include "report/arch/arch.h"

/* Finds, in machine code, the jumps that leave a function for the start of another. */

struct jump {
    uint64_t start, end; /* of the instruction */
    const char *symbol;
    uint64_t address; /* of the symbol; 0 if it is imported */
};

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

/* Whether the image has its code, and that is for the one CPU whose instructions we decode. */
static bool jumps_can_be_found(const struct image *image)
{
    return elf_file_machine(image->code) == arch_elf_machine;
}

/* Returns an array of struct jump. It tries every address at which an instruction could start, so
 * the middle of one may be taken for a jump, if by chance it points at a symbol. */
static GArray *jumps_out_of(const struct image *image, Dwarf_Die *function)
{
    GArray *jumps = array_new(struct jump);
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

/* Where the calls and jumps in a capture's modules go. */

/* Each field is NULL or 0 unless it is certain. */
struct target {
    uint64_t from;      /* an address within the instruction */
    const char *symbol; /* an interned string */
    unsigned entry;     /* the operation, if this is an entry point of the allocator */
    struct image *image;
    struct scope *function; /* NULL for an entry point */
};

struct tail_calls {
    struct modules *modules;
    const char *prefix;
    GHashTable *jumps; /* struct scope to GArray */
    GHashTable *cache; /* struct missing_frames */
};

/* The one module that exports a symbol. If several do, the capture doesn't say which was used. */
static struct image *only_exporter(struct tail_calls *state, const char *symbol)
{
    struct image *exporter = NULL;

    for (size_t i = 1; i < state->modules->capture->module_count; i++) {
        struct image *image = modules_image(state->modules, i);
        if (image == exporter || !image_exports(image, symbol))
            continue;
        if (exporter)
            return NULL;
        exporter = image;
    }
    return exporter;
}

/* Whether the program defines its own operator new or delete. That is an ordinary function and no
 * entry point, unless it comes from an allocator that is linked into the program. */
static bool is_replaced_operator(struct image *image, const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z") && symtab_lookup(image->symtab, symbol) &&
           !image_has_allocator(image, NULL);
}

/* `address` is where the symbol is in `image`, or 0 to look it up as the linker did. */
static struct target target_named(struct tail_calls *state, struct image *image, const char *symbol,
                                  uint64_t address)
{
    struct target target = {.symbol = intern_string(symbol)};
    if (!target.symbol)
        return target;
    target.entry = entry_point_operation(symbol, state->prefix);
    if (target.entry && !is_replaced_operator(image, symbol))
        return target;

    target.entry = OP_NONE;
    if (!address)
        address = symtab_lookup(image->symtab, symbol);
    /* Another module can replace even a library's own function, if that is exported. */
    if (!address || (!(image->flags & MODULE_PROGRAM) && image_exports(image, symbol))) {
        image = only_exporter(state, symbol);
        if (!image)
            return target;
        image_read(image);
        address = symtab_lookup(image->symtab, symbol);
    }
    if (address) {
        target.image = image;
        target.function = units_function_at(image->units, address);
    }
    return target;
}

/* The code of a static function, unless the compiler made several copies of it. */
static uint64_t only_copy_address(struct unit *unit, Dwarf_Die *origin)
{
    uint64_t address = 0;

    ptr_array_for_each(struct scope, scope, unit->scopes) {
        Dwarf_Die own;
        if (scope->outer ||
            !(die_reference(&scope->die, DW_AT_abstract_origin, &own) ||
              die_reference(&scope->die, DW_AT_specification, &own)) ||
            own.addr != origin->addr)
            continue;
        if (address)
            return 0;
        address = die_start(&scope->die);
    }
    return address;
}

static bool origin_of(struct call *call, Dwarf_Die *origin)
{
    return die_reference(&call->die, DW_AT_call_origin, origin) ||
           die_reference(&call->die, DW_AT_abstract_origin, origin);
}

static struct target target_of(struct tail_calls *state, struct image *image, struct unit *unit,
                               struct call *call)
{
    struct target target = {.from = call->address};
    Dwarf_Die origin;

    if (!origin_of(call, &origin))
        return target;
    uint64_t address = die_start(&origin);
    if (!address && !die_flag(&origin, DW_AT_external) &&
        !(address = only_copy_address(unit, &origin)))
        return target;

    target = target_named(state, image, die_linkage_name(&origin), address);
    target.from = call->address;
    /* The linker merges identical functions, so the one at this address may have another name. */
    if (target.function &&
        g_strcmp0(die_string(&origin, DW_AT_name), die_string(&target.function->die, DW_AT_name)))
        target.function = NULL;
    return target;
}

/* The target of the call that a frame made. The site must have a function. If the call is to the
 * symbol `known` (which may be NULL), only that name is returned. Nearly every call is, which saves
 * indexing the module's symbols by name. */
static struct target targets_of_call(struct tail_calls *state, const struct site *site,
                                     const char *known)
{
    struct unit *unit = site->function->unit;
    struct call *call = unit_call_returning_to(unit, site->offset + 1);
    Dwarf_Die origin;

    if (!call || !origin_of(call, &origin))
        return (struct target){0};
    if (known && g_strcmp0(die_linkage_name(&origin), known) == 0)
        return (struct target){.from = call->address, .symbol = known};
    return target_of(state, site->image, unit, call);
}

/* The entry of `jumps` that describes this instruction, or else a new, empty one. */
static struct target *target_for(GArray *jumps, const struct jump *jump)
{
    guint i = 0;
    for (; i < jumps->len; i++) {
        uint64_t from = g_array_index(jumps, struct target, i).from;
        if (from >= jump->start && from < jump->end)
            break;
    }
    g_array_set_size(jumps, MAX(jumps->len, i + 1));
    return &g_array_index(jumps, struct target, i);
}

/* Adds the jumps that DWARF omits. Clang claims to describe every call, but leaves out those to
 * built-in functions such as free. */
static void add_undescribed(struct tail_calls *state, const struct target *function, GArray *jumps)
{
    g_autoptr(GArray) found = jumps_out_of(function->image, &function->function->die);

    array_for_each(const struct jump, jump, found) {
        struct target *target = target_for(jumps, jump);
        if (!target->symbol) {
            *target = target_named(state, function->image, jump->symbol, jump->address);
            target->from = jump->end - 1;
        }
    }
}

static bool lists_all_tail_calls(struct scope *function)
{
    static const unsigned attributes[] = {DW_AT_call_all_calls, DW_AT_call_all_tail_calls,
                                          DW_AT_GNU_all_call_sites, DW_AT_GNU_all_tail_call_sites};
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        if (dwarf_hasattr(&function->die, attributes[i]))
            return true;
    return false;
}

/* A struct target for each way in which a function may end in a jump. `state` owns the array. */
static const GArray *targets_of_jumps(struct tail_calls *state, const struct target *function)
{
    struct scope *scope = function->function;
    GArray *jumps = g_hash_table_lookup(state->jumps, scope);
    if (jumps)
        return jumps;

    jumps = array_new(struct target);
    for (guint i = 0; scope->tail_calls && i < scope->tail_calls->len; i++) {
        struct target target = target_of(state, function->image, scope->unit,
                                         &g_array_index(scope->tail_calls, struct call, i));
        g_array_append_val(jumps, target);
    }
    const char *producer = die_string(&scope->unit->die, DW_AT_producer);
    bool by_gcc = producer && g_str_has_prefix(producer, "GNU ");
    if (!lists_all_tail_calls(scope) || (!by_gcc && !jumps_can_be_found(function->image)))
        g_array_set_size(jumps, jumps->len + 1); /* stands for a jump to an unknown target */
    else if (!by_gcc)
        add_undescribed(state, function, jumps);
    g_hash_table_insert(state->jumps, scope, jumps);
    return jumps;
}

/* DWARF's call-site entry names the function that a frame called. If the next frame belongs to a
 * different function, follow tail calls towards it for as long as only one path can lead there. */

enum {
    CHAIN_MAX = 32,
    SEARCH_MAX = 256, /* functions */
};

struct missing_frames {
    const struct site *caller;
    struct callee callee;
    GPtrArray *frames;
};

enum reach {
    REACH_NEVER,
    REACH_MAYBE, /* through code without debug information */
    REACH_KNOWN,
};

static guint missing_hash(const void *item)
{
    const struct missing_frames *missing = item;
    return hash_slot(
        hash_add(hash_add(0, (uintptr_t)missing->caller), (uintptr_t)missing->callee.site), 32);
}

static gboolean missing_equal(const void *left, const void *right)
{
    const struct missing_frames *a = left, *b = right;
    return a->caller == b->caller && a->callee.site == b->callee.site &&
           a->callee.operation == b->callee.operation && a->callee.adjacent == b->callee.adjacent;
}

static void missing_free(void *item)
{
    struct missing_frames *missing = item;
    g_ptr_array_unref(missing->frames);
    g_free(missing);
}

struct tail_calls *tail_calls_new(struct modules *modules, const char *prefix)
{
    struct tail_calls *tail_calls = g_new(struct tail_calls, 1);
    *tail_calls = (struct tail_calls){
        .modules = modules,
        .prefix = prefix,
        .jumps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .cache = g_hash_table_new_full(missing_hash, missing_equal, missing_free, NULL),
    };
    return tail_calls;
}

void tail_calls_free(struct tail_calls *tail_calls)
{
    g_hash_table_unref(tail_calls->jumps);
    g_hash_table_unref(tail_calls->cache);
    g_free(tail_calls);
}

/* Some entry points only jump to another. */
static bool entry_leads_to(unsigned entry, unsigned operation)
{
    static const struct {
        unsigned from, to;
    } jumps[] = {
        {OP_DELETE, OP_FREE},          {OP_DELETE, OP_SDALLOCX}, {OP_NEW, OP_MALLOC},
        {OP_REALLOCARRAY, OP_REALLOC}, {OP_RALLOCX, OP_REALLOC}, {OP_ALIGNED_ALLOC, OP_MEMALIGN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(jumps); i++)
        if (entry == jumps[i].from && operation == jumps[i].to)
            return true;
    return entry == operation;
}

static bool is_callee(const struct target *target, struct callee callee)
{
    if (!callee.site)
        return target->entry && entry_leads_to(target->entry, callee.operation);
    if (target->function)
        return target->function == callee.site->function;
    return target->symbol && target->symbol == callee.site->symbol;
}

static enum reach reach_of(struct tail_calls *state, const struct target *start,
                           struct callee callee)
{
    g_autoptr(GPtrArray) queue = g_ptr_array_new();
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    enum reach reach = REACH_NEVER;

    g_ptr_array_add(queue, (void *)start);
    for (guint i = 0; i < queue->len; i++) {
        const struct target *target = queue->pdata[i];
        if (is_callee(target, callee))
            return REACH_KNOWN;
        if (target->entry)
            continue;
        if (!target->function || g_hash_table_size(seen) >= SEARCH_MAX) {
            reach = REACH_MAYBE;
        } else if (g_hash_table_add(seen, target->function)) {
            const GArray *jumps = targets_of_jumps(state, target);
            for (guint j = 0; j < jumps->len; j++)
                g_ptr_array_add(queue, &g_array_index(jumps, struct target, j));
        }
    }
    return reach;
}

static const struct frame *outermost_frame(const struct site *site)
{
    return site->frames->pdata[site->frames->len - 1];
}

/* `jump` is the address of the tail call, or 0 if only the function is known. */
static void prepend_function(GPtrArray *frames, const struct target *target, uint64_t jump)
{
    const struct site *site =
        image_site(target->image, jump ? jump : die_start(&target->function->die));
    guint count = jump ? site->frames->len : 1;

    for (guint i = 1; i <= count; i++) {
        struct frame frame = *(const struct frame *)site->frames->pdata[site->frames->len - i];
        frame.tail_call = true;
        frame.line = jump ? frame.line : 0;
        g_ptr_array_insert(frames, 0, (void *)intern_frame(&frame));
    }
}

/* The compiler splits a function into parts that jump to one another. */
static bool is_part_of(const struct target *target, struct callee callee)
{
    const struct site *start = image_site(target->image, die_start(&target->function->die));
    return callee.site &&
           outermost_frame(start)->function == outermost_frame(callee.site)->function;
}

/* Adds the frames of `from`. Returns the function that it jumped to, or NULL if that is not
 * certain. */
static const struct target *follow_tail_call(struct tail_calls *state, const struct target *from,
                                             struct missing_frames *missing)
{
    const GArray *jumps = targets_of_jumps(state, from);
    const struct target *next = NULL;
    bool one_function = true;
    unsigned ways = 0;

    array_for_each(const struct target, jump, jumps) {
        if (reach_of(state, jump, missing->callee) == REACH_NEVER)
            continue;
        one_function &= !next || next->function == jump->function;
        next = jump;
        ways++;
    }
    if (next && !is_part_of(from, missing->callee))
        prepend_function(missing->frames, from, ways == 1 ? next->from : 0);
    return one_function ? next : NULL;
}

static void missing_fill(struct tail_calls *state, struct missing_frames *missing)
{
    struct target called = targets_of_call(
        state, missing->caller, missing->callee.site ? missing->callee.site->symbol : NULL);
    const struct target *at = &called;
    /* If the walk may have skipped a frame, only a known path to the callee proves a tail call. */
    enum reach needed = missing->callee.adjacent ? REACH_MAYBE : REACH_KNOWN;

    for (unsigned i = 0; i < CHAIN_MAX && at && at->function; i++) {
        if (is_callee(at, missing->callee) || reach_of(state, at, missing->callee) < needed)
            return;
        at = follow_tail_call(state, at, missing);
    }
}

void tail_calls_restore(struct tail_calls *tail_calls, const struct site *caller,
                        struct callee callee, GPtrArray *frames)
{
    if (!caller->function || (!callee.site && !callee.operation))
        return;

    struct missing_frames wanted = {caller, callee, NULL};
    struct missing_frames *missing = g_hash_table_lookup(tail_calls->cache, &wanted);
    if (!missing) {
        missing = g_memdup2(&wanted, sizeof wanted);
        missing->frames = g_ptr_array_new();
        missing_fill(tail_calls, missing);
        g_hash_table_add(tail_calls->cache, missing);
    }
    g_ptr_array_extend(frames, missing->frames, NULL, NULL);
}
