// Poses as a JVM, and does one thing that no JVM would: impostor ROOT ACT [ARGUMENT].
// It moves into ROOT and says "ready". After a line on its input it starts, says "done" once weft has had a good look,
// and goes on until it is killed.
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#include "agent/protocol.h"
#include "libjvm.h"

// The harness passes the real agent's build id, as a list of bytes. The linter does not.
#ifndef AGENT_BUILD_ID
#define AGENT_BUILD_ID 0
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define ESCAPES "\033]0;owned\a\033[2J\r\302\2332J"
#define ROUNDS 40
#define CODE_IN_FILE 0x1100
#define ANY_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

static struct mock_jvm *jvm;
static const char *argument;
static uint8_t *code;
static struct wire_header *channel;
static int channel_fd, file;
static bool unloading;
static char socket_path[32];

static void must(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        exit(1);
    }
}

static void *map(size_t size, int access, int flags, int fd)
{
    void *address = mmap(NULL, size, access, flags, fd, 0);
    must(address != MAP_FAILED, "mmap");
    return address;
}

static uint64_t noise(void)
{
    return (uint64_t)mrand48() << 32 ^ mrand48();
}

// It is copied to wherever the samples are to fall.
__attribute__((section("portable"), used)) static void spin(void)
{
    for (volatile int i = 0; i < 50000; i++) {
    }
}

static void run_code(void)
{
    extern char __start_portable[], __stop_portable[];
    size_t size = __stop_portable - __start_portable;
    must(size <= MOCK_CODE_BYTES, "the code's size");
    __builtin___clear_cache(memcpy(code, __start_portable, size), (char *)code + size);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 500; clock() < end;) {
        ((void (*)(void))code)();
        *jvm->unloaded_classes += unloading;
    }
}

static void make_runnable(void *address)
{
    uintptr_t page = getpagesize(), start = (uintptr_t)address / page * page;
    must(mprotect((void *)start, (uintptr_t)address + MOCK_CODE_BYTES - start, ANY_ACCESS) == 0, "mprotect");
    code = address;
}

// The tables and what they lead to

static uint64_t wild_word(void)
{
    uint64_t choices[] = { noise(), noise() % 1024, -(noise() % 1024),
                           (uintptr_t)&jvm->world.objects[noise() % COUNT_OF(jvm->world.objects)] };
    return choices[noise() % COUNT_OF(choices)];
}

static void spoil_tables(void)
{
    for (uint64_t *word = (uint64_t *)&jvm->world; word < jvm->world.objects; word++)
        *word = wild_word();
}

static void spoil_offsets(void)
{
    for (struct mock_field *field = jvm->world.fields; field->type; field++) {
        if (!field->is_static && noise() % 4 == 0)
            field->offset = wild_word() >> 1;
    }
}

static void spoil_objects(void)
{
    jvm = mock_jvm__build("Main", 2);
    for (int i = 0; i < 100; i++)
        jvm->world.objects[noise() % COUNT_OF(jvm->world.objects)] = wild_word();
    *jvm->compile_id = noise();
}

// The next row is the same row, for ever.
static void loop_tables(void)
{
    for (size_t i = 0; i < COUNT_OF(jvm->exports); i++) {
        if (*jvm->exports[i] == sizeof(struct mock_field) || *jvm->exports[i] == sizeof(struct mock_type))
            *jvm->exports[i] = 0;
    }
}

// Every object that a link could lead to is the link itself, and lists have no end.
static void loop_objects(void)
{
    *mock_jvm__field(NULL, "JVMFlag::numFlags") = UINT64_MAX;
    for (uint64_t *word = jvm->world.objects; word < jvm->world.objects + COUNT_OF(jvm->world.objects); word++) {
        if (!*word)
            *word = (uintptr_t)word;
    }
}

// Each sample is in new code, with hundreds of inlined methods that have to be read afresh, lines and all.
static void make_costly(void)
{
    enum { BYTES = 1 << 17 };
    jvm = mock_jvm__build("Main", 500);
    make_runnable(jvm->code);
    void **constant = (void **)mock_jvm__field(jvm->method, "Method::_constMethod");
    *constant = memcpy(memset(malloc(BYTES), 9, BYTES), *constant, MOCK_OBJECT_BYTES);
    *mock_jvm__field(jvm->loader, "ClassLoaderData::_has_class_mirror_holder") = 1;
    unloading = true;
}

static void recompile(void)
{
    ++*jvm->compile_id;
}

