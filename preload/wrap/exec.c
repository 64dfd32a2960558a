/* The exec family, which ends the traced program without running its exit code. Each function is
 * wrapped, because inside libc they call one another directly. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "collector/common/text.h"
#include "preload/base/invocation.h"
#include "preload/base/os.h"
#include "preload/exit/ending.h"
#include "preload/libc/real.h"
#include "preload/startup.h"
#include "preload/state/session.h"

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

static int failed(int result)
{
    ending_exec_failed();
    return result;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    before_exec(AT_FDCWD, path);
    return failed(real.execve(path, arguments, environment));
}

EXPORT int execv(const char *path, char *const arguments[])
{
    before_exec(AT_FDCWD, path);
    return failed(real.execv(path, arguments));
}

EXPORT int execvp(const char *file, char *const arguments[])
{
    before_search(file);
    return failed(real.execvp(file, arguments));
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    before_search(file);
    return failed(real.execvpe(file, arguments, environment));
}

EXPORT int fexecve(int fd, char *const arguments[], char *const environment[])
{
    before_exec(fd, NULL);
    return failed(real.fexecve(fd, arguments, environment));
}

EXPORT int execveat(int directory, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    before_exec(directory, flags & AT_EMPTY_PATH ? NULL : path);
    return failed(real.execveat(directory, path, arguments, environment, flags));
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
