/* loader SCENARIO PLUGIN...: waits in, around and between libraries that it loads. */
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/hosts/plugin.h"
#include "tests/support/churn.h"
#include "tests/support/force.h"

enum {
    ROUNDS = 50
};

static char **plugins;
static atomic_bool stopping;

static FRAME void wait_here(void)
{
    FORCE_MALLOC();
}

static void *load(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    CHECK(plugin);
    return plugin;
}

static plugin_function *entry_of(void *plugin)
{
    return (plugin_function *)dlsym(plugin, "plugin_run");
}

static void keep_all(void)
{
    for (char **path = plugins; *path; path++)
        entry_of(load(*path))(wait_here);
}

static void keep_all_while_busy(void)
{
    churn_start(2, force.bytes);
    keep_all();
    churn_stop();
}

static void one_after_another(void)
{
    wait_here();
    plugin_function *previous = NULL;
    for (char **path = plugins; *path; path++) {
        void *plugin = load(*path);
        CHECK(!previous || entry_of(plugin) == previous);
        previous = entry_of(plugin);
        previous(wait_here);
        CHECK(dlclose(plugin) == 0);
    }
}

static void change_folder_first(void)
{
    void *plugin = load(*plugins);
    CHECK(chdir("/") == 0);
    entry_of(plugin)(wait_here);
}

static int allocate_for_module(struct dl_phdr_info *module, size_t bytes, void *context)
{
    (void)module;
    (void)bytes;
    (void)context;
    free(malloc(force.bytes));
    return 0;
}

static void *keep_loader_busy(void *unused)
{
    while (!stopping) {
        void *plugin = load(*plugins);
        dl_iterate_phdr(allocate_for_module, NULL);
        dlclose(plugin);
    }
    return unused;
}

static void *wait_in_thread(void *unused)
{
    wait_here();
    return unused;
}

/* Holds the loader's lock while another thread runs a function. */
static int run_under_loader_lock(struct dl_phdr_info *module, size_t bytes, void *function)
{
    (void)module;
    (void)bytes;
    thread_join(thread_start(function, NULL));
    wait_here();
    return 1;
}

static void busy_loader(void)
{
    dl_iterate_phdr(run_under_loader_lock, wait_in_thread);
    pthread_t thread = thread_start(keep_loader_busy, NULL);
    churn_start(2, force.bytes);
    for (unsigned i = 0; i < ROUNDS; i++)
        wait_here();
    stopping = true;
    churn_stop();
    thread_join(thread);
}

static FRAME void *fork_in_thread(void *unused)
{
    int status;
    pid_t child = fork();
    if (!child) {
        force_init();
        wait_here();
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return unused;
}

static void fork_under_lock(void)
{
    dl_iterate_phdr(run_under_loader_lock, fork_in_thread);
}

/* The loop is not unrolled, so each round has the same stack. */
static FRAME void wait_often(void)
{
    for (volatile unsigned i = 0; i < ROUNDS; i++)
        wait_here();
}

static void *fork_and_wait_in_plugin(void *entry)
{
    int status;
    pid_t child = fork();
    if (!child) {
        force_init();
        ((plugin_function *)entry)(wait_often);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    return NULL;
}

static void *kept_entry;

static void fork_in_another_thread(void)
{
    thread_join(thread_start(fork_and_wait_in_plugin, kept_entry));
}

/* The second plugin calls `at_unload` in its destructor. */
static void fork_during_dlclose(void)
{
    kept_entry = entry_of(load(plugins[0]));
    void *closing = load(plugins[1]);
    *(void (**)(void))dlsym(closing, "at_unload") = fork_in_another_thread;
    CHECK(dlclose(closing) == 0);
}

/* The empty writes are marks for strace. */
static void close_the_last_often(void)
{
    for (; plugins[1]; plugins++)
        load(*plugins);
    wait_here();
    CHECK(write(STDOUT_FILENO, "", 0) == 0);
    for (unsigned i = 0; i < ROUNDS; i++)
        CHECK(dlclose(load(*plugins)) == 0);
    CHECK(write(STDOUT_FILENO, "", 0) == 0);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {
        {"keep-all", keep_all},
        {"keep-all-while-busy", keep_all_while_busy},
        {"one-after-another", one_after_another},
        {"change-folder-first", change_folder_first},
        {"busy-loader", busy_loader},
        {"fork-under-lock", fork_under_lock},
        {"fork-during-dlclose", fork_during_dlclose},
        {"close-the-last-often", close_the_last_often},
    };
    CHECK(argc > 1);
    plugins = argv + 2;
    force_init();
    scenario_run(argv[1], scenarios, COUNT_OF(scenarios));
    puts("done");
    return 0;
}
