#include "repository/incidents.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define UNNAMED_FILE INCIDENTS_FILE ".part"
#define MAX_FILE_BYTES (4 * MIB)

// Keys that a later weft adds are ignored.
#define INCIDENT_FORMAT "{sI si sI sI sI si sb ss ss ss ss ss}"

#define COPY(field, text) text_clean(text, strlen(text), field, sizeof(field))

static bool unpack_incident(json_t *object, struct incident *incident)
{
    struct death *death = &incident->death;
    json_int_t id, start_ns, time_ns, last_event_ns;
    int is_oom_victim;
    const char *program, *container_id, *container, *pod, *pod_namespace;
    if (json_unpack(object, INCIDENT_FORMAT, "id", &id, "pid", &death->pid, "start", &start_ns, "time", &time_ns,
                    "lastEvent", &last_event_ns, "status", &death->status, "oomVictim", &is_oom_victim, "program",
                    &program, "containerId", &container_id, "container", &container, "pod", &pod, "namespace",
                    &pod_namespace) != 0)
        return false;
    incident->id = id;
    death->start_ns = start_ns;
    death->time_ns = time_ns;
    death->last_event_ns = last_event_ns;
    death->is_oom_victim = is_oom_victim;
    COPY(death->program.text, program);
    COPY(death->container_info.container_id, container_id);
    COPY(death->container_info.container, container);
    COPY(death->container_info.pod, pod);
    COPY(death->container_info.pod_namespace, pod_namespace);
    return id > 0 && death->pid > 0 && 0 <= start_ns && start_ns <= time_ns && time_ns <= last_event_ns;
}

static bool unpack_list(json_t *root, struct incident_list *list)
{
    json_int_t last_id;
    json_t *incidents;
    if (json_unpack(root, "{sI so}", "lastId", &last_id, "incidents", &incidents) != 0 || last_id < 0 ||
        last_id > UINT32_MAX || !json_is_array(incidents))
        return false;
    list->last_id = last_id;
    for (size_t i = 0; i < json_array_size(incidents); i++) {
        struct incident incident = { 0 };
        if (!unpack_incident(json_array_get(incidents, i), &incident) || incident.id > list->last_id)
            return false;
        array__push(&list->all, incident);
    }
    return true;
}

int incident_list__load(struct incident_list *list, int dir)
{
    struct buffer text = { 0 };
    int err = file_read_at(dir, INCIDENTS_FILE, MAX_FILE_BYTES, &text);
    json_t *root = err == 0 ? json_loadb(buffer__text(&text), text.size, 0, NULL) : NULL;
    if (err == -EFBIG || (err == 0 && !unpack_list(root, list))) {
        incident_list__free(list);
        err = -EBADMSG;
    }
    json_decref(root);
    buffer__free(&text);
    return err == -ENOENT ? 0 : err;
}

static json_t *pack_incident(const struct incident *incident)
{
    const struct death *death = &incident->death;
    const struct container_info *names = &death->container_info;
    // JSON takes only UTF-8, which the container's names are already.
    struct program_name program;
    COPY(program.text, death->program.text);
    return json_pack(INCIDENT_FORMAT, "id", (json_int_t)incident->id, "pid", death->pid, "start",
                     (json_int_t)death->start_ns, "time", (json_int_t)death->time_ns, "lastEvent",
                     (json_int_t)death->last_event_ns, "status", death->status, "oomVictim", death->is_oom_victim,
                     "program", program.text, "containerId", names->container_id, "container", names->container, "pod",
                     names->pod, "namespace", names->pod_namespace);
}

static int replace_file(int dir, const char *text)
{
    SCOPED_FD fd = openat(dir, UNNAMED_FILE, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (fd < 0)
        return -errno;
    int err = file_write_all(fd, text, strlen(text));
    if (err == 0 && (fdatasync(fd) != 0 || renameat(dir, UNNAMED_FILE, dir, INCIDENTS_FILE) != 0))
        err = -errno;
    if (err < 0)
        unlinkat(dir, UNNAMED_FILE, 0);
    return err;
}

int incident_list__save(const struct incident_list *list, int dir)
{
    json_t *incidents = json_array();
    array__each (incident, &list->all)
        json_array_append_new(incidents, pack_incident(incident));
    json_t *root = json_pack("{sI so}", "lastId", (json_int_t)list->last_id, "incidents", incidents);
    char *text = json_dumps(root, JSON_COMPACT);
    int err = text ? replace_file(dir, text) : -ENOMEM;
    free(text);
    json_decref(root);
    return err;
}

void incident_list__free(struct incident_list *list)
{
    array__free(&list->all);
    list->last_id = 0;
}

uint64_t incident__from_ns(const struct incident *incident)
{
    const struct death *death = &incident->death;
    return death->time_ns - MIN(death->time_ns - death->start_ns, INCIDENT_NS);
}

uint64_t incident__until_ns(const struct incident *incident)
{
    return incident->death.last_event_ns + 1;
}

uint64_t incident__overlap_ns(const struct incident *incident, uint64_t start_ns, uint64_t end_ns)
{
    start_ns = MAX(start_ns, incident__from_ns(incident));
    end_ns = MIN(end_ns, incident__until_ns(incident));
    return end_ns > start_ns ? end_ns - start_ns : 0;
}

void incident__describe_process(const struct incident *incident, struct buffer *text)
{
    const struct container_info *names = &incident->death.container_info;
    buffer__printf(text, "%s (pid %d)", incident->death.program.text, incident->death.pid);
    if (names->pod[0])
        buffer__printf(text, " in %s/%s%s%s", names->pod_namespace, names->pod, names->container[0] ? "/" : "",
                       names->container);
    else if (names->container[0])
        buffer__printf(text, " in %s", names->container);
}
