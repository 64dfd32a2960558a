#include "report/symbols/units.h"

#include <dwarf.h>

#include "report/symbols/spans.h"

enum {
    NESTING_MAX = 512
};

struct units {
    GPtrArray *all;
    GArray *spans;
};

const char *die_string(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &value));
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    bool flag;
    return dwarf_formflag(dwarf_attr_integrate(die, attribute, &value), &flag) == 0 && flag;
}

bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result)
{
    Dwarf_Attribute value;
    return dwarf_formref_die(dwarf_attr(die, attribute, &value), result) != NULL;
}

const char *die_linkage_name(Dwarf_Die *die)
{
    const char *name = die_string(die, DW_AT_linkage_name);
    if (!name)
        name = die_string(die, DW_AT_MIPS_linkage_name);
    return name ? name : die_string(die, DW_AT_name);
}

uint64_t die_start(Dwarf_Die *die)
{
    Dwarf_Addr base, start, end;
    return dwarf_ranges(die, 0, &base, &start, &end) > 0 ? start : 0;
}

static uint64_t die_address(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute value;
    Dwarf_Addr address;
    return dwarf_formaddr(dwarf_attr(die, attribute, &value), &address) == 0 ? address : 0;
}

static void add_ranges(GArray *spans, Dwarf_Die *die, const void *item, unsigned rank)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        spans_add(spans, (struct span){start, end, item, rank});
}

static void scope_free(void *item)
{
    struct scope *scope = item;
    g_clear_pointer(&scope->tail_calls, g_array_unref);
    g_free(scope);
}

static void unit_free(void *item)
{
    struct unit *unit = item;
    if (unit->scopes) {
        g_ptr_array_unref(unit->scopes);
        g_array_unref(unit->spans);
        g_array_unref(unit->calls);
        g_hash_table_unref(unit->return_addresses);
    }
    g_free(unit);
}

struct units *units_new(Dwarf *dwarf)
{
    struct units *units = g_new(struct units, 1);
    *units = (struct units){g_ptr_array_new_with_free_func(unit_free), spans_new()};

    Dwarf_Die die;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL) == 0;) {
        struct unit *unit = g_new(struct unit, 1);
        *unit = (struct unit){.die = die};
        g_ptr_array_add(units->all, unit);
        /* Several units may cover an inline function. The linker kept the first one's copy. */
        add_ranges(units->spans, &die, unit, G_MAXUINT - units->all->len);
    }
    spans_sort(units->spans);
    return units;
}

void units_free(struct units *units)
{
    g_ptr_array_unref(units->all);
    g_array_unref(units->spans);
    g_free(units);
}

static struct scope *add_scope(struct unit *unit, Dwarf_Die *die, struct scope *outer,
                               unsigned depth)
{
    struct scope *scope = g_new(struct scope, 1);
    *scope = (struct scope){.die = *die, .unit = unit, .outer = outer};
    g_ptr_array_add(unit->scopes, scope);
    add_ranges(unit->spans, die, scope, depth);
    return scope;
}

static void add_call(struct scope *scope, Dwarf_Die *die)
{
    struct unit *unit = scope->unit;
    uint64_t after = die_address(die, DW_AT_call_return_pc);
    if (!after)
        after = die_address(die, DW_AT_low_pc);
    struct call call = {*die, after ? after - 1 : die_address(die, DW_AT_call_pc)};

    if (dwarf_hasattr(die, DW_AT_call_tail_call) || dwarf_hasattr(die, DW_AT_GNU_tail_call)) {
        while (scope->outer)
            scope = scope->outer;
        if (!scope->tail_calls)
            scope->tail_calls = g_array_new(FALSE, FALSE, sizeof call);
        g_array_append_val(scope->tail_calls, call);
    } else if (after) {
        g_array_append_val(unit->calls, call);
        g_hash_table_insert(unit->return_addresses, (void *)after,
                            GUINT_TO_POINTER(unit->calls->len));
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than NESTING_MAX */
static void read_children(struct unit *unit, Dwarf_Die *parent, struct scope *scope, unsigned depth)
{
    Dwarf_Die die;
    if (depth > NESTING_MAX || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram: /* one without code may still enclose a lambda's */
            read_children(unit, &die, die_start(&die) ? add_scope(unit, &die, NULL, depth) : NULL,
                          depth + 1);
            break;
        case DW_TAG_inlined_subroutine:
            if (scope)
                read_children(unit, &die, add_scope(unit, &die, scope, depth), depth + 1);
            break;
        case DW_TAG_call_site:
        case DW_TAG_GNU_call_site:
            if (scope)
                add_call(scope, &die);
            break;
        default:
            read_children(unit, &die, scope, depth + 1);
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

static void unit_read(struct unit *unit)
{
    uint8_t type;
    Dwarf_Die split;
    if (dwarf_cu_info(unit->die.cu, NULL, &type, NULL, &split, NULL, NULL, NULL) == 0 &&
        type == DW_UT_skeleton && split.cu)
        unit->die = split;

    unit->scopes = g_ptr_array_new_with_free_func(scope_free);
    unit->spans = spans_new();
    unit->calls = g_array_new(FALSE, FALSE, sizeof(struct call));
    unit->return_addresses = g_hash_table_new(NULL, NULL);
    read_children(unit, &unit->die, NULL, 0);
    spans_sort(unit->spans);
}

struct unit *units_find(struct units *units, uint64_t address)
{
    const struct span *span = spans_find(units->spans, address);
    struct unit *unit = span ? (struct unit *)span->item : NULL;
    if (unit && !unit->scopes)
        unit_read(unit);
    return unit;
}

/* Scopes nest, so the innermost around the address is the last that starts before it, or a parent
 * of that one. */
struct scope *unit_scope_at(const struct unit *unit, uint64_t address)
{
    const struct span *span = unit ? spans_before(unit->spans, address) : NULL;
    struct scope *scope = span ? (struct scope *)span->item : NULL;
    while (scope && address >= span->end && dwarf_haspc(&scope->die, address) != 1)
        scope = scope->outer;
    return scope;
}

struct scope *units_function_at(struct units *units, uint64_t address)
{
    struct scope *scope = unit_scope_at(units_find(units, address), address);
    while (scope && scope->outer)
        scope = scope->outer;
    return scope;
}

struct call *unit_call_returning_to(const struct unit *unit, uint64_t address)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(unit->return_addresses, (void *)address));
    return number ? &g_array_index(unit->calls, struct call, number - 1) : NULL;
}
