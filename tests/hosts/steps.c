/* steps STEP...: opens libraries and calls them. The steps are:
 *
 *   now=PATH lazy=PATH global=PATH deep=PATH namespace=PATH   open a library in that way
 *   call=FUNCTION   of the last one opened, or else of the program and what it links
 *   close           that library, which must then be gone
 *   close-unseen    the same with libc's own dlclose(), as libc and RTLD_DEEPBIND libraries do
 *   remove=PATH     delete a file
 *   thread          start a thread that uses the loader until the end
 *   fork            go on in a child, and exit as it does
 *   kill            die of SIGKILL */
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/host.h"

static void *library;
static const char *library_path;

static void *use_loader(void *unused)
{
    for (;;) {
        dlclose(dlopen("libc.so.6", RTLD_NOW));
        sleep_us(500);
    }
    return unused;
}

static void *find(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    CHECK(address);
    return address;
}

static void close_with(int (*function)(void *))
{
    CHECK(library && function(library) == 0 && !dlopen(library_path, RTLD_NOW | RTLD_NOLOAD));
}

static void go_on_in_child(void)
{
    int status;
    pid_t child = fork();

    if (!child)
        return;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    exit(WEXITSTATUS(status));
}

static void open_library(const char *way, const char *path)
{
    int mode = (strcmp(way, "lazy") == 0 ? RTLD_LAZY : RTLD_NOW) |
               (strcmp(way, "global") == 0 ? RTLD_GLOBAL : 0) |
               (strcmp(way, "deep") == 0 ? RTLD_DEEPBIND : 0);

    library = strcmp(way, "namespace") == 0 ? dlmopen(LM_ID_NEWLM, path, mode) : dlopen(path, mode);
    library_path = path;
    if (!library)
        check_failed(__FILE__, __LINE__, dlerror());
}

static void take_step(const char *step, const char *argument)
{
    if (strcmp(step, "call") == 0)
        ((void (*)(void))find(library ? library : RTLD_DEFAULT, argument))();
    else if (strcmp(step, "close") == 0)
        close_with(dlclose);
    else if (strcmp(step, "close-unseen") == 0)
        close_with((int (*)(void *))find(dlopen("libc.so.6", RTLD_NOW), "dlclose"));
    else if (strcmp(step, "remove") == 0)
        CHECK(unlink(argument) == 0);
    else if (strcmp(step, "thread") == 0)
        thread_start(use_loader, NULL);
    else if (strcmp(step, "fork") == 0)
        go_on_in_child();
    else if (strcmp(step, "kill") == 0)
        raise(SIGKILL);
    else
        open_library(step, argument);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        char *argument = argv[i], *step = strsep(&argument, "=");
        take_step(step, argument ? argument : "");
    }
    return 0;
}
