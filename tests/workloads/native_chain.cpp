// Burns CPU under a known chain of C++ calls, some of it by throwing.
#include <cstdlib>
#include <ctime>
#include <stdexcept>

namespace shop
{
template <typename T> struct Cart {
    __attribute__((noipa)) void add(T item, int)
    {
        for (int i = 0; i < 3000; i++)
            asm volatile("");
        throw std::out_of_range(item);
    }
};

__attribute__((noipa)) void checkout()
{
    for (int i = 0; i < 100; i++) {
        try {
            Cart<const char *>().add("full", i);
        } catch (const std::exception &) {
        }
    }
}
} // namespace shop

int main(int, char **argv)
{
    while (std::clock() < std::atol(argv[1]) * (CLOCKS_PER_SEC / 1000))
        shop::checkout();
}
