/* A plugin has one function, which calls back into the host. */
#ifndef TESTS_HOSTS_PLUGIN_H
#define TESTS_HOSTS_PLUGIN_H

#include "tests/support/host.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef void plugin_function(void (*callback)(void));
plugin_function plugin_run;

#ifdef __cplusplus
}
#endif

#endif
