/* The descendants that escaped tracing, as far as the library's notes of each exec show them. */
#include "report/launch/launch.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "report/analysis/analysis.h"
#include "report/display/display.h"

enum {
    NAMES_SHOWN = 8
};

struct escape {
    bool is_examined;
    bool is_lost; /* it ran with heapjam, and what that saw is gone */
    const char *program, *interpreter;
    const char *cause; /* interned; NULL if it did not escape */
};

static const char *const troubles[] = {
    [EXEC_LACKS_VARIABLES] = "was started without LD_PRELOAD or heapjam's variables",
    [EXEC_CANNOT_REACH_FOLDER] =
        "was started where the run's folder is out of reach, as with a /dev/shm of its own",
    [EXEC_LOST_CAPTURE] = "could not create its capture in the run's folder",
};

void escapes_init(struct escapes *escapes, struct scratch *scratch)
{
    *escapes = (struct escapes){
        .table = scratch_map_shared(scratch, EXEC_NOTES_FILE, sizeof *escapes->table),
        .found = g_new0(struct escape, EXEC_NOTES_MAX)};
    if (escapes->table)
        scratch_take_room(scratch, sizeof *escapes->table);
}

void escapes_clear(struct escapes *escapes)
{
    if (escapes->table)
        munmap(escapes->table, sizeof *escapes->table);
    g_free(escapes->found);
    *escapes = (struct escapes){0};
}

static char *find_program(const char *path, const char *folders)
{
    g_auto(GStrv) list = g_strsplit(folders, ":", -1);

    if (g_path_is_absolute(path))
        return g_strdup(path);
    for (char **folder = list; *folder; folder++) {
        g_autofree char *whole = g_build_filename(*folder, path, NULL);
        if (g_path_is_absolute(whole) && g_file_test(whole, G_FILE_TEST_IS_REGULAR) &&
            access(whole, X_OK) == 0)
            return g_steal_pointer(&whole);
    }
    return NULL;
}

/* Any traced process may have written anything to the table. */
static char *text_at(const struct exec_notes *table, size_t offset)
{
    offset = MIN(offset, sizeof table->text);
    return g_strndup(table->text + offset,
                     strnlen(table->text + offset, sizeof table->text - offset));
}

static struct escape examine(const struct exec_notes *table, const struct exec_note *note)
{
    /* Acquire pairs with the release in the library's write_note(). */
    size_t text = atomic_load_explicit(&note->text, memory_order_acquire);
    if (!text)
        return (struct escape){0};
    g_autofree char *path = text_at(table, text - 1);
    g_autofree char *folders = text_at(table, text + strlen(path));
    struct escape escape = {.is_examined = true, .program = intern_or_empty(path)};

    if (note->trouble && note->trouble < G_N_ELEMENTS(troubles)) {
        escape.cause = intern_string(troubles[note->trouble]);
        escape.is_lost = note->trouble != EXEC_LACKS_VARIABLES;
        return escape;
    }
    g_autofree char *file = find_program(path, folders);
    struct obstacle obstacle = file ? obstacle_find(file) : (struct obstacle){0};
    escape.interpreter = obstacle.interpreter;
    escape.cause = obstacle.interpreter
                       ? intern_printf("has an interpreter that %s", obstacle.cause)
                       : intern_string(obstacle.cause);
    return escape;
}

void escapes_examine(struct escapes *escapes)
{
    if (!escapes->table || escapes->written == escapes->table->written)
        return;
    escapes->written = escapes->table->written;
    for (size_t i = 0; i < EXEC_NOTES_MAX; i++)
        if (!escapes->found[i].is_examined)
            escapes->found[i] = examine(escapes->table, &escapes->table->notes[i]);
}

GPtrArray *escapes_lost(struct escapes *escapes)
{
    GPtrArray *programs = g_ptr_array_new();

    escapes_examine(escapes);
    for (size_t i = 0; i < EXEC_NOTES_MAX; i++)
        if (escapes->found[i].is_lost && escapes->table->notes[i].starts)
            g_ptr_array_add(programs, (void *)escapes->found[i].program);
    return programs;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static const char *remark_on(GPtrArray *names, const char *cause)
{
    g_ptr_array_sort(names, by_text);
    return intern_printf("Not traced, because %s %s: %s.", names->len == 1 ? "it" : "each", cause,
                         words_list(names, NAMES_SHOWN));
}

GPtrArray *escapes_remarks(struct escapes *escapes, const GPtrArray *ignored, const char *known)
{
    g_autoptr(GHashTable) by_cause =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    GPtrArray *remarks = g_ptr_array_new();

    escapes_examine(escapes);
    for (size_t i = 0; i < EXEC_NOTES_MAX; i++) {
        const struct escape *escape = &escapes->found[i];
        if (!escape->cause || !escapes->table->notes[i].starts || escape->program == known ||
            path_is_ignored(ignored, escape->program) ||
            path_is_ignored(ignored, escape->interpreter))
            continue;
        if (!g_hash_table_contains(by_cause, escape->cause))
            g_hash_table_insert(by_cause, (void *)escape->cause, g_ptr_array_new());
        GPtrArray *names = g_hash_table_lookup(by_cause, escape->cause);
        const char *name = intern_or_empty(path_basename(escape->program));
        if (!g_ptr_array_find(names, name, NULL))
            g_ptr_array_add(names, (void *)name);
    }

    GHashTableIter causes;
    g_hash_table_iter_init(&causes, by_cause);
    for (void *cause, *names; g_hash_table_iter_next(&causes, &cause, &names);)
        g_ptr_array_add(remarks, (void *)remark_on(names, cause));
    g_ptr_array_sort(remarks, by_text);
    if (escapes->table && escapes->table->dropped)
        strings_add(remarks, "The run started too many different "
                             "programs to check that each was traced.");
    return remarks;
}
