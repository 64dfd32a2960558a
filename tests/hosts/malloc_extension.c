/* Waits once in each of tcmalloc's maintenance calls, as C++ makes them: through the table of
 * virtual functions of MallocExtension::instance(). */
#include "tests/support/force.h"

/* Their places in that table, which is part of tcmalloc's interface. */
enum {
    GET_NUMERIC_PROPERTY = 11,
    RELEASE_FREE_MEMORY = 18,
};

struct extension {
    bool (**functions)(struct extension *, const char *, size_t *);
};

__attribute__((weak)) struct extension *instance(void) __asm__("_ZN15MallocExtension8instanceEv");

static FRAME void in_release(struct extension *extension)
{
    FORCED(extension->functions[RELEASE_FREE_MEMORY](extension, NULL, NULL));
}

static FRAME void in_get(struct extension *extension)
{
    size_t bytes;
    FORCED(extension->functions[GET_NUMERIC_PROPERTY](extension, "tcmalloc.slack_bytes", &bytes));
}

int main(void)
{
    CHECK(instance);
    force_init();
    in_release(instance());
    in_get(instance());
    return 0;
}
