/* Under jemalloc and the release stack: deletes objects while their bin's lock is held, and counts
 * by jemalloc's own statistics how many it has freed. */
#include <cstdint>
#include <cstdio>

#include "tests/support/force.h"

namespace
{
constexpr int OBJECTS = 100;

struct object {
    char bytes[5000];
};

/* Nothing else in this program is as large, but for the one block that the holder allocates. */
uint64_t live_in_bin()
{
    uint64_t epoch = 1;
    CHECK(mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch) == 0);
    for (unsigned bin = 0;; bin++) {
        char name[64];
        size_t value = 0, bytes = sizeof value;
        snprintf(name, sizeof name, "arenas.bin.%u.size", bin);
        CHECK(mallctl(name, &value, &bytes, nullptr, 0) == 0);
        if (value < sizeof(object))
            continue;
        snprintf(name, sizeof name, "stats.arenas.0.bins.%u.curregs", bin);
        CHECK(mallctl(name, &value, &bytes, nullptr, 0) == 0);
        return value;
    }
}

object *objects[OBJECTS + 1];
} // namespace

int main()
{
    force_init();
    for (object *&each : objects)
        each = new object;
    FORCED(delete objects[OBJECTS]);
    uint64_t before = live_in_bin();

    force_begin();
    for (int i = 0; i < OBJECTS; i++) {
        if (i % 2)
            delete objects[i];
        else
            operator delete(objects[i]);
    }
    void *block = malloc(force.bytes);
    force_end();
    free(block);
    printf("%lu freed\n", before - live_in_bin());
    return 0;
}
