#include "capture/uprobes.h"

#include <fcntl.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/map.h"
#include "base/text.h"
#include "base/workers.h"
#include "capture/leased_uprobe.h"

#define MAX_PLACEMENTS 1024
#define RETRY_EVERY_NS (50 * MILLISECOND)
#define REPORT_WRITER_AFTER_NS (2 * SECOND) // a file that is only being copied is not worth a message

struct uprobe {
    const struct named_event *event;
    uint32_t record_type;
    bool was_mapped; // some target has mapped its library
};

// One uprobe in one file, for one process or for all.
struct placement {
    struct uprobe_request request; // owns its descriptors and its path
    struct file_version version;
    // The process that mapped the file, or 0 once it has exited. A probe for all processes then stays attached, and a
    // failure is forgotten.
    pid_t requester;
    bool is_wanted, is_with_worker;
    uint64_t retry_ns, blocked_since_ns; // set while the file is open for writing

    // Only the worker may touch these three while `is_with_worker` is set.
    struct leased_uprobe *probe; // NULL while detached
    int err;
    struct error error;
};

struct uprobes {
    const struct bpf_program *program;
    ARRAY(struct uprobe) wanted;
    ARRAY(struct placement *) placements;
    struct workers *workers;
    uint64_t interruptions;
    const struct uprobe *over_limit; // the last probe that MAX_PLACEMENTS kept out, or NULL
    struct map reported;             // hashes of the reasons already reported
};

struct uprobes *uprobes__new(const struct bpf_program *program)
{
    struct uprobes *uprobes = mem_new(struct uprobes);
    uprobes->program = program;
    uprobes->workers = workers__new("weft-uprobes", 4, MAX_PLACEMENTS, -1);
    workers__replace_stalled(uprobes->workers);
    return uprobes;
}

// Runs on a worker: attaches the probe if it is detached, and detaches it otherwise.
static void toggle(void *argument)
{
    struct placement *placement = argument;
    if (placement->probe) {
        leased_uprobe__free(placement->probe);
        placement->probe = NULL;
    } else {
        placement->err = leased_uprobe__new(&placement->request, &placement->probe, &placement->error);
    }
}

static void toggled(void *argument)
{
    struct placement *placement = argument;
    uint64_t now_ns = clock_now_ns();
    placement->is_with_worker = false;
    placement->retry_ns = placement->err == -EAGAIN ? now_ns + RETRY_EVERY_NS : 0;
    if (placement->err != -EAGAIN)
        placement->blocked_since_ns = 0;
    else if (!placement->blocked_since_ns)
        placement->blocked_since_ns = now_ns;
}

static bool has_failed(const struct placement *placement)
{
    return !placement->is_with_worker && placement->err && placement->err != -EAGAIN;
}

static void free_placement(struct placement *placement)
{
    watchdog_close(&placement->request.file);
    file_close(&placement->request.root);
    free(placement->request.path);
    free(placement);
}

void uprobes__advance(struct uprobes *uprobes)
{
    workers__reap(uprobes->workers);
    for (size_t i = uprobes->placements.count; i-- > 0;) {
        struct placement *placement = uprobes->placements.items[i];
        if (placement->is_with_worker)
            continue;
        bool is_due;
        if (placement->probe) {
            is_due = !placement->is_wanted || leased_uprobe__has_writer(placement->probe);
            uprobes->interruptions += is_due && placement->is_wanted;
        } else if (placement->is_wanted) {
            is_due = !has_failed(placement) && clock_now_ns() >= placement->retry_ns;
        } else {
            free_placement(placement);
            array__swap_remove(&uprobes->placements, i);
            continue;
        }
        if (is_due)
            placement->is_with_worker = workers__submit(uprobes->workers, toggle, toggled, placement);
    }
}

