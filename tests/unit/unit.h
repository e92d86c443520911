// cmocka, with the headers that it needs first.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

// An argument such as '*musl*' picks tests by name.
#define RUN_TESTS(...)                                     \
    int main(int argc, char **argv)                        \
    {                                                      \
        cmocka_set_test_filter(argc > 1 ? argv[1] : NULL); \
        const struct CMUnitTest tests[] = { __VA_ARGS__ }; \
        return cmocka_run_group_tests(tests, NULL, NULL);  \
    }
