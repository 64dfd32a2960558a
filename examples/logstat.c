/* Counts the requests, errors and bytes in a web server's access log. One thread reads lines and
 * hands them in batches to workers, which parse them. The log is made up, so it needs no input.
 *
 * It has a contention bug, which docs/guide.md finds and fixes. Usage: logstat [LINES] */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_LINES = 1000000,
    LINE_BYTES = 2048, /* a URL can be long */
    BATCH_LINES = 256,
    QUEUE_BATCHES = 8,
    WORKERS = 3,
};

struct line {
    size_t length;
    char text[LINE_BYTES];
};

struct batch {
    size_t count;
    struct line *lines[BATCH_LINES];
};

struct totals {
    unsigned long requests, errors, bytes;
};

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t filled, drained;
    struct batch *batches[QUEUE_BATCHES];
    size_t pushed, popped;
} queue = {
    .mutex = PTHREAD_MUTEX_INITIALIZER,
    .filled = PTHREAD_COND_INITIALIZER,
    .drained = PTHREAD_COND_INITIALIZER,
};

/* NULL tells one worker to stop. */
static void queue_push(struct batch *batch)
{
    pthread_mutex_lock(&queue.mutex);
    while (queue.pushed - queue.popped == QUEUE_BATCHES)
        pthread_cond_wait(&queue.drained, &queue.mutex);
    queue.batches[queue.pushed++ % QUEUE_BATCHES] = batch;
    pthread_cond_signal(&queue.filled);
    pthread_mutex_unlock(&queue.mutex);
}

static struct batch *queue_pop(void)
{
    pthread_mutex_lock(&queue.mutex);
    while (queue.pushed == queue.popped)
        pthread_cond_wait(&queue.filled, &queue.mutex);
    struct batch *batch = queue.batches[queue.popped++ % QUEUE_BATCHES];
    pthread_cond_signal(&queue.drained);
    pthread_mutex_unlock(&queue.mutex);
    return batch;
}

static void *checked(void *block)
{
    if (!block) {
        perror("logstat");
        exit(EXIT_FAILURE);
    }
    return block;
}

static void read_line(struct line *line, unsigned long number)
{
    static const char *const log[] = {
        "200 5120 GET /index.html",   "200 88410 GET /static/app.js",
        "304 0 GET /static/logo.png", "200 731 POST /api/orders",
        "404 153 GET /favicon.ico",   "200 19204 GET /search?q=blue+teapot&page=2",
        "200 2048 GET /api/cart",
    };
    const char *text = log[number % (sizeof log / sizeof *log)];
    line->length = strlen(text);
    memcpy(line->text, text, line->length + 1);
}

static struct batch *batch_read(unsigned long first, unsigned long end)
{
    struct batch *batch = checked(calloc(1, sizeof *batch));
    for (; batch->count < BATCH_LINES && first + batch->count < end; batch->count++) {
        batch->lines[batch->count] = checked(malloc(sizeof(struct line)));
        read_line(batch->lines[batch->count], first + batch->count);
    }
    return batch;
}

static void count_line(struct totals *totals, const struct line *line)
{
    char *rest;
    totals->requests++;
    totals->errors += strtoul(line->text, &rest, 10) >= 400;
    totals->bytes += strtoul(rest, NULL, 10);
}

static void batch_count(struct totals *totals, struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        count_line(totals, batch->lines[i]);
        free(batch->lines[i]);
    }
    free(batch);
}

static void *worker_main(void *result)
{
    struct totals totals = {0};
    pthread_setname_np(pthread_self(), "worker");
    for (struct batch *batch; (batch = queue_pop());)
        batch_count(&totals, batch);
    *(struct totals *)result = totals;
    return NULL;
}

int main(int argc, char **argv)
{
    unsigned long lines = argc > 1 ? strtoul(argv[1], NULL, 10) : DEFAULT_LINES;
    pthread_t workers[WORKERS];
    struct totals parts[WORKERS], all = {0};

    for (int i = 0; i < WORKERS; i++) {
        int error = pthread_create(&workers[i], NULL, worker_main, &parts[i]);
        if (error) {
            fprintf(stderr, "logstat: %s\n", strerror(error));
            return EXIT_FAILURE;
        }
    }
    for (unsigned long first = 0; first < lines; first += BATCH_LINES)
        queue_push(batch_read(first, lines));
    for (int i = 0; i < WORKERS; i++)
        queue_push(NULL);

    for (int i = 0; i < WORKERS; i++) {
        pthread_join(workers[i], NULL);
        all.requests += parts[i].requests;
        all.errors += parts[i].errors;
        all.bytes += parts[i].bytes;
    }
    printf("%lu requests, %lu errors, %lu bytes\n", all.requests, all.errors, all.bytes);
    return EXIT_SUCCESS;
}
