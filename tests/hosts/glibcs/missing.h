/* What the hosts use and glibc 2.28 lacks. */
#include <sys/syscall.h>
#include <unistd.h>

#define gettid() ((pid_t)syscall(SYS_gettid))

/* These are NULL before glibc 2.34. */
__attribute__((weak)) int execveat(int fd, const char *path, char *const *arguments,
                                   char *const *environment, int flags);
__attribute__((weak)) pid_t _Fork(void);

static inline void closefrom(int first)
{
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close((int)fd);
}

#ifndef __cplusplus
struct mallinfo2 {
    size_t arena, other_fields[9];
};
struct mallinfo2 mallinfo2(void);
#endif
