/* A module's DWARF: its functions, inlined scopes and call sites, and their names. */
#include "report/symbols/internal.h"

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <dwarf.h>
#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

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
    unit->calls = array_new(struct call);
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

/* The names of functions, as their source spells them. */

enum {
    REFERENCES_MAX = 8
};

static bool is_mangled(const char *symbol)
{
    return symbol && (g_str_has_prefix(symbol, "_Z") || g_str_has_prefix(symbol, "_R"));
}

const char *name_of_symbol(const char *symbol)
{
    static const char *const clone_endings[] = {
        ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".cold.", ".localalias.",
    };
    if (!symbol)
        return NULL;

    g_autofree char *name = g_strconcat(symbol, ".", NULL);
    size_t length = strlen(symbol);
    for (size_t i = 0; i < G_N_ELEMENTS(clone_endings); i++) {
        const char *ending = strstr(name, clone_endings[i]);
        if (ending && ending > name && ending[-1] != '.') /* Rust writes "::" as ".." */
            length = MIN(length, (size_t)(ending - name));
    }
    name[length] = '\0';

    char *demangled =
        is_mangled(name) ? cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI) : NULL;
    const char *interned = intern_string(demangled ? demangled : name);
    free(demangled);
    return interned;
}

/* Moves `die` to its child that is or holds `wanted`. Children lie in order, after their parent. */
static bool step_towards(Dwarf_Die *die, const Dwarf_Die *wanted)
{
    Dwarf_Die next;
    if (dwarf_child(die, &next) != 0 || next.addr > wanted->addr)
        return false;
    do
        *die = next;
    while (dwarf_siblingof(die, &next) == 0 && next.addr <= wanted->addr);
    return true;
}

/* GCC gives a lambda's type no name, but calls its destructor "~<lambda>". */
static bool is_lambda(Dwarf_Die *type)
{
    Dwarf_Die member;

    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        const char *name = die_string(&member, DW_AT_name);
        if (name && g_str_has_suffix(name, "<lambda>"))
            return true;
    }
    return false;
}

static const char *qualifier_of(Dwarf_Die *die)
{
    const char *name = die_string(die, DW_AT_name);

    switch (dwarf_tag(die)) {
    case DW_TAG_namespace:
        return name ? name : "(anonymous namespace)";
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return name ? name : is_lambda(die) ? "{lambda}" : "{unnamed type}";
    case DW_TAG_subprogram:
        return name;
    default:
        return NULL;
    }
}

/* GCC gives no linkage name to a C++ function that only one unit can see. */
static const char *qualified_name(Dwarf_Die declaration, const char *name)
{
    for (int i = 0; i < REFERENCES_MAX; i++)
        if (!die_reference(&declaration, DW_AT_abstract_origin, &declaration) &&
            !die_reference(&declaration, DW_AT_specification, &declaration))
            break;

    g_autoptr(GString) text = g_string_new(NULL);
    Dwarf_Die die;
    if (!dwarf_diecu(&declaration, &die, NULL, NULL))
        return intern_string(name);
    while (step_towards(&die, &declaration) && die.addr != declaration.addr)
        if (qualifier_of(&die))
            g_string_append_printf(text, "%s::", qualifier_of(&die));
    return intern_string(g_string_append(text, name)->str);
}

static bool is_cplusplus(struct unit *unit)
{
    int language = dwarf_srclang(&unit->die);
    return language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_03 ||
           language == DW_LANG_C_plus_plus_11 || language == DW_LANG_C_plus_plus_14;
}

const char *name_of_scope(struct scope *scope, const char *symbol)
{
    const char *linkage_name = die_linkage_name(&scope->die);
    const char *name = die_string(&scope->die, DW_AT_name);

    if (is_mangled(linkage_name))
        return name_of_symbol(linkage_name);
    if (is_mangled(symbol) || !name)
        return name_of_symbol(symbol);
    return is_cplusplus(scope->unit) ? qualified_name(scope->die, name) : intern_string(name);
}
