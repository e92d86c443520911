#include "capture/cpus.h"

#include <bpf/libbpf.h>
#include <sched.h>
#include <unistd.h>

#include "capture/side_band.h"

struct sampler {
    struct perf_event_attr attributes;
    const char *name;
    uint32_t record_type;
};

struct cpu {
    struct side_band *band; // NULL while the CPU is offline
    ARRAY(struct bpf_link *) links;
};

struct cpus {
    int poller;
    const struct bpf_program *program; // NULL unless sampling
    ARRAY(struct sampler) samplers;
    struct cpu *all;
    int count;
    int next_to_check;
};

static int open_band(struct cpus *cpus, int number, struct error *error)
{
    // Each short-lived process writes about 1 KB. A large host spreads a burst of them over more CPUs, so its buffers
    // can be smaller.
    size_t pages = cpus->count <= 16 ? 64 : 16;
    return side_band__new(number, pages, cpus->poller, &cpus->all[number].band, error);
}

int cpus__new(int poller, struct cpus **result, struct error *error)
{
    int count = libbpf_num_possible_cpus();
    if (count <= 0)
        return error__set(error, -count, "/sys/devices/system/cpu/possible: %m; mount /sys");
    struct cpus *cpus = mem_new(struct cpus);
    *cpus = (struct cpus){ .poller = poller, .count = count, .all = mem_zeroed(count, sizeof(*cpus->all)) };
    for (int number = 0; number < count; number++) {
        int err = open_band(cpus, number, error);
        if (err && err != -ENODEV) {
            cpus__free(cpus);
            return err;
        }
    }
    *result = cpus;
    return 0;
}

static void stop_cpu(struct cpu *cpu)
{
    array__each (link, &cpu->links)
        bpf_link__destroy(*link);
    array__free(&cpu->links);
}

void cpus__stop(struct cpus *cpus)
{
    for (int number = 0; number < cpus->count; number++)
        stop_cpu(&cpus->all[number]);
    cpus->program = NULL;
}

void cpus__free(struct cpus *cpus)
{
    if (!cpus)
        return;
    cpus__stop(cpus);
    for (int number = 0; number < cpus->count; number++)
        side_band__free(cpus->all[number].band);
    array__free(&cpus->samplers);
    free(cpus->all);
    free(cpus);
}

int cpus__add_sampler(struct cpus *cpus, const struct perf_event_attr *attributes, const char *name,
                      uint32_t record_type, struct error *error)
{
    struct sampler sampler = { *attributes, name, record_type };
    side_band_match_format(&sampler.attributes);
    int fd = perf_open(&sampler.attributes, sched_getcpu(), name, error);
    if (fd < 0)
        return fd;
    close(fd);
    array__push(&cpus->samplers, sampler);
    return 0;
}

static int start_cpu(struct cpus *cpus, int number, struct error *error)
{
    array__each (sampler, &cpus->samplers) {
        int fd = perf_open(&sampler->attributes, number, sampler->name, error);
        if (fd < 0)
            return fd == -ENODEV ? 0 : fd;
        LIBBPF_OPTS(bpf_perf_event_opts, options, .bpf_cookie = sampler->record_type);
        struct bpf_link *link = side_band__adopt(cpus->all[number].band, fd) == 0
                                    ? bpf_program__attach_perf_event_opts(cpus->program, fd, &options)
                                    : NULL;
        if (!link) {
            int err = error__set(error, errno, "cannot attach BPF to '%s': %m; see 'weft doctor'", sampler->name);
            close(fd);
            return err;
        }
        array__push(&cpus->all[number].links, link);
    }
    return 0;
}

int cpus__start(struct cpus *cpus, const struct bpf_program *program, struct error *error)
{
    cpus->program = program;
    int err = 0;
    for (int number = 0; number < cpus->count && !err; number++)
        err = cpus->all[number].band ? start_cpu(cpus, number, error) : 0;
    return err;
}

bool cpus__tick(struct cpus *cpus)
{
    // Reading an event interrupts its CPU, so each call checks only some of a large host's CPUs.
    enum { AT_ONCE = 16 };
    bool added = false;
    for (int i = 0; i < AT_ONCE && i < cpus->count; i++) {
        int number = cpus->next_to_check++ % cpus->count;
        struct cpu *cpu = &cpus->all[number];
        if (cpu->band && side_band__running(cpu->band))
            continue;
        stop_cpu(cpu);
        side_band__free(cpu->band);
        cpu->band = NULL;

        struct error error;
        int err = open_band(cpus, number, &error);
        if (!err && cpus->program)
            err = start_cpu(cpus, number, &error);
        if (err && err != -ENODEV)
            log_debug("%s", error.text);
        added |= cpu->band != NULL;
    }
    cpus->next_to_check %= cpus->count;
    return added;
}

void cpus__gather(struct cpus *cpus, uint64_t until_ns, timed_record_array *records)
{
    for (int number = 0; number < cpus->count; number++) {
        if (cpus->all[number].band)
            side_band__gather(cpus->all[number].band, until_ns, records);
    }
}

uint64_t cpus__take_throttled_ns(struct cpus *cpus)
{
    uint64_t total_ns = 0;
    for (int number = 0; number < cpus->count; number++)
        total_ns += cpus->all[number].band ? side_band__take_throttled_ns(cpus->all[number].band) : 0;
    return total_ns;
}