void uprobes__free(struct uprobes *uprobes)
{
    if (!uprobes)
        return;
    array__each (placement, &uprobes->placements)
        (*placement)->is_wanted = false;
    for (uprobes__advance(uprobes); workers__pending(uprobes->workers) > 0; uprobes__advance(uprobes)) {
        // A worker that is stuck on a file may still use these structures, so they are leaked.
        if (!workers__drain_unless_stalled(uprobes->workers))
            return;
    }
    workers__free(uprobes->workers);
    array__free(&uprobes->wanted);
    array__free(&uprobes->placements);
    map__free(&uprobes->reported);
    free(uprobes);
}

void uprobes__add(struct uprobes *uprobes, const struct named_event *event, uint32_t record_type)
{
    array__push(&uprobes->wanted, (struct uprobe){ .event = event, .record_type = record_type });
}

void uprobes__remove(struct uprobes *uprobes, pid_t pid)
{
    array__each (entry, &uprobes->placements) {
        struct placement *placement = *entry;
        if (placement->request.pid == pid)
            placement->is_wanted = false;
        if (placement->requester == pid)
            placement->requester = 0;
    }
}

// Returns whether `wanted` names the library. "libc.so.6", "libc.so", "libc" and "c" all match libc.so.6, and the last
// two also match libc-2.17.so.
static bool library_matches(const char *path, const char *wanted)
{
    const char *name = text_base_name(path);
    if (text_starts_with(name, "lib") && !text_starts_with(wanted, "lib"))
        name += strlen("lib");
    if (!text_starts_with(name, wanted))
        return false;
    const char *rest = name + strlen(wanted);
    return !rest[0] || rest[0] == '.' || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9');
}

// Returns whether `placement` makes `other` redundant. A placement holds its file open, so the inode number cannot have
// been reused.
static bool covers(const struct placement *placement, const struct placement *other)
{
    const struct file_version *own = &placement->version, *its = &other->version;
    if (!placement->is_wanted || placement->request.event != other->request.event ||
        placement->request.pid != other->request.pid || own->device != its->device || own->inode != its->inode)
        return false;
    return !has_failed(placement) || (placement->requester == other->requester && own->changed_ns == its->changed_ns);
}

static void place_in_file(struct uprobes *uprobes, struct uprobe *uprobe, int fd, const char *path,
                          const struct target_view *target, pid_t pid)
{
    uprobe->was_mapped = true;
    struct placement placement = {
        .request = { uprobes->program, uprobe->event, uprobe->record_type, .pid = pid },
        .version = file_version_of(fd),
        .requester = target->pid,
        .is_wanted = true,
    };
    array__each (known, &uprobes->placements) {
        if (covers(*known, &placement))
            return;
    }
    if (uprobes->placements.count >= MAX_PLACEMENTS) {
        uprobes->over_limit = uprobe;
        return;
    }
    placement.request.file = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    placement.request.root = fcntl(target->root, F_DUPFD_CLOEXEC, 0);
    placement.request.path = mem_string(path);
    array__push(&uprobes->placements, mem_copy(&placement, sizeof(placement)));
}

struct path_lookup {
    int root, fd;
    char path[];
};

static void look_up(void *argument)
{
    struct path_lookup *lookup = argument;
    lookup->fd = lookup->path[0] == '/' ? file_open_in_root(lookup->root, lookup->path, O_PATH, 0)
                                        : open(lookup->path, O_PATH | O_CLOEXEC);
}

static void free_lookup(void *argument)
{
    struct path_lookup *lookup = argument;
    file_close(&lookup->fd);
    free(lookup);
}

// A library that is given by path can be probed before it is mapped, so that its first call is seen too.
static void place_by_path(struct uprobes *uprobes, struct uprobe *uprobe, const struct target_view *target, pid_t pid)
{
    const char *path = uprobe->event->place;
    struct path_lookup *lookup = mem_zeroed(1, sizeof(*lookup) + strlen(path) + 1);
    *lookup = (struct path_lookup){ target->root, -1 };
    memcpy(lookup->path, path, strlen(path) + 1);
    if (!watchdog_call(target->file_stalls, look_up, free_lookup, lookup))
        return;
    if (lookup->fd >= 0)
        place_in_file(uprobes, uprobe, lookup->fd, path, target, pid);
    free_lookup(lookup);
}

