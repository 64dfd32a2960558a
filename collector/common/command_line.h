/* What a report keeps of a command line. Any argument may be a password, so by default that is only
 * the program and its script. Safe anywhere. */
#ifndef COLLECTOR_COMMON_COMMAND_LINE_H
#define COLLECTOR_COMMON_COMMAND_LINE_H

#include "collector/common/text.h"

/* The flag without which Java's stacks skip methods. */
#define JAVA_FRAME_POINTERS "-XX:+PreserveFramePointer"

/* The argument that names an interpreter's script, module or class, or NULL if none
 * certainly does. */
const char *command_line_script(const char *const *words, size_t count);

/* Adds the words to keep, each ended by a zero byte. `file` is the program's. */
void command_line_add(struct text *text, const char *const *words, size_t count, const char *file,
                      bool is_whole);

#endif
