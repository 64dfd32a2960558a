#include "collector/names.h"

#include <string.h>

enum {
    NAME_CLAIMED = 1,
    NAME_READY,
};

unsigned collector_module(struct collector *collector, const char *path, const uint8_t *build_id,
                          size_t build_id_bytes, unsigned flags)
{
    struct capture_table *table = collector->table;
    struct capture_module module = {.flags = (uint16_t)flags};

    if (build_id_bytes && build_id_bytes <= CAPTURE_BUILD_ID_MAX) {
        module.build_id_bytes = (uint16_t)build_id_bytes;
        memcpy(module.build_id, build_id, build_id_bytes);
    }
    for (unsigned i = 1; i < collector->modules_used; i++) {
        const struct capture_module *known = &table->modules[i];
        if (memcmp(known->build_id, module.build_id, sizeof module.build_id) == 0 &&
            strcmp(&table->paths[known->path], path) == 0)
            return i;
    }

    uint32_t bytes = (uint32_t)strlen(path) + 1;
    uint32_t path_at =
        pool_take(&collector->pools, SECTION_PATHS, &collector->path_bytes_used, bytes);
    unsigned index =
        path_at ? pool_take(&collector->pools, SECTION_MODULES, &collector->modules_used, 1) : 0;
    if (index) {
        memcpy(&table->paths[path_at], path, bytes);
        /* Not the whole structure, as a reader may be loading its path. */
        table->modules[index].flags = module.flags;
        table->modules[index].build_id_bytes = module.build_id_bytes;
        memcpy(table->modules[index].build_id, module.build_id, sizeof module.build_id);
        /* Release pairs with a reader's acquire, which then sees the text. */
        __atomic_store_n(&table->modules[index].path, path_at, __ATOMIC_RELEASE);
    }
    return index;
}

/* A name that another thread is still writing is skipped, so a name can stand twice. */
unsigned collector_thread_name(struct collector *collector, const char name[CAPTURE_NAME_BYTES])
{
    struct capture_name *names = collector->table->names;
    unsigned index = 1;

    for (; index < CAPTURE_NAMES; index++) {
        /* This load pairs with the store of NAME_READY, and then sees the text. */
        uint32_t state = names[index].ready;
        if (!state && atomic_compare_exchange_strong(&names[index].ready, &state, NAME_CLAIMED)) {
            memcpy(names[index].text, name, CAPTURE_NAME_BYTES - 1);
            names[index].ready = NAME_READY;
            break;
        }
        if (state == NAME_READY && memcmp(names[index].text, name, CAPTURE_NAME_BYTES - 1) == 0)
            break;
    }
    index %= CAPTURE_NAMES;
    names[index].threads++;
    return index;
}
