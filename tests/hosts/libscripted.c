/* One forced wait, for Java, JavaScript and Python to call. See real/shop.*. */
#include <dlfcn.h>

#include "tests/support/force.h"

void wait_once(int for_real);
void Java_Shop_waitOnce(void *environment, void *class, int for_real);
void *napi_register_module_v1(void *environment, void *exports);

/* The calls that don't wait are there to have the caller compiled. */
void wait_once(int for_real)
{
    if (!for_real)
        return;
    if (!force.bytes)
        force_init();
    FORCE_MALLOC();
}

void Java_Shop_waitOnce(void *environment, void *class, int for_real)
{
    (void)environment, (void)class;
    wait_once(for_real);
}

static void *wait_for_node(void *environment, void *call)
{
    (void)environment, (void)call;
    wait_once(1);
    return NULL;
}

/* The module is one function. Node's headers may not be installed. */
void *napi_register_module_v1(void *environment, void *exports)
{
    int (*create)(void *, const char *, size_t, void *(*)(void *, void *), void *, void **) =
        dlsym(RTLD_DEFAULT, "napi_create_function");
    CHECK(create && create(environment, "", 0, wait_for_node, NULL, &exports) == 0);
    return exports;
}
