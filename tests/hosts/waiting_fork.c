/* waiting_fork CHILD: waits inside fork(). The child then does as CHILD says: exit, allocate, or
 * thread, which starts one and waits once. Prints the child's id. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/force.h"

static FRAME pid_t wait_in_fork(void)
{
    force_begin();
    pid_t child = fork();
    if (child)
        force_end();
    return child;
}

static FRAME void wait_in_child(void)
{
    force_init();
    FORCE_MALLOC();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    force_init();
    force.one_lock = true;
    pid_t child = wait_in_fork();
    CHECK(child >= 0);
    if (!child) {
        if (strcmp(argv[1], "allocate") == 0)
            free(malloc(force.bytes));
        if (strcmp(argv[1], "thread") == 0)
            wait_in_child();
        return 0;
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    printf("%d\n", child);
    return 0;
}
