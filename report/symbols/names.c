#include "report/symbols/names.h"

#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty declares its own */
#include <libiberty/demangle.h>

#include "report/model/intern.h"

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
