/* Also built as libplugin-twin.so: the same code at the same offsets, but another function name and
 * frame size. */
#include <string.h>

#include "tests/hosts/plugin.h"

#ifndef NAME
#define NAME in_first
#define FRAME_BYTES 512
#endif

static _Thread_local char thread_data[1024];

static FRAME void NAME(void (*callback)(void))
{
    char filler[FRAME_BYTES];
    memset(filler, 0xff, sizeof filler);
    memset(thread_data, 1, sizeof thread_data);
    callback();
}

void plugin_run(void (*callback)(void))
{
    NAME(callback);
}
