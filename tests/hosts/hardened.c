/* hardened mdwe|no-code-writes COMMAND...: runs a command that the kernel won't let change its
 * code. Exits with 77 if this kernel can't do that. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/host.h"

enum {
    SET_MDWE = 65, /* PR_SET_MDWE, which older headers lack */
    REFUSE_EXEC_GAIN = 1,
    UNSUPPORTED = 77,
};

static void deny_write_execute(void)
{
    if (prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0))
        _exit(UNSUPPORTED);
}

/* As a strict SELinux policy does, this also shuts the way through /proc/self/mem. */
static void deny_code_writes(void)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pwrite64, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {COUNT_OF(filter), filter};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        _exit(UNSUPPORTED);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"mdwe", deny_write_execute},
        {"no-code-writes", deny_code_writes},
    };
    CHECK(argc > 2);
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return execv(argv[2], argv + 2);
}
