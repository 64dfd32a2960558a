#include "tests/support/churn.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    THREADS_MAX = 64,
    BATCH = 32,
};

static pthread_t churners[THREADS_MAX];
static unsigned churner_count;
static size_t block_bytes;
static atomic_bool stopping;

static FRAME void *churn(void *unused)
{
    pthread_setname_np(pthread_self(), "churner");
    while (!stopping) {
        void *blocks[BATCH];
        for (unsigned i = 0; i < BATCH; i++)
            blocks[i] = malloc(block_bytes);
        for (unsigned i = 0; i < BATCH; i++)
            free(blocks[i]);
    }
    return unused;
}

void churn_start(unsigned threads, size_t bytes)
{
    CHECK(threads <= THREADS_MAX);
    block_bytes = bytes;
    stopping = false;
    for (churner_count = 0; churner_count < threads; churner_count++)
        churners[churner_count] = thread_start(churn, NULL);
}

void churn_stop(void)
{
    stopping = true;
    while (churner_count)
        thread_join(churners[--churner_count]);
}
