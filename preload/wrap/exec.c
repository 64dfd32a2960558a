/* The functions that end the traced program. */
#include <fcntl.h>
#include <paths.h>
#include <stdarg.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/base/os.h"
#include "preload/exit/exit.h"
#include "preload/libc/libc.h"
#include "preload/startup.h"
#include "preload/state/state.h"

/* The exec family, which ends the traced program without running its exit code. Each function is
 * wrapped, because inside libc they call one another directly. So do posix_spawn(),
 * system() and popen(), which are wrapped to note the program and to pass seccomp filters on. */

static bool can_run(int directory, const char *path)
{
    return SYSCALL(faccessat, directory, path, X_OK) == 0;
}

static NOINLINE bool can_run_from_path(const char *file)
{
    const char *directories = environment_value(environ, "PATH");
    if (!file || strchr(file, '/'))
        return can_run(AT_FDCWD, file);
    if (!directories)
        return true;

    for (size_t length;; directories += length + 1) {
        char path[1024];
        struct text text = TEXT_IN(path);
        length = strcspn(directories, ":");
        text_add_bytes(&text, directories, length);
        text_add(&text, "%s%s", length ? "/" : "", file);
        if (text.cut || can_run(AT_FDCWD, path))
            return true;
        if (!directories[length])
            return false;
    }
}

/* A host may try many paths in turn, and only a likely one is worth a report. */
static void before_exec(int directory, const char *path)
{
    startup();
    if (session_is_ours() && (!path || can_run(directory, path)))
        ending_exec();
}

static void before_search(const char *file)
{
    startup();
    if (session_is_ours() && can_run_from_path(file))
        ending_exec();
}

static int failed(struct exec_note *note, int result)
{
    exec_note_take_back(note);
    ending_exec_failed();
    return result;
}

/* Makes `environment` one that passes the host's seccomp filters on. */
#define PASS_FILTERS(environment)                                                                  \
    char *room[sandbox_room_for(environment)];                                                     \
    (environment) = sandbox_environment(environment, room)

static struct exec_note *note_by_name(char *const arguments[], char *const environment[])
{
    return exec_note_add(arguments ? arguments[0] : NULL, EXEC_PATH_NAME_ONLY, environment);
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    before_exec(AT_FDCWD, path);
    struct exec_note *note = exec_note_add(path, EXEC_PATH_PLAIN, environment);
    PASS_FILTERS(environment);
    return failed(note, real.execve(path, arguments, environment));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    if (seccomp_filter_count)
        return execve(path, arguments, environ);
    before_exec(AT_FDCWD, path);
    struct exec_note *note = exec_note_add(path, EXEC_PATH_PLAIN, environ);
    return failed(note, real.execv(path, arguments));
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    if (seccomp_filter_count)
        return execvpe(file, arguments, environ);
    before_search(file);
    struct exec_note *note = exec_note_add(file, EXEC_PATH_SEARCHED, environ);
    return failed(note, real.execvp(file, arguments));
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    before_search(file);
    struct exec_note *note = exec_note_add(file, EXEC_PATH_SEARCHED, environment);
    PASS_FILTERS(environment);
    return failed(note, real.execvpe(file, arguments, environment));
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    before_exec(fd, NULL);
    struct exec_note *note = note_by_name(arguments, environment);
    PASS_FILTERS(environment);
    return failed(note, real.fexecve(fd, arguments, environment));
}

EXPORT int execveat(int directory, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    before_exec(directory, flags & AT_EMPTY_PATH ? NULL : path);
    struct exec_note *note = directory == AT_FDCWD
                                 ? exec_note_add(path, EXEC_PATH_PLAIN, environment)
                                 : note_by_name(arguments, environment);
    PASS_FILTERS(environment);
    return failed(note, real.execveat(directory, path, arguments, environment, flags));
}

static int spawned(struct exec_note *note, int error)
{
    if (error)
        exec_note_take_back(note);
    return error;
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    startup();
    struct exec_note *note = exec_note_add(path, EXEC_PATH_PLAIN, environment);
    PASS_FILTERS(environment);
    return spawned(note, real.posix_spawn(pid, path, actions, attributes, arguments, environment));
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    startup();
    struct exec_note *note = exec_note_add(file, EXEC_PATH_SEARCHED, environment);
    PASS_FILTERS(environment);
    return spawned(note, real.posix_spawnp(pid, file, actions, attributes, arguments, environment));
}

/* libc gives the shell `environ`, which is therefore replaced meanwhile. */
static struct {
    atomic_int callers;
    char **original, *copy[4096];
} shell;

static void before_shell(void)
{
    startup();
    exec_note_add(_PATH_BSHELL, EXEC_PATH_PLAIN, environ);
    shell.callers++;
    if (!seccomp_filter_count || environ == shell.copy ||
        sandbox_room_for(environ) > LENGTH(shell.copy))
        return;
    shell.original = environ;
    environ = sandbox_environment(environ, shell.copy);
}

static void after_shell(void)
{
    if (--shell.callers == 0 && environ == shell.copy)
        environ = shell.original;
}

EXPORT int system(const char *command)
{
    before_shell();
    int status = real.system(command);
    after_shell();
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    before_shell();
    FILE *stream = real.popen(command, mode);
    after_shell();
    return stream;
}

enum list_form {
    LIST_PLAIN,
    LIST_SEARCHED,
    LIST_WITH_ENVIRONMENT,
};

static int exec_list(enum list_form form, const char *path, const char *first, va_list rest)
{
    size_t count = 1;
    va_list counter;

    va_copy(counter, rest);
    for (const char *argument = first; argument; argument = va_arg(counter, const char *))
        count++;
    va_end(counter);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    if (form == LIST_WITH_ENVIRONMENT)
        return execve(path, arguments, va_arg(rest, char **));
    return form == LIST_SEARCHED ? execvp(path, arguments) : execv(path, arguments);
}

EXPORT int execl(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_PLAIN, path, first, rest);
    va_end(rest);
    return result;
}

EXPORT int execlp(const char *file, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_SEARCHED, file, first, rest);
    va_end(rest);
    return result;
}

EXPORT int execle(const char *path, const char *first, ...)
{
    va_list rest;
    va_start(rest, first);
    int result = exec_list(LIST_WITH_ENVIRONMENT, path, first, rest);
    va_end(rest);
    return result;
}

/* libc's own calls of _exit() don't come here. exit/ending.c hooks those, where it can. */

EXPORT void _exit(int status)
{
    startup();
    ending_exit();
    real._exit(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}
