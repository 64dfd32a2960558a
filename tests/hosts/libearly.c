/* A dependency whose constructor allocates and contends before a preloaded library's has run. */
#include "tests/hosts/early.h"
#include "tests/support/churn.h"
#include "tests/support/force.h"

char *early_block;

static FRAME void wait_in_constructor(void)
{
    FORCE_MALLOC();
}

__attribute__((constructor)) static void start_early(void)
{
    early_block = calloc(1, 100);
    force_init();
    churn_start(3, force.bytes);
    wait_in_constructor();
}

FRAME void early_finish(void)
{
    churn_stop();
    FORCE_MALLOC();
}
