#include "report/commands/symbol_places.h"

struct symbol_settings symbol_settings;

const struct symbolizer_options *symbol_places(void)
{
    static struct symbolizer_options places;
    GPtrArray *dirs = symbol_settings.debug_dirs;

    if (dirs && !places.debug_dirs) {
        g_ptr_array_add(dirs, NULL);
        places.debug_dirs = (const char *const *)dirs->pdata;
    }
    places.sysroot = symbol_settings.sysroot;
    return &places;
}
