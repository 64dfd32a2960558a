/* mimalloc. */
#include "report/allocators/allocators.h"

#define PREFIX "MIMALLOC_"
#define AT_ONCE "gives freed pages back at once"

/* reset_delay is the oldest name of the delay, and later versions still take it. */
static const struct costly_setting costly_settings[] = {
    {"purge_delay", 0, 0, "10", COSTS_KERNEL, AT_ONCE, "2.1", "3"},
    {"purge_delay", 0, 0, "1000", COSTS_KERNEL, AT_ONCE, .since = "3"},
    {"decommit_delay", 0, 0, "25", COSTS_KERNEL, AT_ONCE, .before = "2.1"},
    {"reset_delay", 0, 0, "25", COSTS_KERNEL, .effect = AT_ONCE},
    {"page_reset", 1, 1, "0", COSTS_KERNEL, AT_ONCE, .before = "2.1"},
    {"guarded_sample_rate", 1, 1000, "0", COSTS_WORK, "gives many blocks a guard page",
     .since = "2.1"},
    {0},
};

static const char *variable_of(const char *key)
{
    g_autofree char *upper = g_ascii_strup(key, -1);
    return intern_printf(PREFIX "%s", upper);
}

/* An option is a number, or a word for 0 or 1. */
static void infer_settings(struct symptoms *symptoms)
{
    for (const struct costly_setting *each = costly_settings; each->key; each++) {
        const char *value = symptoms_variable(symptoms, variable_of(each->key));
        bool is_yes = g_regex_match_simple("^(true|yes|on)$", value, G_REGEX_CASELESS, 0);
        if (*value)
            symptoms_assume(symptoms, each->key, is_yes ? 1 : g_ascii_strtoll(value, NULL, 10));
    }
}

static void set(struct remedy *remedy, G_GNUC_UNUSED const struct symptoms *symptoms,
                const char *key, const char *value)
{
    remedy_set(remedy, variable_of(key), value);
}

const struct allocator_descriptor mimalloc_descriptor = {
    .name = "mimalloc",
    .sonames = {"libmimalloc.so.3", "libmimalloc.so.2"},
    .package = "libmimalloc-dev",
    .infer_settings = infer_settings,
    .set = set,
    .costly_settings = costly_settings,
    .variable_prefix = PREFIX,
};
