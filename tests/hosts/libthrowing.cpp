/* A C++ plugin that throws, and cancels a thread through a destructor. */
#include <cstdio>
#include <stdexcept>
#include <unistd.h>

#include "tests/hosts/plugin.h"

namespace
{

void (*host_callback)();

struct Guard {
    ~Guard()
    {
        host_callback();
        puts("a destructor ran");
    }
};

void *sleep_until_cancelled(void *)
{
    Guard guard;
    for (;;)
        pause();
}

} // namespace

void plugin_run(void (*callback)())
{
    host_callback = callback;
    callback();
    try {
        Guard guard;
        throw std::runtime_error("an exception was caught");
    } catch (const std::exception &error) {
        puts(error.what());
    }
    pthread_t thread = thread_start(sleep_until_cancelled, nullptr);
    CHECK(pthread_cancel(thread) == 0 && thread_join(thread) == PTHREAD_CANCELED);
}
