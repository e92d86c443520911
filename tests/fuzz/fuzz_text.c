// The small parsers. The input's first line names one, and the rest is its text; a NUL parts that where it takes two.
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "attach/attach.h"
#include "attach/attach_target.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/event_name.h"
#include "capture/features.h"
#include "export/otlp_exporter.h"
#include "export/otlp_settings.h"
#include "host/cgroup.h"
#include "host/container.h"
#include "host/procfs.h"
#include "host/program.h"
#include "input.h"
#include "k8s/pods.h"
#include "otel/process_context.h"
#include "repository/chunks.h"
#include "repository/cursor_file.h"
#include "repository/pins.h"
#include "tests/unit/scratch.h"

#define ID "334dfc8dcbd4bc18f574dcf0a50fd63878a0d115b00af4e2019725636d497af8"
#define require(condition) ((condition) ? (void)0 : abort())

struct text {
    char *first, *second; // each in an allocation of its own, so that a read past its end is seen
    const uint8_t *bytes;
    size_t size;
};

static const char *root;
static struct error error;

static void maps(struct text text)
{
    struct maps_line line;
    if (procfs_parse_mapping(text.first, &line))
        require(text_ends_with(text.first, line.path));
    process_context_find(text.first);
}

static void status(struct text text)
{
    scratch_write("status", text.first);
    scratch_write("statm", text.first);
    SCOPED_FD dir = open(root, O_PATH);
    procfs_status(dir, "status", "NSpid");
    procfs_resident(dir);
    procfs_resident_totals(dir);
}

static void arguments(struct text text)
{
    const char *main_class = program_java_main((const char *)text.bytes, text.size);
    if (main_class && main_class[0])
        require(program_is_called(main_class, main_class));
    program_is_called(text.first, text.second);
}

static void find_dirs(const struct cgroup_mounts *mounts, char *cgroups)
{
    char path[PATH_MAX];
    for (struct membership line; membership__next(&cgroups, &line);) {
        cgroup_mounts__full_path(mounts, &line, path);
        cgroup_mounts__dir(mounts, &line, path);
    }
}

// A root of /.., spelled in any way, would start a search of this machine's directories. `cgroup` has one that is safe.
static void mountinfo(struct text text)
{
    if (strchr(text.first, '.') || strstr(text.first, "56"))
        return;
    struct cgroup_mounts *mounts = cgroup_mounts__new(text.first, text.second);
    find_dirs(mounts, text.second);
    cgroup_mounts__free(mounts);
}

static void cgroup(struct text text)
{
    static struct cgroup_mounts *mounts;
    if (!mounts) {
        char lines[256];
        snprintf(lines, sizeof(lines), "%d\n", getpid());
        scratch_write("cg/a/b/cgroup.procs", lines);
        scratch_write("cg/a/memory.max", "4096\n");
        snprintf(lines, sizeof(lines),
                 "1 1 0:1 /../.. %s/cg rw - cgroup2 cgroup2 rw\n1 1 0:2 /a %s/cg rw - cgroup x memory", root, root);
        mounts = cgroup_mounts__new(lines, "0::/\n");
    }
    char *copy = mem_string(text.first);
    uint64_t used, limit;
    struct cgroup_memory *memory = cgroup_memory__find(mounts, copy);
    cgroup_memory__read(memory, &used, &limit);
    cgroup_memory__free(memory);
    free(copy);

    struct container_info container_info;
    struct container_cache *containers = container_cache__new_at(root, mounts);
    container_cache__find_in(containers, text.first, &container_info);
    require(!strpbrk(container_info.container_id, "/.")); // it goes into paths
    container_cache__refresh(containers);
    container_cache__free(containers);
}

static void container(struct text text)
{
    static const char *const files[] = { "run/containerd/io.containerd.runtime.v2.task/k8s.io/" ID "/config.json",
                                         "var/lib/docker/containers/" ID "/config.v2.json",
                                         "var/lib/containers/storage/overlay-containers/containers.json" };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        scratch_write(files[i], text.first);
    const char *client = scratch_path("var/log/containers/a_b_c-" ID ".log");
    symlink(text.second, client);
    container_find_names(root, &(struct container_info){ .container_id = ID, .pod_uid = "1" });
    unlink(client);
    container_name_from_mounts(text.first, &(struct container_info){ .pod_uid = "1" });
}

static void quantity(struct text text)
{
    uint64_t number, again;
    if (parse_count(text.first, 1, 1000000, &number, &error) == 0)
        require(number >= 1 && number <= 1000000);
    parse_date(text.first, &number, &error);
    if (parse_time_of_day(text.first, 1ULL << 60, &number, &error) == 0)
        require(number >= 1ULL << 60);
    // What weft prints, it takes.
    if (parse_time(text.first, 1000, &number, &error) == 0 && number < 1ULL << 62)
        require(parse_time(format_time(number).text, 0, &again, &error) == 0);
    if (parse_size(text.first, &number, &error) == 0 && number < 1ULL << 48)
        require(parse_size(format_size(number).text, &again, &error) == 0);
}

static void event(struct text text)
{
    struct named_event event;
    // A tracepoint's name becomes a path in tracefs.
    if (named_event__parse(text.first, &event, &error) == 0)
        require(event.period &&
                (event.source != SOURCE_TRACEPOINT || (!strchr(event.name, '/') && event.name[0] != '.')));
}

