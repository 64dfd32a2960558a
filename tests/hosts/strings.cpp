/* An ordinary C++ program: tasks that build strings, and throw now and then. */
#include <future>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

#include "tests/support/host.h"

static FRAME size_t fill(size_t rounds)
{
    size_t total = 0;
    for (size_t i = 0; i < rounds; i++) {
        try {
            std::string text(2000 + i % 3000, 'x');
            if (i % 1000 == 0)
                throw std::length_error(text);
            total += text.rfind('x');
        } catch (const std::length_error &) {
            total++;
        }
    }
    return total;
}

int main()
{
    std::vector<std::future<size_t>> tasks(4);
    for (auto &task : tasks)
        task = std::async(std::launch::async, fill, 300000);
    for (auto &task : tasks)
        std::cout << task.get() << '\n';
    return 0;
}
