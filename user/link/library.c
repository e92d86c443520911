#include "link/library.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "base/embed.h"
#include "base/file.h"
#include "base/text.h"

EMBED(agent_library, BUILD_DIR "/" LIBRARY_FILE_NAME);

int library__write(int folder, const char *name)
{
    SCOPED_FD fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int failure = file_write_all(fd, agent_library, EMBEDDED_SIZE(agent_library));
    if (!failure && fchmod(fd, 0444) != 0)
        failure = -errno;
    if (failure)
        unlinkat(folder, name, 0);
    return failure;
}

bool library__is_foreign_to(int fd)
{
    // Both members have the same place in a 32-bit header.
    Elf64_Ehdr ours, theirs;
    memcpy(&ours, agent_library, sizeof(ours));
    return pread(fd, &theirs, sizeof(theirs), 0) == sizeof(theirs) &&
           (theirs.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] || theirs.e_machine != ours.e_machine);
}

char *library__installed(void)
{
    char *program = realpath("/proc/self/exe", NULL);
    char *folder = program ? dirname(program) : NULL;
    char *path = !folder                          ? mem_string(LIBRARY_FILE_NAME)
                 : text_ends_with(folder, "/bin") ? mem_format("%s/lib/weft/" LIBRARY_FILE_NAME, dirname(folder))
                                                  : mem_format("%s/" LIBRARY_FILE_NAME, folder);
    free(program);
    return path;
}

// Mapping it as the JVM will shows a noexec mount too.
static int verify(int folder)
{
    size_t size = EMBEDDED_SIZE(agent_library);
    struct stat status;
    SCOPED_FD fd = openat(folder, LIBRARY_FILE_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        return -errno;
    if ((size_t)status.st_size != size)
        return -EIO;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (mapped == MAP_FAILED)
        return -errno;
    bool same = memcmp(mapped, agent_library, size) == 0;
    munmap(mapped, size);
    return same ? 0 : -EIO;
}

// Whatever the umask, for the command may run as another user.
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0755) == 0)
            chmod(path, 0755);
    }
}

static int publish_in(char *folder_path)
{
    make_folders(folder_path);
    SCOPED_FD folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return -errno;
    if (verify(folder) == 0)
        return 0;
    char draft[32];
    snprintf(draft, sizeof(draft), ".%d", getpid());
    unlinkat(folder, draft, 0);
    int failure = library__write(folder, draft);
    if (!failure && renameat(folder, draft, folder, LIBRARY_FILE_NAME) != 0)
        failure = -errno;
    return failure ? failure : verify(folder);
}

int library__publish(char **path, struct error *error)
{
    const char *cache = geteuid() == 0 ? "/var/cache" : getenv("XDG_CACHE_HOME"), *below = "";
    if (!cache || cache[0] != '/') {
        cache = getenv("HOME");
        below = "/.cache";
    }
    if (!cache || cache[0] != '/')
        return error__set(error, ENOENT, "there is no cache folder for the agent, since HOME is not set");

    char *folder =
        mem_format("%s%s/weft/agent-%016lx/", cache, below, XXH3_64bits(agent_library, EMBEDDED_SIZE(agent_library)));
    int failure = strpbrk(folder, "=\"") ? -EINVAL : publish_in(folder); // -agentpath cannot spell those
    if (failure)
        failure = error__set(error, -failure, "cannot keep the agent in %s: %m", folder);
    else
        *path = mem_format("%s" LIBRARY_FILE_NAME, folder);
    free(folder);
    return failure;
}
