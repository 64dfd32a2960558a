/* cmocka, after the headers that it needs. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Use this in place of skip(), which has no reason for scripts/count-tests to show. */
#define SKIP(reason)                                                                               \
    do {                                                                                           \
        print_message("Skipped: %s\n", reason);                                                    \
        skip();                                                                                    \
    } while (0)

#endif
