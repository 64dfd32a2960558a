/* What the hosts use and glibc 2.28 lacks. */
#include <sys/syscall.h>
#include <unistd.h>

#define gettid() ((pid_t)syscall(SYS_gettid))

/* NULL on a glibc that lacks them, where the tests that call them are left out. */
__attribute__((weak)) int tgkill(pid_t process, pid_t thread, int signal);
__attribute__((weak)) int execveat(int fd, const char *path, char *const *arguments,
                                   char *const *environment, int flags);
__attribute__((weak)) pid_t _Fork(void);

static inline void closefrom(int first)
{
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close((int)fd);
}

struct mallinfo2 {
    size_t arena, other_fields[9];
};
