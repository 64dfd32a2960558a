/* For each letter on stdin, has operator new fail in each way, waits unless it is m, and answers.
 */
#include <cstdio>
#include <new>

#include "tests/support/force.h"

static volatile size_t too_many = SIZE_MAX / 4;
static void *volatile block;
static unsigned handler_calls;

static void give_up_at_second_call()
{
    if (++handler_calls % 2 == 0)
        std::set_new_handler(nullptr);
}

template <typename Function> static bool throws_bad_alloc(Function allocate)
{
    try {
        block = allocate();
        return false;
    } catch (const std::bad_alloc &) {
        return true;
    }
}

extern "C" FRAME void wait_here()
{
    FORCE_MALLOC();
}

int main()
{
    force_init();
    for (int letter; (letter = getchar()) != EOF;) {
        CHECK(throws_bad_alloc([] { return operator new(too_many); }));
        CHECK(throws_bad_alloc([] { return operator new[](too_many, std::align_val_t{64}); }));
        CHECK(!operator new(too_many, std::nothrow));
        handler_calls = 0;
        std::set_new_handler(give_up_at_second_call);
        CHECK(throws_bad_alloc([] { return operator new[](too_many); }) && handler_calls == 2);
        if (letter != 'm')
            wait_here();
        CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
    }
}
