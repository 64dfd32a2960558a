/* Puts the hooks into a running host. Both need the loader's lock. patches_undo() takes them out.
 */
#ifndef PRELOAD_ATTACH_HOOKS_H
#define PRELOAD_ATTACH_HOOKS_H

#include "collector/common/attach.h"

/* Before anything else of the library is used. */
void hooks_prepare(void);

void hooks_put_in(struct attach_data *data);

#endif
