// A library with one long function, over which an impostor lays code of its own.
__attribute__((used)) static void inner_work(void)
{
    __asm__ volatile(".skip 8192");
}
