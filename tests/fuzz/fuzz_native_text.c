// Fuzzes the text parsers of user/symbols: the input is a mangled name, a perf map, /proc/kallsyms and /proc/modules.
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "symbols/demangle.h"
#include "symbols/kallsyms.h"
#include "symbols/perf_map.h"

#define MAP_PATH "/tmp/perf-1.map"
#define ROOT BUILD_DIR "/fuzz/root"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_as_perf_map(void)
{
    SCOPED_FD root = open(ROOT, O_PATH);
    struct target_view target = { .pid = getpid(), .inner_pid = 1, .root = root };
    static struct workers *loaders;
    if (!loaders)
        loaders = workers__new("loader", 1, 1, -1);
    struct mem_budget budget = { 0 };
    struct perf_map *map = perf_map__new(loaders, &budget);
    struct span span;
    perf_map__find(map, &target, 0, &span);
    workers__drain(loaders);
    const char *name = perf_map__find(map, &target, 0x1010, &span);
    if (name && (!*name || !span__has(span, 0x1010)))
        abort();
    perf_map__free(map);
    workers__drain(loaders);
    if (budget.taken)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct buffer text = { 0 };
    buffer__append(&text, data, size);
    char plain[512];
    if (demangle(buffer__text(&text), plain, sizeof(plain)) && strnlen(plain, sizeof(plain)) == sizeof(plain))
        abort();

    mkdir(ROOT, 0700);
    mkdir(ROOT "/tmp", 0700);
    unlink(ROOT MAP_PATH);
    SCOPED_FD fd = open(ROOT MAP_PATH, O_WRONLY | O_CREAT, 0600);
    if (file_write_all(fd, data, size) != 0)
        abort();
    read_as_perf_map();

    struct kallsyms *symbols = kallsyms__read(ROOT MAP_PATH, buffer__text(&text));
    struct kernel_symbol symbol;
    if (kallsyms__find(symbols, 0x1010, &symbol) && strlen(symbol.name) > size)
        abort();
    kallsyms__free(symbols);
    buffer__free(&text);
    return 0;
}