// Whoever reads the method waits until this process ends.
static void withhold_method(void)
{
    size_t page = getpagesize();
    int faults = (int)syscall(SYS_userfaultfd, 0);
    void *method = map(page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    struct uffdio_register range = { { (uintptr_t)method, page }, UFFDIO_REGISTER_MODE_MISSING, 0 };
    must(ioctl(faults, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }) == 0 &&
             ioctl(faults, UFFDIO_REGISTER, &range) == 0,
         "userfaultfd");
    *mock_jvm__field(jvm->method, "Method::_constMethod") = (uintptr_t)method;
}

// Files and mappings

static void map_file(void)
{
    must((file = open(argument, O_RDWR)) >= 0, argument);
    code = (uint8_t *)map(2 * CODE_IN_FILE, ANY_ACCESS, MAP_PRIVATE, file) + CODE_IN_FILE;
}

static void run_in_copies(void)
{
    int original = open(argument, O_RDONLY);
    for (int i = 0; i < 10; i++) {
        int copy = memfd_create("copy", 0);
        must(sendfile(copy, original, &(off_t){ 0 }, 1 << 20) > 0, argument);
        code = (uint8_t *)map(2 * CODE_IN_FILE, ANY_ACCESS, MAP_PRIVATE, copy) + CODE_IN_FILE;
        close(copy);
        run_code();
    }
    close(original);
}

static void truncate_file(void)
{
    static char contents[1 << 16];
    ssize_t size = pread(file, contents, sizeof(contents), 0);
    must(size > 0 && ftruncate(file, noise() % size) == 0, "truncate");
    usleep(20000);
    must(pwrite(file, contents, size, 0) == size, "write");
}

static void generate_code(void)
{
    code = map(MOCK_CODE_BYTES, ANY_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    printf("%lx\n", (uintptr_t)code);
}

// The kernel reports each mapping, and never its end. No address and no file comes twice.
static void map_and_unmap(void)
{
    static char *next = (char *)(1ULL << 36);
    for (int i = 0; i < 1000; i++, next += 1 << 17) {
        int fd = i % 2 ? -1 : memfd_create("passing", 0);
        must(mmap(next, 1, PROT_EXEC, MAP_PRIVATE | MAP_FIXED_NOREPLACE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0) == next,
             "mmap");
        close(fd);
        munmap(next - (2000 << 17), 1); // late enough for weft to have opened it
    }
}

// Attach

static void *idle(void *name)
{
    prctl(PR_SET_NAME, name);
    for (;;)
        pause();
    return name;
}

static void plant_socket(int signal_number)
{
    (void)signal_number;
    rename("/planted", socket_path);
}

// Where a JVM would open its socket, this moves /planted there.
static void invite_attach(void)
{
    static const char *const names[] = { "Service Thread", "Signal Dispatch" };
    signal(SIGQUIT, plant_socket);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        must(pthread_create(&(pthread_t){ 0 }, NULL, idle, (void *)names[i]) == 0, "a thread");
}

static void listen_for_attach(void)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path);
    file = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    must(file >= 0 && bind(file, (struct sockaddr *)&address, sizeof(address)) == 0 && listen(file, 8) == 0, "listen");
    invite_attach();
}

static void answer_without_end(void)
{
    char request[256];
    int fd = accept(file, NULL, NULL);
    if (fd < 0)
        return;
    for (ssize_t sent = read(fd, request, sizeof(request)); sent > 0;)
        sent = send(fd, ESCAPES, strlen(ESCAPES), MSG_NOSIGNAL);
    close(fd);
}

// The agent's ring

static void open_channel(void)
{
    channel_fd = memfd_create(WIRE_NAME, MFD_ALLOW_SEALING);
    must(ftruncate(channel_fd, WIRE_CHANNEL_BYTES) == 0, "the channel");
    channel = map(WIRE_CHANNEL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, channel_fd);
    channel->features = channel->granted = UINT32_MAX;
    memcpy(channel->build_id, (uint8_t[WIRE_BUILD_ID_BYTES]){ AGENT_BUILD_ID }, WIRE_BUILD_ID_BYTES);
    channel->magic = WIRE_MAGIC;
}

static void open_sealed_channel(void)
{
    open_channel();
    must(fcntl(channel_fd, F_ADD_SEALS, F_SEAL_SHRINK) == 0, "seal");
}

// Begins the session that is asked for. True once the collector has been reading for a few of its steps.
static bool is_watched(void)
{
    static uint64_t began;
    if (channel->wanted && channel->session != channel->wanted) {
        began = channel->heartbeat;
        channel->session = channel->wanted;
    }
    return channel->session && channel->heartbeat > began + 1;
}

