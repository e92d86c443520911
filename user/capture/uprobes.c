#include "capture/uprobes.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "base/workers.h"
#include "native/probe_point.h"

#define PLACED_MOST 1024
#define FAILED UINT64_MAX

struct uprobe {
    const struct named_event *event;
    uint32_t record_type;
};

// A probe's place in one file.
struct point {
    const struct named_event *event;
    dev_t device;
    ino_t inode;
    uint64_t offset; // or FAILED
};

struct placed {
    size_t point;
    pid_t pid; // -1 for all
    struct bpf_link *link;
};

struct uprobes {
    const struct bpf_program *program;
    ARRAY(struct uprobe) wanted;
    ARRAY(struct point) points;
    ARRAY(struct placed) placed;
    struct workers *removers; // taking a probe out waits for the kernel for tens of milliseconds
};

struct uprobes *uprobes__new(const struct bpf_program *program)
{
    struct uprobes *uprobes = mem_new(struct uprobes);
    uprobes->program = program;
    uprobes->removers = workers__new("weft-uprobes", 4, PLACED_MOST, -1);
    return uprobes;
}

static void destroy_link(void *link)
{
    bpf_link__destroy(link);
}

static void take_out(struct uprobes *uprobes, size_t index)
{
    struct bpf_link *link = uprobes->placed.items[index].link;
    workers__reap(uprobes->removers);
    if (!workers__submit(uprobes->removers, destroy_link, NULL, link))
        destroy_link(link);
    array__swap_remove(&uprobes->placed, index);
}

void uprobes__free(struct uprobes *uprobes)
{
    if (!uprobes)
        return;
    array__each (uprobe, &uprobes->wanted) {
        bool met = false;
        array__each (point, &uprobes->points)
            met |= point->event == uprobe->event;
        if (!met)
            log_warning("%s: no process of the recording mapped '%s'; give the library's file name or its path",
                        uprobe->event->name, uprobe->event->place);
    }
    while (uprobes->placed.count > 0)
        take_out(uprobes, 0);
    workers__free(uprobes->removers);
    array__free(&uprobes->wanted);
    array__free(&uprobes->points);
    array__free(&uprobes->placed);
    free(uprobes);
}

void uprobes__add(struct uprobes *uprobes, const struct named_event *event, uint32_t record_type)
{
    array__push(&uprobes->wanted, (struct uprobe){ event, record_type });
}

void uprobes__remove(struct uprobes *uprobes, pid_t pid)
{
    for (size_t i = uprobes->placed.count; i-- > 0;) {
        if (uprobes->placed.items[i].pid == pid)
            take_out(uprobes, i);
    }
}

// libc.so.6 answers to that, and to libc.so, libc and c. So does libc-2.17.so.
static bool is_called(const char *path, const char *wanted)
{
    const char *name = text_base_name(path);
    if (text_starts_with(name, "lib") && !text_starts_with(wanted, "lib"))
        name += strlen("lib");
    if (!text_starts_with(name, wanted))
        return false;
    const char *rest = name + strlen(wanted);
    return !rest[0] || rest[0] == '.' || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9');
}

static int find_point(struct uprobes *uprobes, const struct named_event *event, int fd, const char *path, int root,
                      size_t *index, struct error *error)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error__set(error, errno, "%s: %m", path);
    for (*index = 0; *index < uprobes->points.count; ++*index) {
        const struct point *point = &uprobes->points.items[*index];
        if (point->event == event && point->device == status.st_dev && point->inode == status.st_ino)
            return 0;
    }
    struct point point = { event, status.st_dev, status.st_ino, FAILED };
    uint64_t offset;
    int failure = probe_point_find(fd, path, root, event->symbol, &offset, error);
    if (!failure)
        point.offset = offset;
    array__push(&uprobes->points, point);
    return failure;
}

static int place_in_file(struct uprobes *uprobes, const struct uprobe *uprobe, int fd, const char *path, int root,
                         pid_t pid, struct error *error)
{
    size_t index;
    int failure = find_point(uprobes, uprobe->event, fd, path, root, &index, error);
    if (failure || uprobes->points.items[index].offset == FAILED)
        return failure;
    array__each (placed, &uprobes->placed) {
        if (placed->point == index && placed->pid == pid)
            return 0;
    }

    struct point *point = &uprobes->points.items[index];
    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = uprobe->record_type);
    errno = EMFILE;
    struct bpf_link *link =
        uprobes->placed.count < PLACED_MOST
            ? bpf_program__attach_uprobe_opts(uprobes->program, pid, file_path_of(fd).text, point->offset, &options)
            : NULL;
    if (link)
        array__push(&uprobes->placed, (struct placed){ index, pid, link });
    if (link || errno == ESRCH)
        return 0;
    point->offset = FAILED;
    return error__set(error, errno,
                      "%s: cannot put a probe into %s: %m; weft needs CAP_SYS_ADMIN, and places %d at most",
                      uprobe->event->name, path, PLACED_MOST);
}

static int place(struct uprobes *uprobes, const struct uprobe *uprobe, const struct target_view *target, pid_t pid,
                 struct error *error)
{
    const char *library = uprobe->event->place;
    // A path can be probed before it is mapped, and so from the first call on.
    if (strchr(library, '/')) {
        SCOPED_FD fd = file_reopen_regular(library[0] == '/' ? file_open_in_root(target->root, library, O_PATH, 0)
                                                             : open(library, O_PATH | O_CLOEXEC));
        return fd < 0 ? 0 : place_in_file(uprobes, uprobe, fd, library, target->root, pid, error);
    }

    size_t count;
    const struct mapping *mappings = address_space__mappings(target->space, &count);
    int failure = 0;
    for (size_t i = 0; i < count && !failure; i++) {
        const struct mapped_file *file = mappings[i].file;
        if (file && file->fd >= 0 && is_called(file->path, library))
            failure = place_in_file(uprobes, uprobe, file->fd, file->path, target->root, pid, error);
    }
    return failure;
}

int uprobes__place(struct uprobes *uprobes, const struct target_view *target, bool everywhere, struct error *error)
{
    int failure = 0;
    array__each (uprobe, &uprobes->wanted) {
        int result = place(uprobes, uprobe, target, everywhere ? -1 : target->pid, error);
        failure = result ? result : failure;
    }
    return failure;
}
