/* The names of functions, as their source spells them. All results are interned strings. */
#ifndef REPORT_SYMBOLS_NAMES_H
#define REPORT_SYMBOLS_NAMES_H

#include "report/symbols/units.h"

/* Demangled if it is C++ or Rust, and without the ending of a compiler's clone (".isra.0"). */
const char *name_of_symbol(const char *symbol);

/* `symbol` is the ELF symbol of the scope's code if it is a function, and may be NULL. */
const char *name_of_scope(struct scope *scope, const char *symbol);

#endif
