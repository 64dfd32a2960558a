/* cmocka, after the headers that it needs. */
#ifndef TESTS_UNIT_UNIT_H
#define TESTS_UNIT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The analyser doesn't know that a failed assertion never returns. */
#ifdef __clang_analyzer__
#undef assert_null
#define assert_null(pointer) ((pointer) ? __builtin_trap() : (void)0)
#endif

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Use this in place of skip(), which has no reason for scripts/count-tests to show. */
#define SKIP(reason)                                                                               \
    do {                                                                                           \
        print_message("Skipped: %s\n", reason);                                                    \
        skip();                                                                                    \
    } while (0)

#endif
