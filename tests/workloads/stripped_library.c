// A library whose time is spent in a function that it does not export, and with -DPROGRAM a program that calls it.
void spin(void);

#ifdef PROGRAM
int main(void)
{
    spin();
}
#else
static volatile unsigned long sum;

__attribute__((noinline)) static void hidden_loop(void)
{
    for (unsigned long i = 0; i < 1000000; i++)
        sum += i;
}

void spin(void)
{
    for (int i = 0; i < 1000; i++)
        hidden_loop();
}
#endif
