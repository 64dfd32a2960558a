/* Waits again and again where the latest byte on stdin says: 'a' in first_site, 'b' in second_site,
 * and any other nowhere. It ends with its stdin. */
#include <poll.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    PAUSE_MS = 5
};

static FRAME void first_site(void)
{
    FORCE_MALLOC();
}

static FRAME void second_site(void)
{
    void *block = malloc(force.bytes);
    FORCED(free(block));
}

int main(void)
{
    force_init();
    force.hold_ms = 1;
    for (char site = 0;;) {
        struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
        if (poll(&input, 1, PAUSE_MS) > 0 && read(STDIN_FILENO, &site, 1) != 1)
            return 0;
        if (site == 'a')
            first_site();
        else if (site == 'b')
            second_site();
    }
}
