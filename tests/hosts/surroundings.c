/* surroundings SCENARIO: waits three times, and changes what a report might rely on. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "tests/support/force.h"

enum {
    NOBODY = 65534,
    DATA_FILES = 16,
};

static const char data[] = "precious data\n";
static char **arguments;

static FRAME void wait_here(void)
{
    force_init();
    for (unsigned i = 0; i < 3; i++)
        FORCE_MALLOC();
}

static int create_data_file(int number)
{
    char name[32];
    snprintf(name, sizeof name, "data.%d", number);
    int file = open(name, O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(pwrite(file, data, strlen(data), 0) == (ssize_t)strlen(data));
    return file;
}

static void change_folder(void)
{
    CHECK(chdir("elsewhere") == 0);
    wait_here();
}

static void become_daemon(void)
{
    CHECK(daemon(0, 0) == 0);
    wait_here();
}

static void reuse_stderr(void)
{
    wait_here();
    close(STDERR_FILENO);
    CHECK(create_data_file(0) == STDERR_FILENO);
}

static void reuse_every_descriptor(void)
{
    become_threaded();
    closefrom(0);
    for (int i = 0; i < DATA_FILES; i++)
        CHECK(create_data_file(i) == i);
    wait_here();
    for (int i = 0; i < DATA_FILES; i++)
        CHECK(lseek(i, 0, SEEK_CUR) == 0);
}

static void list_descriptors(void)
{
    close(STDIN_FILENO);
    wait_here();
    for (int i = 0; i < 2048; i++)
        if (fcntl(i, F_GETFD) != -1)
            printf("%d is open\n", i);
}

static void drop_privileges(void)
{
    wait_here();
    CHECK(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

static void set_title(void)
{
    for (char **word = arguments; *word; word++)
        memset(*word, 'x', strlen(*word));
    for (char **entry = environ; *entry; entry++)
        memset(*entry, 'x', strlen(*entry));
    prctl(PR_SET_NAME, "title");
    wait_here();
}

static void *outlive(void *thread)
{
    thread_join(*(pthread_t *)thread);
    AWAIT(access("/proc/self/exe", F_OK) != 0 && errno == ENOENT);
    wait_here();
    exit(0);
}

static void end_main_thread(void)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    thread_start(outlive, &main_thread);
    pthread_exit(NULL);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"change-folder", change_folder},
        {"daemon", become_daemon},
        {"reuse-stderr", reuse_stderr},
        {"reuse-every-descriptor", reuse_every_descriptor},
        {"list-descriptors", list_descriptors},
        {"drop-privileges", drop_privileges},
        {"set-title", set_title},
        {"end-main-thread", end_main_thread},
    };
    arguments = argv;
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    return 0;
}
