/* What is known of an allocator's trouble, and the settings that may cure it. */
#include "report/allocators/allocators.h"

#include <inttypes.h>

#include "report/display/display.h"

#define HUGE_PAGE_MODE "/sys/kernel/mm/transparent_hugepage/enabled"

enum {
    ARENAS_MAX = 1024,
};

static const char *lines_value(const char *lines, const char *variable)
{
    g_auto(GStrv) list = g_strsplit(lines, "\n", -1);
    return intern_or_empty(g_environ_getenv(list, variable));
}

int64_t symptoms_setting(const struct symptoms *symptoms, const char *key, int64_t fallback)
{
    return allocator_setting(&symptoms->allocator, key, fallback);
}

/* Of two with one key, the later counts. */
void symptoms_assume(struct symptoms *symptoms, const char *key, int64_t value)
{
    symptoms->allocator.settings = intern_printf("%s:%" PRId64 ",%s", key, value,
                                                 intern_or_empty(symptoms->allocator.settings));
}

const char *symptoms_variable(const struct symptoms *symptoms, const char *variable)
{
    return lines_value(intern_or_empty(symptoms->process->environment), variable);
}

const char *symptoms_file(const struct symptoms *symptoms, const char *path)
{
    g_autofree char *contents = NULL;

    if (symptoms->is_local)
        g_file_get_contents(path, &contents, NULL, NULL);
    return intern_or_empty(contents);
}

unsigned symptoms_arenas_wanted(const struct symptoms *symptoms)
{
    const struct allocator *allocator = &symptoms->allocator;
    unsigned arenas = MIN(MAX(allocator->arena_default, symptoms->process->threads), ARENAS_MAX);
    bool shared = allocator->arena_limit && symptoms->process->threads > allocator->arena_limit;
    return shared && arenas > allocator->arena_limit ? arenas : 0;
}

bool stack_is_of_main_thread(const struct stack *stack)
{
    ptr_array_for_each(const struct frame, frame, stack->frames)
        if (g_str_has_prefix(frame->label, "__libc_start_main"))
            return true;
    return false;
}

uint64_t returned_bytes_per_call(const struct stack *calls)
{
    return calls->returned_bytes / MAX(calls->count, 1);
}

struct remedy remedy_new(const char *name, const char *environment)
{
    return (struct remedy){.name = name, .settings = g_new0(char *, 1), .environment = environment};
}

void remedy_clear(struct remedy *remedy)
{
    g_clear_pointer(&remedy->settings, g_strfreev);
}

struct remedy *remedy_add(GArray *remedies, const struct symptoms *symptoms, const char *name)
{
    struct remedy remedy = remedy_new(name, intern_or_empty(symptoms->process->environment));
    g_array_append_val(remedies, remedy);
    return &g_array_index(remedies, struct remedy, remedies->len - 1);
}

void remedy_set(struct remedy *remedy, const char *variable, const char *value)
{
    remedy->settings = g_environ_setenv(remedy->settings, variable, value, TRUE);
}

const char *remedy_value(const struct remedy *remedy, const char *variable)
{
    const char *value = g_environ_getenv(remedy->settings, variable);
    if (!value)
        value =
            remedy->environment ? lines_value(remedy->environment, variable) : g_getenv(variable);
    return value ? value : "";
}

void remedy_set_in_list(struct remedy *remedy, const char *variable, const char *separator,
                        const char *item)
{
    g_auto(GStrv) items = g_strsplit(remedy_value(remedy, variable), separator, -1);
    g_autoptr(GString) list = g_string_new(NULL);
    for (char **old = items; *old; old++) {
        if (**old && strncmp(*old, item, strcspn(item, "=:") + 1) != 0)
            g_string_append_printf(list, "%s%s", *old, separator);
    }
    remedy_set(remedy, variable, g_string_append(list, item)->str);
}

void remedy_note_override(struct remedy *remedy, const char *name, const char *function,
                          const char *value)
{
    remedy->override = intern_printf(
        "%s%sThe program sets %s with %s(), which overrides the environment: make it %s there, or "
        "run it without the call to %s().",
        intern_or_empty(remedy->override), remedy->override ? " " : "", name, function, value,
        function);
}

void remedy_change(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                   uint64_t value)
{
    symptoms->descriptor->set(remedy, symptoms, key, intern_printf("%" PRIu64, value));
}

void remedy_try(struct remedy *remedy, const char *rest, const char *memory)
{
    if (remedy->override) {
        remedy->advice = *remedy->settings ? intern_printf("%s Then try %s.", remedy->override,
                                                           words_variables(remedy_lines(remedy)))
                                           : remedy->override;
        g_strfreev(remedy->settings);
        remedy->settings = g_new0(char *, 1);
    } else if (*remedy->settings) {
        remedy->advice = intern_printf("Try %s%s", words_variables(remedy_lines(remedy)), rest);
    }
    if (remedy->advice)
        remedy->memory = intern_string(memory);
}

/* The kernel gives them unasked, or not at all, unless its mode is "madvise". */
void remedy_try_huge_pages(struct remedy *remedy, const struct symptoms *symptoms, const char *key,
                           const char *value)
{
    if (symptoms->has_sparse_blocks ||
        (symptoms->is_local && !strstr(symptoms_file(symptoms, HUGE_PAGE_MODE), "[madvise]")))
        return;
    symptoms->descriptor->set(remedy, symptoms, key, value);
    remedy_try(remedy, ", so that new memory comes in huge pages, with far fewer faults.",
               "A huge page is resident whole, so memory that is used only in parts takes more.");
}

const char *remedy_lines(const struct remedy *remedy)
{
    g_autoptr(GString) lines = g_string_new(NULL);

    for (char **setting = remedy->settings; *setting; setting++)
        g_string_append_printf(lines, "%s\n", *setting);
    return intern_string(lines->str);
}
