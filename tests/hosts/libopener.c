/* A plugin that finds another through its own RUNPATH. */
#include <dlfcn.h>

#include "tests/hosts/plugin.h"

void plugin_run(void (*callback)(void))
{
    void *other = dlopen("libbeside.so", RTLD_NOW);
    CHECK(other);
    ((plugin_function *)dlsym(other, "plugin_run"))(callback);
}
