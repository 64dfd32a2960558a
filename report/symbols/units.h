/* An index of a module's DWARF. Each compilation unit is read once, when an address first falls in
 * it; libdw's own searches start afresh for every address, and need .debug_aranges. */
#ifndef REPORT_SYMBOLS_UNITS_H
#define REPORT_SYMBOLS_UNITS_H

#include <elfutils/libdw.h>
#include <glib.h>
#include <stdbool.h>

struct unit {
    Dwarf_Die die;
    GPtrArray *scopes;            /* struct scope; NULL until the unit is read */
    GArray *spans;                /* of the scopes */
    GArray *calls;                /* without the tail calls */
    GHashTable *return_addresses; /* to an index in `calls` */
};

/* A function's code, or one inlined copy of a function. */
struct scope {
    Dwarf_Die die;
    struct unit *unit;
    struct scope *outer; /* the scope that it was inlined into; NULL for a function */
    GArray *tail_calls;  /* a function's struct call, or NULL */
};

/* A call-site entry. */
struct call {
    Dwarf_Die die;
    uint64_t address; /* within the instruction */
};

struct units;

/* `dwarf` may be NULL. */
struct units *units_new(Dwarf *dwarf);
void units_free(struct units *units);

/* These return NULL where there is none. */
struct unit *units_find(struct units *units, uint64_t address);
struct scope *unit_scope_at(const struct unit *unit, uint64_t address); /* the innermost */
struct scope *units_function_at(struct units *units, uint64_t address);
struct call *unit_call_returning_to(const struct unit *unit, uint64_t address);

/* Attributes, followed through abstract origins and specifications. */
const char *die_string(Dwarf_Die *die, unsigned attribute);
bool die_flag(Dwarf_Die *die, unsigned attribute);
bool die_reference(Dwarf_Die *die, unsigned attribute, Dwarf_Die *result);
const char *die_linkage_name(Dwarf_Die *die); /* or else its plain name */

/* Where a function's code starts, or 0. */
uint64_t die_start(Dwarf_Die *die);

#endif
