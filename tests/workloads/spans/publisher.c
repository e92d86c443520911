// Publishes a process context and thread contexts (OTEP 4719 and 4947): publisher PAYLOAD [LIBRARY]
//
// PAYLOAD is a file with the process context's protobuf. Each function in_* runs under a record of its own.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern void publish(void *record) __attribute__((weak));
static void (*set_record)(void *);

struct record {
    uint8_t trace[16], span[8], valid, flags;
    uint16_t size;
    char attributes[48];
};

static struct record record_of(uint8_t number, uint8_t valid)
{
    // Key 0 is a user's name, and key 1 the local root span.
    struct record record = { .valid = valid, .size = 25, .attributes = "\0\5alice\1\0200123456789abcdef" };
    for (int i = 0; i < 16; i++)
        record.trace[i] = 16 * number + i;
    for (int i = 0; i < 8; i++)
        record.span[i] = 16 * i + number;
    return record;
}

#define WORK(name)                                       \
    __attribute__((noipa)) static void name(void)        \
    {                                                    \
        for (volatile int i = 0; i < 2000000; i = i + 1) \
            continue;                                    \
        usleep(3000);                                    \
        __asm__ volatile("");                            \
    }
WORK(in_first)
WORK(in_second)
WORK(in_invalid)
WORK(in_none)
WORK(in_stranger)

__attribute__((noipa)) static void *in_third(void *unused)
{
    struct record record = record_of(3, 1);
    set_record(&record);
    puts("ready");
    fflush(stdout);
    pause();
    return unused;
}

// It never uses the library, so it may have no block of its TLS.
static void *stranger(void *unused)
{
    for (;;)
        in_stranger();
    return unused;
}

static void publish_process(const char *path)
{
    static char payload[4096];
    struct {
        char signature[8];
        uint32_t version, size;
        uint64_t time, payload;
    } header = { .version = 2, .time = 1, .payload = (uintptr_t)payload };
    memcpy(header.signature, "OTEL_CTX", sizeof(header.signature));
    header.size = read(open(path, O_RDONLY), payload, sizeof(payload));
    int fd = memfd_create("OTEL_CTX", 0);
    if (ftruncate(fd, 4096) == 0)
        memcpy(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0), &header, sizeof(header));
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, stranger, NULL);
    publish_process(argv[1]);
    set_record = argc > 2 ? dlsym(dlopen(argv[2], RTLD_NOW), "publish") : publish;
    pthread_create(&thread, NULL, in_third, NULL);
    struct record first = record_of(1, 1), second = record_of(2, 1), invalid = record_of(4, 2);
    for (;;) {
        set_record(&first);
        in_first();
        set_record(&second);
        in_second();
        set_record(&invalid);
        in_invalid();
        set_record(NULL);
        in_none();
    }
}
