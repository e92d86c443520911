// Feeds the collector samples as fast as it takes them, as a host with hundreds of CPUs would.
//
//     replay PID SAMPLES FILE.jfr
//
// Keeps that many real samples of the process in memory, and prints "ready". Then for each number that it reads, a new
// recorder that knows nothing of the process takes them all, that many to a step, and writes the file. The answer is
// the CPU nanoseconds per sample and of the longest step, and the share of whole stacks. The process must stay alive,
// and should be idle.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "capture/capture.h"
#include "recorder/recorder.h"

#define KEEPING_HZ 9999
#define BLOCK_BYTES (64 << 20)

static ARRAY(struct record *) kept;
static size_t per_step, fed; // nothing is fed while per_step is 0
static bool keeping;

// Out of the way of the fork with which a recording starts, which would make each page cost a fault.
static void keep(const struct snapshot *snapshot)
{
    static uint8_t *next, *end;
    size_t size = (snapshot__size(snapshot) + 7) & ~7UL;
    if (!next || size > (size_t)(end - next)) {
        next = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (next == MAP_FAILED || madvise(next, BLOCK_BYTES, MADV_DONTFORK) != 0)
            abort();
        end = next + BLOCK_BYTES;
    }
    array__push(&kept, memcpy(next, snapshot, snapshot__size(snapshot)));
    next += size;
}

// NOLINTBEGIN(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp): the linker's --wrap chooses the names
const timed_record_array *__real_capture__gather(struct capture *capture, uint64_t until_ns);
const timed_record_array *__wrap_capture__gather(struct capture *capture, uint64_t until_ns);

const timed_record_array *__wrap_capture__gather(struct capture *capture, uint64_t until_ns)
{
    timed_record_array *records = (timed_record_array *)__real_capture__gather(capture, until_ns);
    array__each (timed, records) {
        if (keeping && timed->record && timed->record->type == RECORD_CPU)
            keep(record__snapshot(timed->record));
    }
    for (size_t i = 0; i < per_step && fed < kept.count; i++) {
        struct record *record = kept.items[fed++];
        record->time_ns = until_ns - per_step + i;
        array__push(records, (struct timed_record){ .time_ns = record->time_ns, .record = record });
    }
    return records;
}
// NOLINTEND(bugprone-reserved-identifier, cert-dcl37-c, cert-dcl51-cpp)

static struct error error;

static void check(int err)
{
    if (err) {
        fprintf(stderr, "replay: %s\n", error.text);
        exit(1);
    }
}

static struct recorder *start(pid_t pid, uint32_t hz, const char *path)
{
    struct recorder_options options = recorder_defaults();
    options.sampling.cpu_hz = hz;
    struct recorder *recorder;
    struct chunk_sink *chunk_sink;
    check(recorder__new(&options, &recorder, &error));
    check(recorder__add(recorder, pid, &error));
    check(jfr_file__open(path, JFR_COMMIT_EACH_FLUSH, &chunk_sink, &error));
    check(recorder__start(recorder, chunk_sink, -1, &error));
    return recorder;
}

static uint64_t cpu_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    pid_t pid = (pid_t)strtol(words[1], NULL, 10);
    size_t samples = strtoul(words[2], NULL, 10);
    int no_waiting = eventfd(1, EFD_CLOEXEC);

    struct recorder *recorder = start(pid, KEEPING_HZ, words[3]);
    for (keeping = true; kept.count < samples;)
        check(recorder__step(recorder, -1, &error));
    keeping = false;
    recorder__free(recorder);
    puts("ready");

    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof(line), stdin);) {
        recorder = start(pid, 99, words[3]);
        uint64_t began_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID), longest_ns = 0;
        per_step = strtoul(line, NULL, 10);
        for (fed = 0; per_step && fed < kept.count;) {
            uint64_t step_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
            check(recorder__step(recorder, no_waiting, &error));
            step_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - step_ns;
            longest_ns = MAX(longest_ns, step_ns);
        }
        per_step = 0;
        check(recorder__finish(recorder, &error));
        const struct recorder_stats *stats = recorder__stats(recorder);
        printf("%" PRIu64 " %" PRIu64 " %.5f\n", (cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns) / stats->stacks,
               longest_ns, (double)stats->whole_stacks / (double)stats->stacks);
        recorder__free(recorder);
    }
    return 0;
}
