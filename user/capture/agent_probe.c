#include "capture/agent_probe.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "bpf/records.h"
#include "host/procfs.h"

#define MAX_MAPS_BYTES (64 * MIB)

// The agent's file is deleted once it is loaded, so the path leads through map_files.
static bool locate(int proc, uint64_t address, char *path, size_t capacity, uint64_t *offset)
{
    struct buffer maps = { 0 };
    struct maps_line line;
    bool is_found = false;
    file_read_at(proc, "maps", MAX_MAPS_BYTES, &maps);
    for (char *rest = buffer__text(&maps); rest && !is_found;)
        is_found = procfs_parse_mapping(strsep(&rest, "\n"), &line) && line.start <= address && address < line.end &&
                   line.executable && !line.shared && line.inode;
    if (is_found) {
        snprintf(path, capacity, "%s/map_files/%lx-%lx", file_path_of(proc).text, line.start, line.end);
        *offset = line.offset + address - line.start;
    }
    buffer__free(&maps);
    return is_found;
}

int agent_probe_attach(int program, int proc, pid_t pid, uint64_t address, struct error *error)
{
    char path[128];
    uint64_t offset;
    if (!locate(proc, address, path, sizeof(path), &offset))
        return error__set(error, ENOENT, "the agent's code is not among its mappings");
    struct buffer type = { 0 };
    file_read_at(AT_FDCWD, "/sys/bus/event_source/devices/uprobe/type", KIB, &type);
    struct perf_event_attr attributes = { .size = sizeof(attributes),
                                          .type = strtoul(buffer__text(&type), NULL, 10),
                                          .uprobe_path = (uintptr_t)path,
                                          .probe_offset = offset };
    buffer__free(&type);

    SCOPED_FD event = (int)syscall(SYS_perf_event_open, &attributes, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = RECORD_MALLOC);
    int link = event < 0 ? -1 : bpf_link_create(program, event, BPF_PERF_EVENT, &options);
    return link >= 0 ? link
                     : error__set(error, errno, "weft cannot put a uprobe into it, which needs CAP_SYS_ADMIN: %m");
}
