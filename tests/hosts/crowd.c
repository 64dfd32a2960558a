/* crowd THREADS: that many threads and the main one all wait for one lock at once. Every third is
 * named "third", and the others "other". Prints its resident bytes. */
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/support/force.h"

static struct member {
    _Atomic pid_t id; /* set just before it calls malloc */
    void *_Atomic block;
} members[2000];

static unsigned member_count;
static sem_t ready, gate, parked, farewell;
static int parking[2]; /* a pipe */

static FRAME void *wait_in_crowd(void *argument)
{
    struct member *member = argument;
    pthread_setname_np(pthread_self(), (member - members) % 3 ? "other" : "third");
    member->block = malloc(1);
    sem_post(&ready);
    sem_wait(&gate);
    member->id = gettid();
    member->block = malloc(force.bytes);
    sem_post(&ready);
    sem_wait(&farewell); /* An exit would take locks too. */
    return NULL;
}

static void park(__attribute__((unused)) int signal_number)
{
    sem_post(&parked);
    if (read(parking[0], &(char){0}, 1) != 0)
        _exit(1);
}

/* A traced waiter also wakes by a timer, and could take the lock before the holder's hook has run.
 * So all of them sit out the release in a signal's handler. */
static void let_crowd_in(void)
{
    for (unsigned i = 0; i < member_count; i++)
        sem_post(&gate);
    for (unsigned i = 0; i < member_count; i++)
        AWAIT(members[i].id && thread_is_in_futex(members[i].id));
    for (unsigned i = 0; i <= member_count; i++)
        CHECK(tgkill(getpid(), i < member_count ? members[i].id : getpid(), SIGUSR1) == 0);
    for (unsigned i = 0; i <= member_count; i++)
        sem_wait(&parked);
}

static void let_crowd_go_on(void)
{
    CHECK(close(parking[1]) == 0);
}

int main(int argc, char **argv)
{
    member_count = number_argument(argc, argv, 1, 0);
    CHECK(member_count <= COUNT_OF(members));
    force_init();
    force.while_blocked = let_crowd_in;
    force.once_released = let_crowd_go_on;
    CHECK(pipe(parking) == 0 && signal(SIGUSR1, park) != SIG_ERR);
    sem_init(&ready, 0, 0);
    sem_init(&gate, 0, 0);
    sem_init(&parked, 0, 0);
    sem_init(&farewell, 0, 0);
    for (unsigned i = 0; i < member_count; i++) {
        thread_start(wait_in_crowd, &members[i]);
        sem_wait(&ready);
    }

    force_begin();
    void *block = malloc(force.bytes);
    for (unsigned i = 0; i < member_count; i++)
        sem_wait(&ready);
    force_end();
    free(block);
    printf("%zu\n", resident_bytes());
    return 0;
}
