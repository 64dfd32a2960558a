/* The threads that wait for a lock, in two words that change together: their number, and the sum of
 * one moment for each. That gives their total waiting time at any later moment. */
#ifndef COLLECTOR_QUEUE_H
#define COLLECTOR_QUEUE_H

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct queue {
    alignas(16) uint64_t count;
    uint64_t moments; /* wraps, so that only the total time has to fit: 292 years */
};

/* A `now` that is a little stale gives 0. */
static inline uint64_t queue_elapsed(struct queue queue, uint64_t now)
{
    int64_t elapsed = (int64_t)(queue.count * now - queue.moments);
    return elapsed > 0 ? (uint64_t)elapsed : 0;
}

/* Reads a queue that other threads may be changing. It writes nothing. */
static inline struct queue queue_load(const struct queue *queue)
{
    struct queue first, second = {UINT64_MAX, 0};
    unsigned tries = 8;

    do {
        first = second;
        second.count = __atomic_load_n(&queue->count, __ATOMIC_ACQUIRE);
        second.moments = __atomic_load_n(&queue->moments, __ATOMIC_ACQUIRE);
    } while ((first.count != second.count || first.moments != second.moments) && --tries);
    return tries ? second : (struct queue){0};
}

/* Stores `next` if the queue is still `*seen`. Otherwise updates `*seen`, and returns false.
 * Where the CPU has only exclusive loads and stores, a failure may leave words of two moments
 * there, which the next exchange refuses. Unlike C11's exchange, this built-in never calls
 * libatomic. */
static inline bool queue_exchange(struct queue *queue, struct queue *seen, struct queue next)
{
    unsigned __int128 expected, desired;

    memcpy(&expected, seen, sizeof expected);
    memcpy(&desired, &next, sizeof desired);
    unsigned __int128 found =
        __sync_val_compare_and_swap((unsigned __int128 *)queue, expected, desired);
    memcpy(seen, &found, sizeof found);
    return found == expected;
}

/* Adds `count` waiters since `moment`, or takes them away if it is negative. */
static inline void queue_add(struct queue *queue, int64_t count, uint64_t moment)
{
    struct queue seen = queue_load(queue);
    while (!queue_exchange(
        queue, &seen,
        (struct queue){seen.count + (uint64_t)count, seen.moments + (uint64_t)count * moment}))
        continue;
}

#endif
