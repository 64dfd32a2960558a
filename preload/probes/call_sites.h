/* Pointing an object's direct calls of its own functions at hooks, however far away those are. */
#ifndef PRELOAD_PROBES_CALL_SITES_H
#define PRELOAD_PROBES_CALL_SITES_H

#include "preload/elf/redirect.h"

/* As redirect_calls(), for up to 32 functions, but returns how many of those `code` calls at all.
 * It may change the targets in the list. */
int call_sites_redirect(const struct object *object, struct range code,
                        struct call_redirection *list, size_t count);

#endif
