#include "report/symbols/targets.h"

#include <dwarf.h>
#include <string.h>

#include "report/symbols/allocator_frames.h"
#include "report/symbols/jumps.h"

struct targets {
    struct modules *modules;
    const char *prefix;
    GHashTable *jumps; /* struct scope to GArray */
};

struct targets *targets_new(struct modules *modules, const char *prefix)
{
    struct targets *targets = g_new(struct targets, 1);
    *targets = (struct targets){
        .modules = modules,
        .prefix = prefix,
        .jumps = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
    };
    return targets;
}

void targets_free(struct targets *targets)
{
    g_hash_table_unref(targets->jumps);
    g_free(targets);
}

/* The one module that exports a symbol. If several do, the capture doesn't say which was used. */
static struct image *only_exporter(struct targets *targets, const char *symbol)
{
    struct image *exporter = NULL;

    for (size_t i = 1; i < targets->modules->capture->module_count; i++) {
        struct image *image = modules_image(targets->modules, i);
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
static struct target target_named(struct targets *targets, struct image *image, const char *symbol,
                                  uint64_t address)
{
    struct target target = {.symbol = intern_string(symbol)};
    if (!target.symbol)
        return target;
    target.entry = entry_point_operation(symbol, targets->prefix);
    if (target.entry && !is_replaced_operator(image, symbol))
        return target;

    target.entry = OP_NONE;
    if (!address)
        address = symtab_lookup(image->symtab, symbol);
    /* Another module can replace even a library's own function, if that is exported. */
    if (!address || (!(image->flags & MODULE_PROGRAM) && image_exports(image, symbol))) {
        image = only_exporter(targets, symbol);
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

    for (guint i = 0; i < unit->scopes->len; i++) {
        struct scope *scope = unit->scopes->pdata[i];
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

static struct target target_of(struct targets *targets, struct image *image, struct unit *unit,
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

    target = target_named(targets, image, die_linkage_name(&origin), address);
    target.from = call->address;
    /* The linker merges identical functions, so the one at this address may have another name. */
    if (target.function &&
        g_strcmp0(die_string(&origin, DW_AT_name), die_string(&target.function->die, DW_AT_name)))
        target.function = NULL;
    return target;
}

struct target targets_of_call(struct targets *targets, const struct site *site, const char *known)
{
    struct unit *unit = site->function->unit;
    struct call *call = unit_call_returning_to(unit, site->offset + 1);
    Dwarf_Die origin;

    if (!call || !origin_of(call, &origin))
        return (struct target){0};
    if (known && g_strcmp0(die_linkage_name(&origin), known) == 0)
        return (struct target){.from = call->address, .symbol = known};
    return target_of(targets, site->image, unit, call);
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
static void add_undescribed(struct targets *targets, const struct target *function, GArray *jumps)
{
    g_autoptr(GArray) found = jumps_out_of(function->image, &function->function->die);

    for (guint i = 0; i < found->len; i++) {
        const struct jump *jump = &g_array_index(found, struct jump, i);
        struct target *target = target_for(jumps, jump);
        if (!target->symbol) {
            *target = target_named(targets, function->image, jump->symbol, jump->address);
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

const GArray *targets_of_jumps(struct targets *targets, const struct target *function)
{
    struct scope *scope = function->function;
    GArray *jumps = g_hash_table_lookup(targets->jumps, scope);
    if (jumps)
        return jumps;

    jumps = g_array_new(FALSE, TRUE, sizeof(struct target));
    for (guint i = 0; scope->tail_calls && i < scope->tail_calls->len; i++) {
        struct target target = target_of(targets, function->image, scope->unit,
                                         &g_array_index(scope->tail_calls, struct call, i));
        g_array_append_val(jumps, target);
    }
    const char *producer = die_string(&scope->unit->die, DW_AT_producer);
    bool by_gcc = producer && g_str_has_prefix(producer, "GNU ");
    if (!lists_all_tail_calls(scope) || (!by_gcc && !jumps_can_be_found(function->image)))
        g_array_set_size(jumps, jumps->len + 1); /* stands for a jump to an unknown target */
    else if (!by_gcc)
        add_undescribed(targets, function, jumps);
    g_hash_table_insert(targets->jumps, scope, jumps);
    return jumps;
}
