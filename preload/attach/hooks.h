/* Puts the hooks into a running host, and takes them out. Both need the loader's lock. */
#ifndef PRELOAD_ATTACH_HOOKS_H
#define PRELOAD_ATTACH_HOOKS_H

void hooks_put_in(void);
void hooks_take_out(void);

#endif
