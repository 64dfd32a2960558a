/* Prints which functions exist, from a constructor that runs before a preloaded library's. */
#include <stdio.h>

#include "tests/hosts/glibcs/asking.h"

#define FUNCTIONS(each)                                                                            \
    each(pthread_create) each(thrd_create) each(pthread_kill) each(pthread_mutex_lock)             \
        each(pthread_mutex_trylock) each(pthread_mutex_clocklock) each(dlclose) each(dlmopen)      \
            each(mallinfo2) each(execveat) each(tgkill) each(strerrordesc_np)

/* Under names of their own, as the headers declare some of them. */
#define DECLARE(name) __attribute__((weak)) void weak_##name(void) __asm__(#name);
#define ASK(name) ask(#name, weak_##name);

FUNCTIONS(DECLARE)

static void ask(const char *name, void (*weak)(void))
{
    printf("%s: %d by weak symbol", name, weak != NULL);
    if (dlsym)
        printf(", %d by dlsym", dlsym(RTLD_DEFAULT, name) != NULL);
    printf("\n");
}

__attribute__((constructor)) void ask_for_functions(void)
{
    FUNCTIONS(ASK)
}
