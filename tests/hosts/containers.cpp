/* One wait deep inside the standard library's templates, in a std::thread. */
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/force.h"

namespace shop
{

template <class Item> class Cache
{
    std::vector<Item> items;

  public:
    __attribute__((noinline)) std::size_t put(const std::string &key)
    {
        FORCED(items.resize(force.bytes)); // in put
        return items.size() + key.size();
    }
};

} // namespace shop

int main()
{
    shop::Cache<char> cache;
    std::size_t total = 0;
    std::function<void()> job = [&] { total += cache.put("key"); };

    force_init();
    std::thread(job).join();
    return total == 0;
}
