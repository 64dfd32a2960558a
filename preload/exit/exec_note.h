/* Tells `heapjam run` which programs this process starts: see collector/common/exec_notes.h. */
#ifndef PRELOAD_EXIT_EXEC_NOTE_H
#define PRELOAD_EXIT_EXEC_NOTE_H

struct exec_note;

/* Call it once the settings are read. It does nothing outside `heapjam run`. */
void exec_note_prepare(void);

enum exec_path {
    EXEC_PATH_PLAIN,
    EXEC_PATH_SEARCHED,
    EXEC_PATH_NAME_ONLY, /* it does not lead to the file */
};

/* These two never wait, and write nothing of the process's own, so they are
 * safe in a child of vfork() and in a signal handler. The note may be NULL. */
struct exec_note *exec_note_add(const char *path, enum exec_path kind, char *const environment[]);
void exec_note_take_back(struct exec_note *note);

/* For a process that could not create its capture. */
void exec_note_lost_capture(void);

#endif