static uint8_t *ring_at(uint64_t position)
{
    return (uint8_t *)channel + WIRE_HEADER_BYTES + position % WIRE_RING_BYTES;
}

static void scribble(void)
{
    static bool scribbling;
    if (!(scribbling = scribbling || is_watched()))
        return;
    for (uint64_t *word = (uint64_t *)ring_at(0); word < (uint64_t *)ring_at(1 << 16); word++)
        *word = noise();
    for (uint64_t *word = (uint64_t *)&channel->granted; word < (uint64_t *)(channel + 1); word++)
        *word = wild_word();
}

// Well-formed samples, each of a class that was never seen before, as fast as they are taken.
static void flood(void)
{
    struct {
        struct wire_sample head;
        uint8_t unused;
        uint8_t class[8192 - sizeof(struct wire_sample) - 1];
    } record = { .head = { .record = { sizeof(record), WIRE_ALLOCATION }, .tid = 1, .allocation.size = 8 } };
    // The zeros after the class say that the thread is not virtual.
    memset(record.class, 'x', sizeof(uint16_t) + WIRE_MAX_NAME);
    memcpy(record.class, &(uint16_t){ WIRE_MAX_NAME }, sizeof(uint16_t));
    while (is_watched() && channel->head - channel->tail < WIRE_RING_BYTES) {
        record.head.time_ns = UINT64_MAX / 2; // weft takes a time in the future for the present
        record.head.allocation.slot = noise() % WIRE_MAX_OBJECTS;
        snprintf((char *)record.class + 2, 64, "%lx" ESCAPES, noise());
        memcpy(ring_at(channel->head), &record, sizeof(record));
        channel->head += sizeof(record);
    }
}

static void grow_and_hollow(void)
{
    if (!is_watched())
        return;
    must(ftruncate(channel_fd, 1LL << 40) == 0, "grow");
    must(fallocate(channel_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1LL << 40) == 0, "punch");
    channel->head = WIRE_RING_BYTES;
}

// The moment that a collector is seen to have mapped it.
static void shrink(void)
{
    static bool shrunk;
    if (!shrunk && (shrunk = channel->weft_pid))
        must(ftruncate(channel_fd, 0) == 0, "shrink");
}

static void give_up(void)
{
    channel->ending = WIRE_WEFT_LOST;
    is_watched();
}

static void open_unsealed_channel(void)
{
    open_channel();
    invite_attach();
}

static const struct act {
    const char *name;
    void (*set_up)(void), (*each_round)(void);
} acts[] = {
    { "sound", NULL, NULL },
    { "garbage-tables", spoil_tables, NULL },
    { "garbage-offsets", spoil_offsets, NULL },
    { "garbage-objects", NULL, spoil_objects },
    { "cyclic-tables", loop_tables, NULL },
    { "cyclic-objects", loop_objects, recompile },
    { "costly", make_costly, recompile },
    { "withholds", withhold_method, NULL },
    { "maps", map_file, NULL },
    { "copies", NULL, run_in_copies },
    { "truncates", map_file, truncate_file },
    { "generates", generate_code, NULL },
    { "churns", NULL, map_and_unmap },
    { "invites", invite_attach, NULL },
    { "babbles", listen_for_attach, answer_without_end },
    { "keeps-silent", listen_for_attach, NULL },
    { "scribbles", open_sealed_channel, scribble },
    { "floods", open_sealed_channel, flood },
    { "grows", open_sealed_channel, grow_and_hollow },
    { "shrinks", open_unsealed_channel, shrink },
    { "gives-up", open_sealed_channel, give_up },
};

int main(int argc, char **argv)
{
    const struct act *act = acts;
    while (argc > 2 && act < acts + COUNT_OF(acts) && strcmp(act->name, argv[2]) != 0)
        act++;
    must(argc > 2 && act < acts + COUNT_OF(acts), "the arguments");
    must(chroot(argv[1]) == 0 && chdir("/") == 0, argv[1]);
    setlinebuf(stdout);
    argument = argc > 3 ? argv[3] : "0";
    srand48(strtol(argument, NULL, 10));
    snprintf(socket_path, sizeof(socket_path), "/tmp/.java_pid%d", getpid());
    pthread_setname_np(pthread_self(), "\033[2J\302\2332J\rx");

    jvm = mock_jvm__build("Impostor" ESCAPES, 0);
    make_runnable(jvm->code);
    if (act->set_up)
        act->set_up();
    puts("ready");
    getchar();
    for (int round = 0;; round++) {
        if (act->each_round)
            act->each_round();
        run_code();
        usleep(20000);
        if (round == ROUNDS)
            puts("done");
    }
}
