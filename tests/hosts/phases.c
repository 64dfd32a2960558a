/* Does what each line of stdin says, and then prints "ok". It ends with its stdin.
 *
 *     a COUNT MS   waits COUNT times in first_site, each behind a hold of MS milliseconds
 *     b COUNT MS   the same in second_site
 *     s            prints "ok" once it waits in stuck_site, where it stays until the next line
 *     c MS         uses that much CPU time, without allocating
 *     x            executes `sleep` */
#include <stdbool.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/force.h"

static char line[64];

static void answer(void)
{
    CHECK(write(STDOUT_FILENO, "ok\n", 3) == 3);
}

/* The holder calls this too, so it must not allocate. */
static bool read_line(void)
{
    for (size_t i = 0; i + 1 < sizeof line && read(STDIN_FILENO, &line[i], 1) == 1; i++) {
        if (line[i] == '\n') {
            line[i] = 0;
            return true;
        }
    }
    return false;
}

static void hold_until_next_line(void)
{
    answer();
    read_line();
}

static FRAME void first_site(void)
{
    FORCE_MALLOC();
}

static FRAME void second_site(void)
{
    void *block = malloc(force.bytes);
    FORCED(free(block));
}

static FRAME void stuck_site(void)
{
    force.hold_ms = 0;
    force.while_blocked = hold_until_next_line;
    FORCE_MALLOC();
    force.while_blocked = NULL;
}

static void use_cpu(long ms)
{
    for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
        continue;
}

int main(void)
{
    force_init();
    for (answer(); read_line(); answer()) {
        char kind = line[0], *rest;
        long number = strtol(line + 1, &rest, 10);

        force.hold_ms = (unsigned)strtol(rest, NULL, 10);
        if (kind == 's')
            stuck_site();
        else if (kind == 'c')
            use_cpu(number);
        else if (kind == 'x')
            execlp("sleep", "sleep", "1000", (char *)NULL);
        else
            while (number--)
                (kind == 'a' ? first_site : second_site)();
    }
    return 0;
}
