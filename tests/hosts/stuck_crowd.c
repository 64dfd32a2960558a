/* stuck_crowd THREADS: that many threads, the main one included, wait for ever for one lock. Prints
 * a line when all are asleep. */
#include <semaphore.h>
#include <unistd.h>

#include "tests/support/force.h"

static _Atomic pid_t ids[1000]; /* each set just before its thread calls malloc */
static unsigned others;
static sem_t ready, gate;

static void *wait_for_ever(void *id)
{
    free(malloc(1));
    sem_post(&ready);
    sem_wait(&gate);
    *(_Atomic pid_t *)id = gettid();
    return malloc(force.bytes);
}

static void hold_for_ever(void)
{
    for (unsigned i = 0; i < others; i++)
        sem_post(&gate);
    for (unsigned i = 0; i < others; i++)
        AWAIT(ids[i] && thread_is_in_futex(ids[i]));
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    sleep_us(UINT32_MAX);
}

int main(int argc, char **argv)
{
    others = number_argument(argc, argv, 1, 1) - 1;
    CHECK(others <= COUNT_OF(ids));
    force_init();
    force.while_blocked = hold_for_ever;
    sem_init(&ready, 0, 0);
    sem_init(&gate, 0, 0);
    for (unsigned i = 0; i < others; i++) {
        thread_start(wait_for_ever, (void *)&ids[i]);
        sem_wait(&ready);
    }
    FORCE_MALLOC();
    return 0;
}
