/* A plugin that brings libpthread with it. */
#include "tests/support/force.h"

void wait_in_plugin(void);

FRAME void wait_in_plugin(void)
{
    force_init();
    for (unsigned i = 0; i < 3; i++)
        FORCE_MALLOC();
}
