/* jemalloc_counters malloc|new|xallocx: threads run free until jemalloc has counted enough waits.
 * Then it prints those counts as JSON, by the names that heapjam gives the locks. */
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/host.h"

extern "C" __attribute__((weak)) size_t xallocx(void *block, size_t bytes, size_t extra, int flags);

using Counts = std::map<std::string, uint64_t>;

static constexpr uint64_t enough_waits = 5000;
static constexpr uint64_t patience_ns = 4000000000;
static constexpr unsigned thread_count = 4;
static std::atomic<unsigned> started, stopped, joined;
static std::atomic<bool> stopping;

template <typename Value> static Value read_control(const std::string &name)
{
    Value value = 0; /* for the mutexes that this version lacks */
    size_t bytes = sizeof value;
    mallctl(name.c_str(), &value, &bytes, nullptr, 0);
    return value;
}

static uint64_t waits_at(const std::string &mutex)
{
    return read_control<uint64_t>(mutex + ".num_spin_acq") +
           read_control<uint64_t>(mutex + ".num_wait");
}

static Counts read_counts()
{
    uint64_t epoch = 1;
    CHECK(mallctl("epoch", nullptr, nullptr, &epoch, sizeof epoch) == 0);

    Counts counts{{"ctl", waits_at("stats.mutexes.ctl")}};
    for (std::string name :
         {"large", "extent_avail", "extents_dirty", "extents_muzzy", "extents_retained",
          "decay_dirty", "decay_muzzy", "base", "tcache_list"})
        counts["arena 0 " + name] = waits_at("stats.arenas.4096.mutexes." + name);
    for (unsigned bin = 0; bin < read_control<unsigned>("arenas.nbins"); bin++) {
        auto bytes = read_control<size_t>("arenas.bin." + std::to_string(bin) + ".size");
        counts["arena 0 bin " + std::to_string(bytes) + " B"] =
            waits_at("stats.arenas.4096.bins." + std::to_string(bin) + ".mutex");
    }
    return counts;
}

static uint64_t total(const Counts &counts)
{
    uint64_t sum = 0;
    for (const auto &entry : counts)
        sum += entry.second;
    return sum;
}

/* A thread's start and end take locks that jemalloc has no counters for. So each has those alone.
 */
static FRAME void work(const std::string &kind, unsigned number)
{
    size_t large_bytes = 16 * read_control<size_t>("arenas.page");
    void *large = malloc(4 * large_bytes);
    started++;
    AWAIT(started == thread_count);
    for (size_t round = 0; !stopping; round++) {
        size_t bytes = 64 << round % 2;
        if (kind == "malloc")
            free(malloc(bytes));
        else if (kind == "new")
            operator delete(operator new(bytes));
        else
            xallocx(large, large_bytes << round % 2, 0, 0);
    }
    stopped++;
    AWAIT(stopped == thread_count && joined == number);
    free(large);
}

int main(int argc, char **argv)
{
    CHECK(mallctl && argc == 2);
    std::vector<char> keeps_a_slab(64); /* so that bins are contended, as well as extents */
    std::vector<std::thread> threads(thread_count);
    for (unsigned i = 0; i < thread_count; i++) {
        threads[i] = std::thread(work, argv[1], i);
        AWAIT(started > i);
    }
    uint64_t start_ns = now_ns();
    do
        sleep_us(20000);
    while (total(read_counts()) < (now_ns() - start_ns < patience_ns ? enough_waits : 1000));
    stopping = true;
    for (; joined < thread_count; joined++)
        threads[joined].join();

    char separator = '{';
    for (const auto &[name, count] : read_counts()) {
        printf("%c\"%s\": %lu", separator, name.c_str(), count);
        separator = ',';
    }
    puts("}");
    return 0;
}
