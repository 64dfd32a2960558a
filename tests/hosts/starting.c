/* starting SCENARIO [ARGUMENT]...: starts its first thread in a delicate state, and waits once.
 * Link: -Wl,-z,now */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/support/force.h"

static char **arguments;
static __typeof__(pthread_create) *next_create;

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument)
{
    return next_create(thread, attributes, routine, argument);
}

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void start_and_wait(void)
{
    force_init();
    wait_here();
}

static void call_on_fibre(void (*function)(void), size_t bytes)
{
    static ucontext_t caller, fibre;
    char *guard = mmap(NULL, 17 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(guard != MAP_FAILED && mprotect(guard + 16 * PAGE, PAGE, PROT_READ | PROT_WRITE) == 0);
    CHECK(getcontext(&fibre) == 0);
    fibre.uc_stack = (stack_t){.ss_sp = guard + 16 * PAGE, .ss_size = bytes};
    fibre.uc_link = &caller;
    makecontext(&fibre, function, 0);
    CHECK(swapcontext(&caller, &fibre) == 0);
}

static void from_fibre(void)
{
    call_on_fibre(become_threaded, 3 << 10);
    start_and_wait();
}

/* No wrapper sees the child's threads start, so its recording begins with the wait. */
static void first_wait_on_fibre(void)
{
    int status = -1;

    become_threaded();
    next_create = dlsym(dlopen("libc.so.6", RTLD_NOW), "pthread_create");
    if (fork() == 0) {
        force_init();
        call_on_fibre(wait_here, 4096);
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
}

static void print_mappings(void)
{
    char line[4096];

    start_and_wait();
    FILE *maps = fopen("/proc/self/maps", "r");
    while (maps && fgets(line, sizeof line, maps))
        fputs(line, stdout);
}

static int print_object(struct dl_phdr_info *object, size_t bytes, void *unused)
{
    (void)bytes, (void)unused;
    if (!strstr(object->dlpi_name, "libheapjam"))
        puts(object->dlpi_name);
    return 0;
}

/* Opens the arguments after its first thread, and prints all that the loader then has. */
static void open_later(void)
{
    unsigned namespaces = 0;

    start_and_wait();
    for (char **file = arguments; *file; file++)
        printf("%s\n", dlopen(*file, RTLD_NOW) ? "opened" : dlerror());
    dl_iterate_phdr(print_object, NULL);
    while (dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW))
        namespaces++;
    printf("room for %u namespaces\n", namespaces);
}

static void measure_heap(void)
{
    size_t before = mallinfo2().uordblks;
    become_threaded();
    /* Each library with thread-local data, as heapjam is, adds 16 bytes to a thread's table. */
    printf("under 1 KiB: %d\n", mallinfo2().uordblks - before < 1024);
    start_and_wait();
}

/* The arguments are a plugin for a new namespace, and a function of it to call. */
static void new_namespace(void)
{
    void *plugin = dlmopen(LM_ID_NEWLM, arguments[0], RTLD_NOW);
    CHECK(plugin);
    ((void (*)(void))dlsym(plugin, arguments[1]))();
}

static void base_namespace(void)
{
    CHECK(dlmopen(LM_ID_BASE, "libm.so.6", RTLD_NOW));
    start_and_wait();
}

/* The argument is the MiB of address space to leave. It needs all but 30 of them itself. */
static void little_address_space(void)
{
    size_t room = strtoul(arguments[0], NULL, 10) << 20;
    char pages[32] = "";
    FILE *statm = fopen("/proc/self/statm", "r");

    CHECK(statm && fgets(pages, sizeof pages, statm));
    rlim_t limit = strtoul(pages, NULL, 10) * PAGE + room;
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}) == 0);
    start_and_wait();
    CHECK(mmap(NULL, room - (30 << 20), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"from-fibre", from_fibre},         {"first-wait-on-fibre", first_wait_on_fibre},
        {"print-mappings", print_mappings}, {"open-later", open_later},
        {"measure-heap", measure_heap},     {"new-namespace", new_namespace},
        {"base-namespace", base_namespace}, {"little-address-space", little_address_space},
    };
    arguments = argv + 2;
    next_create = dlsym(RTLD_NEXT, "pthread_create");
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
