// A library whose builds differ only in the name and the frame of the function that does the work.
#ifndef WORK
#define WORK work
#define FRAME_BYTES 16
#endif

__attribute__((noinline)) static void WORK(void)
{
    volatile char frame[FRAME_BYTES] = { 0 };
    for (int i = 0; i < 1000000; i++)
        frame[0] = frame[1];
}

void plugin(void);
void plugin(void)
{
    WORK();
    __asm__ volatile("");
}
