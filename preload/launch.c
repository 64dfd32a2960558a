#include "preload/launch.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/common/text.h"
#include "preload/os.h"

struct launch launch;

const char *environment_value(char **environment, const char *name)
{
    size_t length = strlen(name);
    for (char **entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, name, length) == 0 && (*entry)[length] == '=')
            return *entry + length + 1;
    return NULL;
}

void launch_note_command(char **arguments)
{
    struct text command = TEXT_IN(launch.command);
    for (char **argument = arguments; argument && *argument; argument++)
        text_add_bytes(&command, *argument, strlen(*argument) + 1);
    launch.command_bytes = (uint32_t)command.length + command.cut;

    const char *name = (const char *)getauxval(AT_EXECFN);
    struct text executable = TEXT_IN(launch.executable);
    text_add(&executable, "%s", name ? name : launch.command);

    name = text_file_name(launch.command);
    struct text program = TEXT_IN(launch.program);
    text_add(&program, "%s", *name ? name : "program");
}

void launch_note(char **arguments, char **environment)
{
    launch_note_command(arguments);
    if (SYSCALL(getcwd, launch.directory, sizeof launch.directory) < 0 ||
        launch.directory[0] != '/')
        memcpy(launch.directory, ".", sizeof ".");

    struct stat file = {0};
    SYSCALL(fstat, STDERR_FILENO, &file);
    launch.stderr_device = file.st_dev;
    launch.stderr_inode = file.st_ino;

    const char *value = environment_value(environment, "NO_COLOR");
    launch.no_colour = value && *value;
    value = environment_value(environment, "TERM");
    struct text terminal = TEXT_IN(launch.terminal);
    if (value)
        text_add(&terminal, "TERM=%s", value);
}

bool launch_has_stderr(void)
{
    struct stat file = {0};
    return SYSCALL(fstat, STDERR_FILENO, &file) == 0 && file.st_dev == launch.stderr_device &&
           file.st_ino == launch.stderr_inode;
}

void warn(const char *format, ...)
{
    char line[768];
    struct text text = TEXT_IN(line);
    va_list arguments;

    if (!launch_has_stderr())
        return;
    text_add(&text, "heapjam: ");
    va_start(arguments, format);
    text_add_list(&text, format, arguments);
    va_end(arguments);
    text_make_printable(&text, 0);
    line[text.length] = '\n';

    signal_mask mask = os_block_signals();
    os_disown_failure(os_write(STDERR_FILENO, line, text.length + 1, 0));
    os_restore_signals(mask);
}
