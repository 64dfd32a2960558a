/* own_locks [WAITS]: blocks on a mutex and a stream of its own, and that often in malloc. */
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    ROUNDS = 20,
    RANDOM_NUMBERS = 200000,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t rival_id;
static atomic_uint turn, turns_begun, turns_done;

/* random() takes a lock that waits in the same libc function as malloc's. */
static void draw_numbers(void)
{
    for (unsigned i = 0; i < RANDOM_NUMBERS; i++)
        random();
}

static FRAME void *rival(void *unused)
{
    rival_id = gettid();
    draw_numbers();
    for (unsigned i = 1; i <= 2 * ROUNDS; i++) {
        AWAIT(turn == i);
        if (i % 2) {
            CHECK(pthread_mutex_trylock(&mutex) != 0);
            turns_begun = i;
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        } else {
            turns_begun = i;
            fflush(stdout);
        }
        turns_done = i;
    }
    return unused;
}

static void let_rival_block(void)
{
    turn++;
    AWAIT(turns_begun == turn && thread_is_in_futex(rival_id));
}

static FRAME void wait_in_malloc(void)
{
    FORCE_MALLOC();
}

int main(int argc, char **argv)
{
    force_init();
    pthread_t thread = thread_start(rival, NULL);
    AWAIT(rival_id);
    draw_numbers();
    for (unsigned i = 0; i < ROUNDS; i++) {
        pthread_mutex_lock(&mutex);
        let_rival_block();
        pthread_mutex_unlock(&mutex);
        AWAIT(turns_done == turn);

        flockfile(stdout);
        let_rival_block();
        funlockfile(stdout);
        AWAIT(turns_done == turn);
    }
    thread_join(thread);
    for (unsigned i = number_argument(argc, argv, 1, 0); i; i--)
        wait_in_malloc();
    return 0;
}
