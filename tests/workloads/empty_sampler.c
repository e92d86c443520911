// The least that any BPF profiler can cost: a program that does nothing, on each CPU's clock. usage: empty_sampler HZ
#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K }, { .code = BPF_JMP | BPF_EXIT } };
    int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, "empty", "GPL", nothing, 2, NULL);
    struct perf_event_attr clock = { .type = PERF_TYPE_SOFTWARE,
                                     .size = sizeof(clock),
                                     .config = PERF_COUNT_SW_CPU_CLOCK,
                                     .sample_period = 1000000000 / strtol(argv[argc - 1], NULL, 10) };
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++) {
        int event = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1, 0);
        if (ioctl(event, PERF_EVENT_IOC_SET_BPF, program) != 0) {
            perror("empty_sampler");
            return 1;
        }
    }
    puts("sampling");
    fflush(stdout);
    pause();
}
