#include "capture/leased_uprobe.h"

#include <bpf/libbpf.h>
#include <fcntl.h>
#include <signal.h>

#include "base/file.h"
#include "base/mem.h"
#include "symbols/probe_point.h"

struct leased_uprobe {
    int fd;
    struct bpf_link *link;
};

static int take_lease(int fd, const struct uprobe_request *request, struct error *error)
{
    // The kernel signals the lease's holder when a writer arrives. The default, SIGIO, would kill weft, while SIGURG is
    // ignored.
    if (fcntl(fd, F_SETSIG, SIGURG) == 0 && fcntl(fd, F_SETLEASE, F_RDLCK) == 0)
        return 0;
    if (errno == EAGAIN)
        return error__set(error, errno,
                          "%s is open for writing, or on a network file system, and a probe would corrupt a program "
                          "if it changed; close it, or run a local copy",
                          request->path);
    return error__set(error, errno, "cannot take a lease on %s, without which a probe is not safe from writers: %m; %s",
                      request->path,
                      errno == EACCES ? "run weft as its owner, or with CAP_LEASE"
                                      : "run a copy on a local file system, with fs.leases-enable=1");
}

static int attach(struct leased_uprobe *uprobe, const struct uprobe_request *request, struct error *error)
{
    uprobe->fd = file_reopen_regular(fcntl(request->file, F_DUPFD_CLOEXEC, 0));
    if (uprobe->fd < 0)
        return error__set(error, -uprobe->fd, "cannot read %s: %m; name a program or a library", request->path);
    uint64_t offset = 0;
    int err = take_lease(uprobe->fd, request, error);
    if (!err)
        err = probe_point_find(uprobe->fd, request->path, request->root, request->event->symbol, &offset, error);
    if (err)
        return err;

    LIBBPF_OPTS(bpf_uprobe_opts, options, .bpf_cookie = request->record_type);
    uprobe->link = bpf_program__attach_uprobe_opts(request->program, request->pid, file_path_of(uprobe->fd).text,
                                                   offset, &options);
    if (!uprobe->link)
        return error__set(error, errno, "cannot put a probe into %s: %m; weft needs CAP_SYS_ADMIN", request->path);
    return 0;
}

int leased_uprobe__new(const struct uprobe_request *request, struct leased_uprobe **result, struct error *error)
{
    struct leased_uprobe *uprobe = mem_new(struct leased_uprobe);
    int err = attach(uprobe, request, error);
    if (err)
        leased_uprobe__free(uprobe);
    *result = err ? NULL : uprobe;
    return err;
}

void leased_uprobe__free(struct leased_uprobe *uprobe)
{
    if (!uprobe)
        return;
    bpf_link__destroy(uprobe->link);
    // close() alone would not release the lease while a child of weft has a copy of the descriptor.
    fcntl(uprobe->fd, F_SETLEASE, F_UNLCK);
    file_close(&uprobe->fd);
    free(uprobe);
}

bool leased_uprobe__has_writer(const struct leased_uprobe *uprobe)
{
    return fcntl(uprobe->fd, F_GETLEASE) != F_RDLCK;
}
