/* Tells which allocators an object holds, whether or not it has symbols. */
#include "preload/probes/probes.h"

#include <string.h>

#include "preload/base/invocation.h"

/* Every message below has this word, so that one pass finds them all. */
#define WORD "malloc"

enum {
    MESSAGES_MAX = 2
};

/* An object holds an allocator if it exports the symbol or has all the messages. A name would not
 * do: many programs mention an allocator, or look for its functions. */
static const struct signature {
    const char *name, *symbol;
    const char *messages[MESSAGES_MAX];
    const char *internal_function;
} signatures[RECOGNISED_MAX] = {
    /* First, as only one probe can hook an object's mutexes. */
    {"jemalloc", NULL, {"<jemalloc>: Error in atexit()"}, NULL},
    {"mimalloc", "mi_collect", {"mimalloc: warning: ", "mimalloc: error: "}, "_mi_malloc_generic"},
    {"tcmalloc",
     "tc_malloc",
     {"%7.1f MiB) Bytes in malloc metadata"},
     "_ZN8tcmalloc11ThreadCache10InitModuleEv"},
    {"snmalloc", NULL, {"Failed to initialise snmalloc."}, NULL},
    {"tbbmalloc", "scalable_malloc", {NULL}, NULL},
    {"scudo", "__scudo_print_stats", {NULL}, NULL},
};

struct sightings {
    bool has[RECOGNISED_MAX][MESSAGES_MAX];
};

static bool python_uses_mimalloc;

void recognise_configure(char **environment)
{
    const char *chosen = environment_value(environment, "PYTHONMALLOC");
    python_uses_mimalloc = chosen && strstr(chosen, "mimalloc");
}

/* CPython holds mimalloc from 3.13, and uses it only if it is asked to or has no global lock. */
static bool is_unused(const struct object *object, const struct signature *signature)
{
    return strcmp(signature->name, "mimalloc") == 0 && !python_uses_mimalloc &&
           object_symbol(object, "Py_Initialize") && !object_symbol(object, "_Py_DecRefShared");
}

/* Each has thread caches, and returns pages. */
static bool may_hold_allocator(const struct object *object)
{
    return object_segment(object, PT_TLS, 0) && object_imports(object, "madvise");
}

/* Returns the offset of the next WORD from `at` on, or the size. It is several times as fast as
 * memmem(), by comparing the first and last letters at 32 places at once. */
static size_t find_word(const struct data_piece *piece, size_t at)
{
    typedef char letters __attribute__((vector_size(16), aligned(1), may_alias));
    typedef uint64_t halves __attribute__((vector_size(16)));
    const size_t last = strlen(WORD) - 1, stride = 2 * sizeof(letters);

    while (at + last < piece->size) {
        for (; at + last + stride <= piece->size; at += stride) {
            const letters *starts = (const void *)(piece->bytes + at);
            const letters *ends = (const void *)(piece->bytes + at + last);
            halves hits = (halves)(((starts[0] == WORD[0]) & (ends[0] == WORD[last])) |
                                   ((starts[1] == WORD[0]) & (ends[1] == WORD[last])));
            if (hits[0] | hits[1])
                break;
        }
        for (size_t end = at + stride; at < end && at + last < piece->size; at++)
            if (piece->bytes[at] == WORD[0] && memcmp(piece->bytes + at, WORD, last + 1) == 0)
                return at;
    }
    return piece->size;
}

/* Whether the text stands in the piece with its WORD at `at`. */
static bool stands_at(const struct data_piece *piece, size_t at, const char *text, size_t bytes)
{
    size_t before = (size_t)(strstr(text, WORD) - text);
    return at >= before && at - before + bytes <= piece->size &&
           memcmp(piece->bytes + at - before, text, bytes) == 0;
}

/* jemalloc reads /etc/PREFIXmalloc.conf. Its variable has the same prefix, in capitals. */
static void note_prefix(const struct data_piece *piece, size_t at, struct recognised *found)
{
    static const char folder[] = "/etc/", name[] = "malloc.conf";
    size_t start = at;

    if (!stands_at(piece, at, name, sizeof name))
        return;
    while (start && piece->bytes[start - 1] != '/' && at - start < sizeof found->jemalloc_prefix)
        start--;
    if (start == at || start < strlen(folder) ||
        memcmp(piece->bytes + start - strlen(folder), folder, strlen(folder)) != 0)
        return;
    struct text prefix = TEXT_IN(found->jemalloc_prefix);
    text_add_bytes(&prefix, piece->bytes + start, at - start);
}

static void note_messages(const struct data_piece *piece, size_t at, struct sightings *sightings)
{
    for (size_t i = 0; i < LENGTH(signatures); i++) {
        for (size_t k = 0; k < MESSAGES_MAX && signatures[i].messages[k]; k++) {
            const char *message = signatures[i].messages[k];
            sightings->has[i][k] |= stands_at(piece, at, message, strlen(message));
        }
    }
}

static void read_constants(const struct object *object, struct sightings *sightings,
                           struct recognised *found)
{
    struct object_file file;

    object_file_open(&file, object);
    for (struct data_piece piece = {0}; object_file_next_constants(&file, &piece);) {
        for (size_t at = 0; (at = find_word(&piece, at)) < piece.size; at++) {
            note_messages(&piece, at, sightings);
            note_prefix(&piece, at, found);
        }
    }
    object_file_close(&file);
}

void recognise(const struct object *object, struct recognised *found)
{
    struct sightings sightings = {0};

    *found = (struct recognised){0};
    if (may_hold_allocator(object))
        read_constants(object, &sightings, found);
    for (size_t i = 0; i < LENGTH(signatures); i++) {
        const struct signature *signature = &signatures[i];
        bool has_messages = sightings.has[i][0] && (!signature->messages[1] || sightings.has[i][1]);
        if ((has_messages || (signature->symbol && object_symbol(object, signature->symbol))) &&
            !is_unused(object, signature))
            found->names[found->count++] = signature->name;
    }
}

const char *recognise_internal_function(const char *allocator)
{
    for (size_t i = 0; i < LENGTH(signatures); i++)
        if (strcmp(signatures[i].name, allocator) == 0)
            return signatures[i].internal_function;
    return NULL;
}
