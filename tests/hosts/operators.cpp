/* Waits once in each form of new and of delete, after an impossible new has thrown.
 * Compile: -fsized-deallocation */
#include <cstdio>
#include <new>

#include "tests/support/force.h"

static constexpr std::align_val_t aligned{64};
static void *block;

static FRAME void in_new_handler()
{
    FORCE_MALLOC();
    puts("the new-handler ran");
    std::set_new_handler(nullptr);
}

static void ask_too_much()
{
    volatile size_t too_much = SIZE_MAX / 2;
    std::set_new_handler(in_new_handler);
    try {
        block = operator new(too_much);
    } catch (const std::bad_alloc &) {
        puts("bad_alloc was caught");
    }
    block = operator new(too_much, std::nothrow);
    puts(block ? "nothrow gave a block" : "nothrow gave null");
}

static FRAME void in_new(void *(*allocate)())
{
    FORCED(block = allocate());
}

static FRAME void in_delete(void (*release)())
{
    FORCED(release());
}

#define PAIR(allocation, release)                                                                  \
    in_new([] { return (allocation); });                                                           \
    in_delete([] { (release); })

int main()
{
    force_init();
    ask_too_much();
    force.bytes += -force.bytes % size_t(aligned);

    PAIR(operator new(force.bytes), operator delete(block));
    PAIR(operator new[](force.bytes), operator delete[](block));
    PAIR(operator new(force.bytes), operator delete(block, force.bytes));
    PAIR(operator new[](force.bytes), operator delete[](block, force.bytes));
    PAIR(operator new(force.bytes, std::nothrow), operator delete(block, std::nothrow));
    PAIR(operator new[](force.bytes, std::nothrow), operator delete[](block, std::nothrow));
    PAIR(operator new(force.bytes, aligned), operator delete(block, aligned));
    PAIR(operator new[](force.bytes, aligned), operator delete[](block, aligned));
    PAIR(operator new(force.bytes, aligned), operator delete(block, force.bytes, aligned));
    PAIR(operator new[](force.bytes, aligned), operator delete[](block, force.bytes, aligned));
    PAIR(operator new(force.bytes, aligned, std::nothrow), operator delete(block, aligned,
                                                                           std::nothrow));
    PAIR(operator new[](force.bytes, aligned, std::nothrow), operator delete[](block, aligned,
                                                                               std::nothrow));
    return 0;
}
