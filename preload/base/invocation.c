/* How the host was started, and warnings on the stderr that it was given. */
#include "preload/base/invocation.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/command_line.h"
#include "collector/common/text.h"
#include "collector/common/variables.h"
#include "preload/base/os.h"

struct invocation invocation;

const char *environment_value(char *const environment[], const char *name)
{
    size_t length = strlen(name);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

bool environment_preloads_heapjam(char *const environment[])
{
    const char *list = environment_value(environment, "LD_PRELOAD");
    return list && strstr(list, "libheapjam");
}

void invocation_note_command(char **arguments, bool is_whole)
{
    const char *name = (const char *)getauxval(AT_EXECFN);
    struct text command = TEXT_IN(invocation.command);
    size_t count = 0;

    for (; arguments && arguments[count]; count++)
        invocation.keeps_frame_pointers |= strcmp(arguments[count], JAVA_FRAME_POINTERS) == 0;
    command_line_add(&command, (const char *const *)arguments, count, name ? name : "", is_whole);
    invocation.command_bytes = (uint32_t)command.length + command.cut;

    struct text executable = TEXT_IN(invocation.executable);
    text_add(&executable, "%s", name ? name : invocation.command);

    name = text_file_name(invocation.command);
    struct text program = TEXT_IN(invocation.program);
    text_add(&program, "%s", *name ? name : "program");
}

static void note_allocator_variables(char **environment)
{
    struct text list = TEXT_IN(invocation.allocator_variables);

    for (char **entry = environment; entry && *entry; entry++)
        if (setting_concerns_allocator(*entry) && !strchr(*entry, '\n') &&
            list.length + strlen(*entry) + 1 < list.capacity)
            text_add(&list, "%s\n", *entry);

    const char *libraries = environment_value(environment, "LD_PRELOAD");
    struct text preload = TEXT_IN(invocation.preload);
    if (libraries && strlen(libraries) < preload.capacity)
        text_add(&preload, "%s", libraries);
}

void invocation_note(char **arguments, char **environment)
{
    note_allocator_variables(environment);
    invocation_note_command(arguments, false);
    if (SYSCALL(getcwd, invocation.directory, sizeof invocation.directory) < 0 ||
        invocation.directory[0] != '/')
        memcpy(invocation.directory, ".", sizeof ".");

    struct stat file = {0};
    SYSCALL(fstat, STDERR_FILENO, &file);
    invocation.stderr_device = file.st_dev;
    invocation.stderr_inode = file.st_ino;

    const char *value = environment_value(environment, "NO_COLOR");
    invocation.no_colour = value && *value;
    value = environment_value(environment, "TERM");
    struct text terminal = TEXT_IN(invocation.terminal);
    if (value)
        text_add(&terminal, "TERM=%s", value);
}

bool stderr_is_original(void)
{
    static bool was_original;
    struct stat file = {0};
    long error = SYSCALL(fstat, STDERR_FILENO, &file);

    /* A seccomp filter allows the call that the host's libc makes, and that may be this one. */
    if (error == -EPERM)
        error = SYSCALL(newfstatat, STDERR_FILENO, "", &file, AT_EMPTY_PATH);
    /* If it allows neither, the last answer stands if no file can have taken its place. */
    if (error == -EPERM)
        return was_original && !SECCOMP_ALLOWS(openat, AT_FDCWD, 0, O_WRONLY | O_CREAT);
    was_original =
        !error && file.st_dev == invocation.stderr_device && file.st_ino == invocation.stderr_inode;
    return was_original;
}

#define WAIT_FOR_ROOM_NS (250 * MILLISECOND)

void warn(const char *format, ...)
{
    char line[768];
    struct text text = TEXT_IN(line);
    va_list arguments;

    if (!stderr_is_original())
        return;
    text_add(&text, "heapjam: ");
    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    text_make_printable(&text, 0);
    line[text.length] = '\n';

    signal_mask mask = os_block_signals();
    uint64_t deadline = os_clock_ns(CLOCK_MONOTONIC) + WAIT_FOR_ROOM_NS;
    os_discard_write_signal(os_write(STDERR_FILENO, line, text.length + 1, deadline));
    os_restore_signals(mask);
}
