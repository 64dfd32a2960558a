/* locking STEP...: "thread" starts a thread and waits once, "grow" maps 16 MiB, and a number calls
 * mlockall() with those flags. After each step it prints how its own memory is locked. At the end
 * it prints on stderr the KiB that are locked and resident. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/support/force.h"

enum {
    UNTOUCHED_BYTES = 256 << 10,
};

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void *map(size_t bytes)
{
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void print_locking(const char *name, const void *address)
{
    char line[4096];
    bool is_inside = false;
    FILE *smaps = fopen("/proc/self/smaps", "r");

    CHECK(smaps);
    while (fgets(line, sizeof line, smaps)) {
        char *dash;
        uintptr_t start = strtoul(line, &dash, 16);
        if (*dash == '-')
            is_inside =
                start <= (uintptr_t)address && (uintptr_t)address < strtoul(dash + 1, NULL, 16);
        else if (is_inside && strncmp(line, "VmFlags:", strlen("VmFlags:")) == 0)
            printf(" %s:%s%s", name, strstr(line, " lo") ? "locked" : "",
                   strstr(line, " lf") ? "-on-fault" : "");
    }
    fclose(smaps);
}

static void print_mapping(const char *name, void *start)
{
    unsigned char is_resident = 0;

    print_locking(name, start);
    mincore(start, PAGE, &is_resident);
    printf(is_resident & 1 ? ",resident" : "");
}

static void print_totals(void)
{
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");

    while (status && fgets(line, sizeof line, status))
        if (strstr(line, "VmLck") || strstr(line, "VmRSS"))
            fputs(line, stderr);
}

int main(int argc, char **argv)
{
    pthread_attr_t small_stack;
    void *early = map(UNTOUCHED_BYTES), *block = malloc(100);

    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 128 << 10);
    pthread_setattr_default_np(&small_stack);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "thread") == 0) {
            force_init();
            wait_here();
        } else if (strcmp(argv[i], "grow") == 0) {
            printf("mapped: %d", map(16 << 20) != MAP_FAILED);
        } else {
            errno = 0;
            int result = mlockall((int)number_argument(argc, argv, i, 0));
            printf("result %d, errno %d", result, errno);
        }
        print_locking("code", (const void *)wait_here);
        print_locking("libc", stdout);
        print_locking("heap", block);
        print_locking("stack", &small_stack);
        print_mapping("early", early);
        print_mapping("late", map(UNTOUCHED_BYTES));
        puts("");
    }
    print_totals();
    free(block);
    return 0;
}
