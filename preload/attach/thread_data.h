/* The thread-local variables of a library that the loader doesn't know. The compiler asks a
 * function for their addresses, and ours is in arch/attach/. All of them start as zeros.
 */
#ifndef PRELOAD_ATTACH_THREAD_DATA_H
#define PRELOAD_ATTACH_THREAD_DATA_H

#include <stdbool.h>
#include <stddef.h>

#include "collector/common/attributes.h"

/* Call it before any is used. Returns false if there is no memory. */
bool thread_data_prepare(void);

/* The calling thread's variable with this offset. Safe anywhere. */
HIDDEN void *thread_data_at(size_t offset);

/* Every hook needs a variable, so that is where a thread finds that the attachment is over. */
extern HIDDEN void (*thread_data_on_unwanted)(void);

#endif
