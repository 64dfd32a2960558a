#ifndef TESTS_HOSTS_GLIBCS_ASKING_H
#define TESTS_HOSTS_GLIBCS_ASKING_H

#include <dlfcn.h>

/* Before glibc 2.34, these are NULL unless libdl is preloaded. */
#pragma weak dlopen
#pragma weak dlsym

void ask_for_functions(void);

#endif
