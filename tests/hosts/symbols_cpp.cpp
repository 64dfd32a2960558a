/* One wait under the standard library, lambdas, a template and an anonymous namespace. */
#include <vector>

#include "tests/support/force.h"

namespace shop
{
template <typename Item> class Basket
{
    std::vector<Item> items;

  public:
    FRAME void make_room(size_t count)
    {
        auto reserve = [&]() __attribute__((always_inline))
        {
            FORCED(items.reserve(count));
        };
        reserve();
    }
};

namespace
{
inline __attribute__((always_inline)) void fill(Basket<char> &basket)
{
    basket.make_room(force.bytes);
}
} // namespace
} // namespace shop

int main()
{
    shop::Basket<char> basket;
    force_init();
    auto fill = [&]() __attribute__((always_inline))
    {
        shop::fill(basket);
    };
    fill();
    return 0;
}
