/* glibc's version, and the settings of its malloc. */
#include "preload/libc/glibc/glibc.h"

#include <ctype.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "collector/common/glibc_malloc.h"
#include "preload/base/invocation.h"
#include "preload/libc/libc.h"

#pragma weak gnu_get_libc_version /* which other libcs lack */

const char *glibc_version(void)
{
    return gnu_get_libc_version();
}

bool glibc_is_at_least(const char *version)
{
    return strverscmp(glibc_version(), version) >= 0;
}

enum {
    ARENAS_AT_LEAST = 8, /* from 2.44, where it is otherwise one for each CPU */
};

/* Those that the report's advice depends on, besides the limits. */
static const struct setting {
    const char *tunable, *variable;
    int parameter;
    const char *by_program; /* noted too if the program sets it, which overrides the others */
} known_settings[] = {
    {"trim_threshold", "MALLOC_TRIM_THRESHOLD_", M_TRIM_THRESHOLD, "trim_threshold_by_mallopt"},
    {"mmap_threshold", "MALLOC_MMAP_THRESHOLD_", M_MMAP_THRESHOLD, "mmap_threshold_by_mallopt"},
    {"top_pad", "MALLOC_TOP_PAD_", M_TOP_PAD, "top_pad_by_mallopt"},
    {"mxfast", NULL, M_MXFAST, "mxfast_by_mallopt"},
    {"perturb", "MALLOC_PERTURB_", M_PERTURB, "perturb_by_mallopt"},
    {"check", "MALLOC_CHECK_", 0, NULL},
    {"tcache_count", NULL, 0, NULL},
    {"hugetlb", NULL, 0, NULL},
};

/* As glibc reads it: blanks, a sign, and C's notation for the base. Before 2.39 whatever follows is
 * ignored, and text with no digit is 0. */
static bool read_number(const char *value, uint64_t *number)
{
    if (!value)
        return false;
    value += strspn(value, " \t");
    bool is_negative = *value == '-';
    value += is_negative || *value == '+';
    bool is_hex = value[0] == '0' && (value[1] == 'x' || value[1] == 'X');
    unsigned base = is_hex ? 16 : *value == '0' ? 8 : 10;
    value += is_hex ? 2 : 0;
    uint64_t magnitude = text_read_number(&value, base);
    if (*value && *value != ':' && glibc_is_at_least("2.39"))
        return false;
    *number = is_negative ? -magnitude : magnitude;
    return true;
}

/* The last mention of the tunable wins, and either overrides the variable, which may be NULL. */
static bool read_setting(char **environment, const char *tunable, const char *variable,
                         uint64_t *number)
{
    char name[64];
    struct text text = TEXT_IN(name);
    const char *at = environment_value(environment, "GLIBC_TUNABLES");
    bool found = variable && read_number(environment_value(environment, variable), number);

    text_add(&text, "glibc.malloc.%s=", tunable);
    while (at && (at = strstr(at, name)))
        found |= read_number(at += text.length, number);
    return found;
}

void glibc_configure(struct allocator *allocator, char **environment)
{
    struct capture_allocator *facts = &allocator->facts;
    uint64_t number = 0;

    if (!facts->arena_limit && read_setting(environment, "arena_max", "MALLOC_ARENA_MAX", &number))
        facts->arena_limit = (uint32_t)smaller(number, UINT32_MAX);
    facts->thread_cache_max = GLIBC_CACHE_DEFAULT_BYTES;
    /* A value above the limit is silently ignored. */
    if (read_setting(environment, "tcache_max", NULL, &number) &&
        number <= (glibc_is_at_least(GLIBC_WITH_LARGE_CACHE) ? GLIBC_CACHE_LIMIT_BYTES
                                                             : GLIBC_CACHE_DEFAULT_BYTES))
        facts->thread_cache_max = number;
    for (const struct setting *each = known_settings;
         each < known_settings + LENGTH(known_settings); each++)
        if (read_setting(environment, each->tunable, each->variable, &number))
            allocator_note_setting(allocator, each->tunable, (int64_t)number);
}

/* 2.34 to 2.38 count the CPUs that the process may run on, unless they have the later fix. */
static uint32_t cpus_for_arenas(const struct allocator *allocator)
{
    struct range code = allocator->code;
    bool counts_online = !glibc_is_at_least("2.34") || glibc_is_at_least("2.39");

    for (uintptr_t callee;
         !counts_online && (code.start = arch_next_call(code.start, code.end, &callee));
         code.start++)
        counts_online = callee == (uintptr_t)get_nprocs;
    return counts_online ? (uint32_t)get_nprocs() : session_process()->cpus;
}

bool glibc_query(struct allocator *allocator, const void *routine)
{
    struct capture_allocator *facts = &allocator->facts;

    (void)routine;
    /* Before 2.32 a thread can start before libc has this table, which get_nprocs() reads. */
    if (!*__ctype_b_loc())
        return false;
    uint32_t cpus = cpus_for_arenas(allocator);
    if (glibc_is_at_least("2.44"))
        facts->arena_default = cpus > ARENAS_AT_LEAST ? cpus : ARENAS_AT_LEAST;
    else
        facts->arena_default = GLIBC_ARENAS_PER_CPU * cpus;
    if (!facts->arena_limit)
        facts->arena_limit = facts->arena_default;
    return true;
}

void glibc_on_mallopt(struct allocator *allocator, int parameter, int value)
{
    for (const struct setting *each = known_settings;
         each < known_settings + LENGTH(known_settings); each++) {
        if (each->by_program && each->parameter == parameter) {
            allocator_note_setting(allocator, each->tunable, value);
            session_note_setting(allocator, each->by_program, true);
        }
    }
    if (parameter != M_ARENA_MAX || value <= 0)
        return;
    allocator->facts.arena_limit = (uint32_t)value;
    allocator->facts.flags |= ALLOCATOR_LIMIT_SET_BY_MALLOPT;
    session_remark("The program limits its arenas with mallopt(), which overrides "
                   "MALLOC_ARENA_MAX.");
}
