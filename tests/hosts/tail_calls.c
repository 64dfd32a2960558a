/* One wait in free for each way of reaching it by jumps, each under a function named via_*.
 * With the argument 1, the library gets a frame of its own in one more wait.
 * Link: libtail_calls */
#include "tests/hosts/tail_calls.h"
#include "tests/support/force.h"

static volatile bool left = true;

static JUMPER void release(void *block)
{
    marks += 2;
    free(block); /* in release */
}

static JUMPER void other_release(void *block)
{
    marks += 3;
    free(block);
}

static JUMPER void forward(void *block)
{
    marks += 4;
    far_release(block); /* in forward */
}

static FRAME void release_in_frame(void *block)
{
    free(block);
    marks += 5;
}

static JUMPER void jump_to_frame(void *block)
{
    marks += 6;
    release_in_frame(block); /* in jump_to_frame */
}

static JUMPER void either_function(void *block)
{
    if (left)
        release(block);
    else
        other_release(block);
}

static JUMPER void itself_or_another(void *block)
{
    if (left)
        free(block);
    else
        other_release(block);
}

static JUMPER void only_mark(void)
{
    marks += 7;
}

static JUMPER void release_or_mark(void *block)
{
    if (block)
        release(block); /* in release_or_mark */
    else
        only_mark();
}

static void (*volatile pointer)(void *) = release;

static JUMPER void pointer_or_name(void *block)
{
    if (left)
        pointer(block);
    else
        other_release(block);
}

#define VIA(name, function)                                                                        \
    static FRAME void via_##name(void)                                                             \
    {                                                                                              \
        void *volatile block = malloc(force.bytes);                                                \
        FORCED(function(block));                                                                   \
    }

VIA(nothing, free)
VIA(one, release)
VIA(chain, forward)
VIA(frame, jump_to_frame)
VIA(either, either_function)
VIA(itself, itself_or_another)
VIA(dead_end, release_or_mark)
VIA(pointer, pointer)
VIA(pointer_or_name, pointer_or_name)
VIA(library, far_release_in_frame)

int main(int argc, char **argv)
{
    force_init();
    if (number_argument(argc, argv, 1, 0))
        via_library();
    via_nothing();
    via_one();
    via_chain();
    via_frame();
    via_either();
    via_itself();
    via_dead_end();
    via_pointer();
    via_pointer_or_name();
    return 0;
}
