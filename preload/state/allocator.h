/* The process's allocators, and what can and can't be seen of each. */
#ifndef PRELOAD_STATE_ALLOCATOR_H
#define PRELOAD_STATE_ALLOCATOR_H

#include "collector/capture.h"
#include "preload/elf/object.h"

struct allocator;

/* Fills in the name and whatever else is certain of a lock. While the name stays empty it is called
 * again, each time a thread's count of waits for it doubles. Two threads may run it at once. */
typedef void lock_describer(const struct allocator *allocator, struct capture_lock *lock);

struct allocator {
    struct capture_allocator facts;
    unsigned index;
    struct object object;
    struct range code;         /* its own, within the object; empty if that is unknown */
    lock_describer *describe;  /* may be NULL */
    const struct probe *probe; /* NULL if there is none for it */
    bool was_loaded_by_main_thread;
    bool has_settings, is_queried; /* see the probe's read_settings() and query() */
    bool is_unloaded;
};

/* The first is the one behind malloc(). The list only grows, and one thread at a time adds to it.
 */
extern HIDDEN struct allocator allocators[CAPTURE_ALLOCATORS];
extern HIDDEN _Atomic unsigned allocator_count;

/* What the wrappers know of that first one. */
extern HIDDEN struct wrapped_allocator {
    bool is_direct; /* whether they forward straight to it */

    /* The probe's block_size(), or NULL if the blocks that they see may be another's. */
    size_t (*block_size)(void *block);
} wrapped_allocator;

/* Adds one with full coverage, or returns the entry that it had when its file was last loaded.
 * Returns NULL if the list is full. */
struct allocator *allocator_add(const char *name, const struct object *object);

void allocator_set_code(struct allocator *allocator, struct range code);

/* The file's name, or "the program". */
const char *allocator_module_name(const struct allocator *allocator);

/* Whether it is in a library that is named after it, and so holds nothing else. */
bool allocator_has_own_library(const struct allocator *allocator);

/* The first asks the loader. An allocator that was unloaded stays in the list. */
bool allocator_is_loaded(const struct allocator *allocator);
void allocator_note_unloaded(struct allocator *allocator);

/* For another attachment: each counts as unloaded and unused, until it is added again. */
void allocators_start_again(void);

/* The one whose own code is at this address, or NULL. Safe anywhere. */
const struct allocator *allocator_at(uintptr_t address);

/* Adds to the settings that are in force, or changes one. */
void allocator_note_setting(struct allocator *allocator, const char *key, int64_t value);

/* Lowers the coverage, and adds to the note what is unseen, why, and what to do about it. A
 * sentence that is there already is not repeated. */
__attribute__((format(printf, 3, 4))) void allocator_limit_coverage(struct allocator *allocator,
                                                                    enum coverage coverage,
                                                                    const char *format, ...);

/* The same for a hook that could not be installed. */
void allocator_note_hook_failure(struct allocator *allocator, int negative_errno);

#endif