static void kernel(struct text text)
{
    kernel_can_hang(text.first, text.second, "");
    kernel_can_hang(text.first, "", text.second);
}

static void pod(struct text text)
{
    struct label_selector *selector = NULL;
    label_selector__new(text.second, &selector, &error);
    struct pods *pods = pods__new(selector);
    json_t *list = json_pack("[o?]", json_loads(text.first, 0, NULL));
    pods__replace_all(pods, list);
    pods__update(pods, json_array_get(list, 0));
    struct agent_request agent = { .allocation_interval = MIB };
    pods__want(pods, &(struct container_info){ .pod_uid = "1" }, &agent);
    require(agent.allocation_interval >= 64 * KIB);
    pods__remove(pods, json_array_get(list, 0));
    require(pods__count(pods) == 0);
    json_decref(list);
    pods__free(pods);
}

static void repository(struct text text)
{
    SCOPED_FD dir = open(scratch_path("repository/"), O_RDONLY);
    SCOPED_FD fd = memfd_create("bookmark", 0);
    file_write_all(fd, text.second, strlen(text.second));
    struct file_cursor first = cursor_file_read(fd);
    require(cursor_file_write(fd, first) == 0);
    struct file_cursor second = cursor_file_read(fd);
    require(first.position == second.position && first.step == second.step);

    if (dir < 0 || strchr(text.first, '/') || symlinkat("nothing", dir, text.first) != 0)
        return;
    chunk_starts starts = { 0 };
    require(chunks_list(dir, &starts) == 0 && starts.count <= 1);
    array__free(&starts);
    unlinkat(dir, text.first, 0);
}

static void incidents(struct text text)
{
    scratch_write(INCIDENTS_FILE, text.first);
    SCOPED_FD dir = open(root, O_RDONLY);
    struct incident_list list = { 0 }, again = { 0 };
    if (incident_list__load(&list, dir) != 0)
        return;
    array__each (incident, &list.all) {
        death__phrase(&incident->death);
        require(incident__from_ns(incident) < incident__until_ns(incident));
    }
    require(incident_list__save(&list, dir) == 0 && incident_list__load(&again, dir) == 0);
    require(again.all.count == list.all.count);
    pins_prune(&(stored_chunk_array){ 0 }, &list, (struct pin_limits){ 0 }, 0);
    incident_list__free(&list);
    incident_list__free(&again);
}

static void attach_reply(struct text text)
{
    struct attach_check check;
    attach_explain(text.first, &check);
    require(check.attach_status == ATTACH_IMPOSSIBLE || check.attach_status == ATTACH_TOO_EARLY);
}

static void counters(struct text text)
{
    counters_say_disabled(text.bytes, text.size);
}

static void name(struct text text)
{
    char clean[64], again[64], printable[64];
    size_t length = text_clean((const char *)text.bytes, text.size, clean, sizeof(clean));
    require(text_clean(clean, length, again, sizeof(again)) == length && strcmp(clean, again) == 0);
    for (const uint8_t *at = (uint8_t *)text_printable(text.first, printable, sizeof(printable)); *at; at++)
        require(*at >= ' ' && *at != 0x7f && !(at[0] == 0xc2 && at[1] < 0xa0));
}

static void otlp_lists(struct text text)
{
    setenv("OTEL_EXPORTER_OTLP_PROFILES_HEADERS", text.first, 1);
    setenv("OTEL_RESOURCE_ATTRIBUTES", text.second, 1);
    struct otlp_settings settings;
    if (otlp_settings__read(&settings, &(struct server){ .url = "http://127.0.0.1" }, NULL, &error) == 0) {
        for (const char *const *header = settings.server.headers; *header; header++)
            require(!strpbrk(*header, "\r\n"));
    }
    otlp_settings__free(&settings);
}

static void otlp_response(struct text text)
{
    struct buffer body = { (uint8_t *)text.bytes, text.size, text.size }, message = { 0 };
    otlp_read_response(200, &body, &message);
    message.size = 0;
    require(!otlp_read_response(404, &body, &message));
    buffer__free(&message);
}

#define PARSER(name) { #name "\n", name }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *line;
        void (*parse)(struct text);
    } parsers[] = { PARSER(maps),         PARSER(status),    PARSER(arguments),  PARSER(mountinfo),
                    PARSER(cgroup),       PARSER(container), PARSER(quantity),   PARSER(event),
                    PARSER(kernel),       PARSER(pod),       PARSER(name),       PARSER(repository),
                    PARSER(attach_reply), PARSER(counters),  PARSER(otlp_lists), PARSER(otlp_response),
                    PARSER(incidents) };
    if (!root)
        root = scratch_new();
    for (size_t i = 0; i < COUNT_OF(parsers); i++) {
        size_t skipped = strlen(parsers[i].line);
        if (size < skipped || memcmp(data, parsers[i].line, skipped) != 0)
            continue;
        struct text text = { .bytes = data + skipped, .size = size - skipped };
        text.first = strndup((const char *)text.bytes, text.size);
        size_t second = MIN(strlen(text.first) + 1, text.size);
        text.second = strndup((const char *)text.bytes + second, text.size - second);
        parsers[i].parse(text);
        free(text.first);
        free(text.second);
        return 0;
    }
    return -1;
}
