#include "tests/support/churn.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    THREADS_MAX = 64,
    BATCH = 32,
};

static pthread_t churners[THREADS_MAX];
static _Atomic pid_t churner_ids[THREADS_MAX];
static unsigned churner_count;
static size_t block_bytes;
static atomic_bool stopping;

static FRAME void *churn(void *id)
{
    *(_Atomic pid_t *)id = gettid();
    pthread_setname_np(pthread_self(), "churner");
    while (!stopping) {
        void *blocks[BATCH];
        for (unsigned i = 0; i < BATCH; i++)
            blocks[i] = malloc(block_bytes);
        for (unsigned i = 0; i < BATCH; i++)
            free(blocks[i]);
    }
    return NULL;
}

void churn_start(unsigned threads, size_t bytes)
{
    CHECK(threads <= THREADS_MAX);
    block_bytes = bytes;
    stopping = false;
    for (churner_count = 0; churner_count < threads; churner_count++) {
        _Atomic pid_t *id = &churner_ids[churner_count];
        *id = 0;
        churners[churner_count] = thread_start(churn, (void *)id);
        AWAIT(*id);
    }
}

void churn_stop(void)
{
    stopping = true;
    while (churner_count)
        thread_join(churners[--churner_count]);
}

void churn_await_blocked(void)
{
    for (unsigned i = 0; i < churner_count; i++)
        AWAIT(thread_is_in_futex(churner_ids[i]));
}
