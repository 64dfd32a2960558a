/* fast_waits WAITS: makes up that many waits, as fast as it can. Needs libheapjam-bench.so. */
#include <dlfcn.h>

#include "tests/support/host.h"

static unsigned waits;

static void *wait_fast(void *unused)
{
    static const int locks[3];
    void *(*fake_whole_wait)(const void *, size_t) = dlsym(RTLD_DEFAULT, "fake_whole_wait");

    CHECK(fake_whole_wait);
    for (unsigned i = 0; i < waits; i++)
        fake_whole_wait(&locks[i % COUNT_OF(locks)], 1);
    return unused;
}

int main(int argc, char **argv)
{
    waits = number_argument(argc, argv, 1, 0);
    thread_join(thread_start(wait_fast, NULL));
    return 0;
}