static void place_by_name(struct uprobes *uprobes, struct uprobe *uprobe, const struct target_view *target, pid_t pid)
{
    size_t count;
    const struct mapping *mappings = address_space__mappings(target->space, &count);
    for (size_t i = 0; i < count; i++) {
        const struct mapped_file *file = mappings[i].file;
        if (file && file->fd >= 0 && library_matches(file->path, uprobe->event->place))
            place_in_file(uprobes, uprobe, file->fd, file->path, target, pid);
    }
}

void uprobes__place(struct uprobes *uprobes, const struct target_view *target, bool everywhere)
{
    size_t before = uprobes->placements.count;
    array__each (uprobe, &uprobes->wanted)
        (strchr(uprobe->event->place, '/') ? place_by_path : place_by_name)(uprobes, uprobe, target,
                                                                            everywhere ? -1 : target->pid);
    if (uprobes->placements.count > before)
        uprobes__advance(uprobes);
}

int uprobes__wait(struct uprobes *uprobes, struct error *error)
{
    workers__drain_unless_stalled(uprobes->workers);
    array__each (entry, &uprobes->placements) {
        const struct placement *placement = *entry;
        if (has_failed(placement) && placement->err != -ESRCH) {
            *error = placement->error;
            return placement->err;
        }
    }
    return 0;
}

int uprobes__status(const struct uprobes *uprobes, pid_t pid, struct error *error)
{
    int status = error__set(error, ENOSPC, "weft places %d probes at most; record fewer processes", MAX_PLACEMENTS);
    size_t count = 0;
    array__each (entry, &uprobes->placements) {
        const struct placement *placement = *entry;
        if (placement->request.pid != pid || !placement->is_wanted)
            continue;
        if (placement->is_with_worker && !placement->blocked_since_ns)
            return -EINPROGRESS;
        if (placement->blocked_since_ns)
            return error__set(error, EAGAIN, "%s is open for writing, or on a network file system",
                              placement->request.path);
        if (placement->err) {
            *error = placement->error;
            return placement->err;
        }
        count++;
    }
    return count >= uprobes->wanted.count ? 0 : status;
}

static void report_missing(struct uprobes *uprobes, struct probe_listener listener, uint32_t record_type,
                           const char *reason)
{
    uint64_t hash = XXH3_64bits_withSeed(reason, strlen(reason), record_type);
    if (map__number(&uprobes->reported, hash) || uprobes->reported.count >= MAX_PLACEMENTS)
        return;
    map__put_number(&uprobes->reported, hash, 1);
    listener.on_missing(listener.context, record_type, reason);
}

void uprobes__poll(struct uprobes *uprobes, struct probe_listener listener, bool last)
{
    workers__reap(uprobes->workers);
    array__each (entry, &uprobes->placements) {
        struct placement *placement = *entry;
        bool is_blocked = !placement->is_with_worker && placement->blocked_since_ns &&
                          (last || clock_now_ns() > placement->blocked_since_ns + REPORT_WRITER_AFTER_NS);
        if (is_blocked || (has_failed(placement) && placement->err != -ESRCH))
            report_missing(uprobes, listener, placement->request.record_type, placement->error.text);
        if (has_failed(placement) && !placement->requester)
            placement->is_wanted = false;
    }
    uprobes__advance(uprobes);

    struct error reason;
    if (uprobes->over_limit) {
        error__format(&reason, "weft places %d probes at most; record fewer processes", MAX_PLACEMENTS);
        report_missing(uprobes, listener, uprobes->over_limit->record_type, reason.text);
        uprobes->over_limit = NULL;
    }
    array__each (uprobe, &uprobes->wanted) {
        if (!last || uprobe->was_mapped)
            continue;
        error__format(&reason, "no process of the recording mapped '%s'; give the library's file name or its path",
                      uprobe->event->place);
        report_missing(uprobes, listener, uprobe->record_type, reason.text);
    }
}

uint64_t uprobes__take_interruptions(struct uprobes *uprobes)
{
    uint64_t count = uprobes->interruptions;
    uprobes->interruptions = 0;
    return count;
}
