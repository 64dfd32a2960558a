/* unthreaded [PLUGIN]: a program without libpthread and libdl, which runs a plugin if it is given
 * one. It asks which functions exist, before and after.
 * Link: libasking */
#include "tests/hosts/glibcs/asking.h"

int main(int argc, char **argv)
{
    if (argc > 1) {
        void *plugin = dlopen(argv[1], RTLD_NOW);
        if (!plugin)
            return 1;
        ((void (*)(void))dlsym(plugin, "wait_in_plugin"))();
    }
    ask_for_functions();
    return 0;
}
