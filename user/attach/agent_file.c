#include "attach/agent_file.h"

#include <elf.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <xxhash.h>

#include "agent/build_id.h"
#include "base/embed.h"
#include "base/file.h"
#include "base/text.h"

EMBED(agent_library, BUILD_DIR "/" AGENT_FILE_NAME);

void agent_file__build_id(uint8_t id[WIRE_BUILD_ID_BYTES])
{
    read_build_id(agent_library, id);
}

int agent_file__write(int dir, const char *name)
{
    SCOPED_FD fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    int err = file_write_all(fd, agent_library, EMBEDDED_SIZE(agent_library));
    if (!err && fchmod(fd, 0444) != 0)
        err = -errno;
    if (err)
        unlinkat(dir, name, 0);
    return err;
}

bool agent_file__arch_differs(int fd)
{
    // Both members have the same place in a 32-bit header.
    Elf64_Ehdr ours, theirs;
    memcpy(&ours, agent_library, sizeof(ours));
    return pread(fd, &theirs, sizeof(theirs), 0) == sizeof(theirs) &&
           (theirs.e_ident[EI_CLASS] != ours.e_ident[EI_CLASS] || theirs.e_machine != ours.e_machine);
}

char *agent_file__installed(void)
{
    char *program = realpath("/proc/self/exe", NULL);
    char *dir = program ? dirname(program) : NULL;
    char *path = !dir                          ? mem_string(AGENT_FILE_NAME)
                 : text_ends_with(dir, "/bin") ? mem_format("%s/lib/weft/" AGENT_FILE_NAME, dirname(dir))
                                               : mem_format("%s/" AGENT_FILE_NAME, dir);
    free(program);
    return path;
}

// Checks the copy's contents. Mapping it as executable, as the JVM will, also detects a noexec mount.
static int verify(int dir)
{
    size_t size = EMBEDDED_SIZE(agent_library);
    struct stat status;
    SCOPED_FD fd = openat(dir, AGENT_FILE_NAME, O_RDONLY | O_CLOEXEC);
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

// Makes them readable by all whatever the umask, since the command may run as another user.
static void make_dirs(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0755) == 0)
            chmod(path, 0755);
    }
}

static int publish_in(char *dir_path)
{
    make_dirs(dir_path);
    SCOPED_FD dir = open(dir_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return -errno;
    if (verify(dir) == 0)
        return 0;
    char temp[32];
    snprintf(temp, sizeof(temp), ".%d", getpid());
    unlinkat(dir, temp, 0);
    int err = agent_file__write(dir, temp);
    if (!err && renameat(dir, temp, dir, AGENT_FILE_NAME) != 0)
        err = -errno;
    return err ? err : verify(dir);
}

int agent_file__publish(char **path, struct error *error)
{
    const char *cache = geteuid() == 0 ? "/var/cache" : getenv("XDG_CACHE_HOME"), *below = "";
    if (!cache || cache[0] != '/') {
        cache = getenv("HOME");
        below = "/.cache";
    }
    if (!cache || cache[0] != '/')
        return error__set(error, ENOENT, "there is no cache directory for the agent, since HOME is not set");

    char *dir =
        mem_format("%s%s/weft/agent-%016lx/", cache, below, XXH3_64bits(agent_library, EMBEDDED_SIZE(agent_library)));
    int err = strpbrk(dir, "=\"") ? -EINVAL : publish_in(dir); // -agentpath cannot spell those
    if (err)
        err = error__set(error, -err, "cannot keep the agent in %s: %m", dir);
    else
        *path = mem_format("%s" AGENT_FILE_NAME, dir);
    free(dir);
    return err;
}
