#include "host/cgroup.h"

#include <fcntl.h>
#include <glob.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define MAX_DEPTH 16

struct cgroup_mount {
    char *options; // v1's mount options, which name the controllers; NULL for v2
    char *root;    // the cgroup that is mounted, without a slash at the end
    char *point;
    char *origin; // the full path of the root of weft's cgroup namespace, if this mount shows its ancestors
};

struct cgroup_mounts {
    ARRAY(struct cgroup_mount) all;
};

bool membership__next(char **text, struct membership *membership)
{
    for (char *line; (line = strsep(text, "\n"));) {
        strsep(&line, ":");
        membership->controllers = strsep(&line, ":");
        membership->path = line;
        if (line && line[0] == '/')
            return true;
    }
    return false;
}

static bool list_has(const char *list, const char *word, size_t length)
{
    for (const char *at = list;; at++) {
        const char *end = strchrnul(at, ',');
        if ((size_t)(end - at) == length && memcmp(at, word, length) == 0)
            return true;
        if (!*(at = end))
            return false;
    }
}

static bool is_mount_of(const struct cgroup_mount *mount, const struct membership *membership)
{
    const char *controllers = membership->controllers;
    if (!mount->options)
        return !controllers[0];
    return controllers[0] && list_has(mount->options, controllers, strcspn(controllers, ","));
}

// Skips each leading /.. and returns how many there were.
static size_t skip_ascent(const char **path)
{
    size_t steps = 0;
    for (; text_starts_with(*path, "/..") && ((*path)[3] == '/' || !(*path)[3]); *path += 3)
        steps++;
    return steps;
}

static bool lists_this_process(const char *procs_path)
{
    struct buffer procs = { 0 };
    char line[16];
    snprintf(line, sizeof(line), "\n%d\n", getpid());
    buffer__append(&procs, "\n", 1);
    bool found = file_read_at(AT_FDCWD, procs_path, 4 * MIB, &procs) == 0 && strstr(buffer__text(&procs), line);
    buffer__free(&procs);
    return found;
}

// mountinfo tells only how many levels the mount's root is above the root of weft's namespace. The path between the two
// is found by searching that depth for the cgroup that contains weft.
static char *find_origin(const struct cgroup_mount *mount, size_t depth, const char *own_path)
{
    const char *below = strcmp(own_path, "/") == 0 ? "" : own_path;
    struct buffer pattern = { 0 };
    buffer__printf(&pattern, "%s", mount->point);
    for (size_t i = 0; i < depth; i++)
        buffer__printf(&pattern, "/*");

    char *origin = NULL;
    glob_t dirs = { 0 };
    glob(buffer__text(&pattern), GLOB_ONLYDIR | GLOB_NOSORT, NULL, &dirs);
    for (size_t i = 0; i < dirs.gl_pathc && !origin; i++) {
        char *procs = mem_format("%s%s/cgroup.procs", dirs.gl_pathv[i], below);
        if (lists_this_process(procs))
            origin = mem_string(dirs.gl_pathv[i] + strlen(mount->point));
        free(procs);
    }
    globfree(&dirs);
    buffer__free(&pattern);
    return origin;
}

static void resolve_namespace_root(struct cgroup_mount *mount, const char *own_cgroups)
{
    const char *rest = mount->root;
    size_t depth = skip_ascent(&rest);
    if (depth == 0 || depth > MAX_DEPTH || rest[0])
        return;

    char *text = mem_string(own_cgroups), *unread = text;
    for (struct membership own; !mount->origin && membership__next(&unread, &own);) {
        if (is_mount_of(mount, &own))
            mount->origin = find_origin(mount, depth, own.path);
    }
    if (mount->origin)
        mount->root[0] = '\0';
    free(text);
}

// mountinfo escapes blanks and backslashes in octal, as in \040.
static char *unescaped(const char *field)
{
    char *text = mem_string(field), *out = text;
    for (const char *at = field; *at; at++) {
        if (at[0] == '\\' && strspn(at + 1, "01234567") >= 3) {
            *out++ = (char)((at[1] - '0') << 6 | (at[2] - '0') << 3 | (at[3] - '0'));
            at += 3;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
    return text;
}

// Parses a line such as "36 27 0:32 ROOT POINT rw,relatime shared:1 - TYPE SOURCE OPTIONS".
static bool parse_mount(char *line, struct cgroup_mount *mount)
{
    char *tail = strstr(line, " - ");
    if (!tail)
        return false;
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    for (int i = 0; i < 3; i++)
        strsep(&line, " ");
    const char *root = strsep(&line, " "), *point = strsep(&line, " ");
    bool v1 = strcmp(type, "cgroup") == 0;
    if (!tail || !point || !(v1 || strcmp(type, "cgroup2") == 0))
        return false;
    *mount = (struct cgroup_mount){
        .options = v1 ? mem_string(tail) : NULL,
        .root = unescaped(strcmp(root, "/") == 0 ? "" : root),
        .point = unescaped(point),
    };
    return true;
}

struct cgroup_mounts *cgroup_mounts__new(const char *mountinfo, const char *own_cgroups)
{
    struct cgroup_mounts *mounts = mem_new(struct cgroup_mounts);
    char *text = mem_string(mountinfo), *unread = text;
    for (char *line; (line = strsep(&unread, "\n"));) {
        struct cgroup_mount mount;
        if (!parse_mount(line, &mount))
            continue;
        resolve_namespace_root(&mount, own_cgroups);
        array__push(&mounts->all, mount);
    }
    free(text);
    return mounts;
}

void cgroup_mounts__free(struct cgroup_mounts *mounts)
{
    if (!mounts)
        return;
    array__each (mount, &mounts->all) {
        free(mount->options);
        free(mount->root);
        free(mount->point);
        free(mount->origin);
    }
    array__free(&mounts->all);
    free(mounts);
}

static struct cgroup_mounts *own_mounts;

static void read_own_mounts(void)
{
    struct buffer mountinfo = { 0 }, cgroups = { 0 };
    file_read_at(AT_FDCWD, "/proc/self/mountinfo", 64 * MIB, &mountinfo);
    file_read_at(AT_FDCWD, "/proc/self/cgroup", MIB, &cgroups);
    own_mounts = cgroup_mounts__new(buffer__text(&mountinfo), buffer__text(&cgroups));
    buffer__free(&mountinfo);
    buffer__free(&cgroups);
}

const struct cgroup_mounts *cgroup_mounts__own(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_own_mounts);
    return own_mounts;
}

const char *cgroup_mounts__point(const struct cgroup_mounts *mounts, size_t index)
{
    return index < mounts->all.count ? mounts->all.items[index].point : NULL;
}

static const char *path_in(const struct cgroup_mount *mount, const char *path, char out[PATH_MAX])
{
    if (!mount->origin)
        return path;
    const char *end = strchr(mount->origin, '\0');
    for (size_t steps = skip_ascent(&path); steps > 0 && end > mount->origin; steps--)
        end = memrchr(mount->origin, '/', end - mount->origin);
    snprintf(out, PATH_MAX, "%.*s%s", (int)(end - mount->origin), mount->origin, strcmp(path, "/") == 0 ? "" : path);
    return out;
}

const char *cgroup_mounts__full_path(const struct cgroup_mounts *mounts, const struct membership *membership,
                                     char out[PATH_MAX])
{
    for (size_t i = 0; i < mounts->all.count; i++) {
        const struct cgroup_mount *mount = &mounts->all.items[i];
        if (mount->origin && is_mount_of(mount, membership))
            return path_in(mount, membership->path, out);
    }
    return membership->path;
}

bool cgroup_mounts__dir(const struct cgroup_mounts *mounts, const struct membership *membership, char out[PATH_MAX])
{
    const struct cgroup_mount *widest = NULL;
    for (size_t i = 0; i < mounts->all.count; i++) {
        const struct cgroup_mount *mount = &mounts->all.items[i];
        if (!is_mount_of(mount, membership) || (widest && (widest->origin || !mount->origin)))
            continue;
        char full[PATH_MAX];
        const char *rest = path_in(mount, membership->path, full);
        if (!text_starts_with(rest, mount->root))
            continue;
        rest += strlen(mount->root);
        if ((rest[0] && rest[0] != '/') || skip_ascent(&rest) > 0)
            continue;
        if (snprintf(out, PATH_MAX, "%s%s", mount->point, strcmp(rest, "/") == 0 ? "" : rest) < PATH_MAX)
            widest = mount;
    }
    return widest != NULL;
}

// Limits seldom change, and finding the lowest takes a read for each ancestor.
#define READS_PER_LIMIT_SEARCH 30
// v1 writes "no limit" as the highest multiple of the page size.
#define NO_LIMIT (1ULL << 62)

struct cgroup_memory {
    char *dir;
    size_t limiting_length; // the length of the prefix of `dir` that names the cgroup with the lowest limit
    const char *used_file, *limit_file;
    unsigned reads;
};

// Returns false if there is no such file. "max" reads as 0.
static bool read_number(const char *dir, size_t length, const char *name, uint64_t *number)
{
    char path[PATH_MAX + 32], text[32] = { 0 };
    snprintf(path, sizeof(path), "%.*s/%s", (int)length, dir, name);
    SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC);
    bool found = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;
    *number = strtoull(text, NULL, 10);
    if (*number >= NO_LIMIT)
        *number = 0;
    return found;
}

// Finds the cgroup with the lowest limit, from `dir` upwards. On v2 a cgroup has memory files only if its parent
// enables the controller, so the lowest levels may have none.
static bool find_lowest_limit(struct cgroup_memory *memory)
{
    uint64_t lowest = 0, limit;
    memory->limiting_length = 0;
    const char *end = strchr(memory->dir, '\0');
    for (int level = 0; end && level < MAX_DEPTH; level++) {
        size_t length = end - memory->dir;
        bool found = read_number(memory->dir, length, memory->limit_file, &limit);
        if (!found && memory->limiting_length)
            break;
        if (found && (!memory->limiting_length || (limit && (!lowest || limit < lowest)))) {
            memory->limiting_length = length;
            lowest = limit;
        }
        end = memrchr(memory->dir, '/', length);
    }
    return memory->limiting_length > 0;
}

struct cgroup_memory *cgroup_memory__find(const struct cgroup_mounts *mounts, char *cgroups)
{
    struct membership chosen = { 0 };
    for (struct membership line; membership__next(&cgroups, &line);) {
        if (list_has(line.controllers, "memory", strlen("memory")) || (!line.controllers[0] && !chosen.path))
            chosen = line;
    }
    char dir[PATH_MAX];
    if (!chosen.path || !cgroup_mounts__dir(mounts, &chosen, dir))
        return NULL;

    struct cgroup_memory *memory = mem_new(struct cgroup_memory);
    memory->dir = mem_string(dir);
    memory->used_file = chosen.controllers[0] ? "memory.usage_in_bytes" : "memory.current";
    memory->limit_file = chosen.controllers[0] ? "memory.limit_in_bytes" : "memory.max";
    if (find_lowest_limit(memory))
        return memory;
    cgroup_memory__free(memory);
    return NULL;
}

struct cgroup_memory *cgroup_memory__open(int process)
{
    struct buffer cgroups = { 0 };
    file_read_at(process, "cgroup", MIB, &cgroups);
    struct cgroup_memory *memory = cgroup_memory__find(cgroup_mounts__own(), buffer__text(&cgroups));
    buffer__free(&cgroups);
    return memory;
}

void cgroup_memory__free(struct cgroup_memory *memory)
{
    if (memory)
        free(memory->dir);
    free(memory);
}

void cgroup_memory__read(struct cgroup_memory *memory, uint64_t *used, uint64_t *limit)
{
    *used = *limit = 0;
    if (!memory)
        return;
    if (++memory->reads % READS_PER_LIMIT_SEARCH == 0)
        find_lowest_limit(memory);
    if (memory->limiting_length) {
        read_number(memory->dir, memory->limiting_length, memory->used_file, used);
        read_number(memory->dir, memory->limiting_length, memory->limit_file, limit);
    }
}

bool cgroup_memory__contains(const struct cgroup_memory *memory, const struct cgroup_memory *other)
{
    if (!memory || !other || strncmp(memory->dir, other->dir, memory->limiting_length) != 0)
        return false;
    char next = other->dir[memory->limiting_length];
    return next == '/' || next == '\0';
}

uint64_t cgroup_memory__pinned(const struct cgroup_memory *memory)
{
    static const char *const v1_keys[] = { "\ntotal_rss ", "\ntotal_shmem ", NULL };
    static const char *const v2_keys[] = { "\nanon ", "\nshmem ", "\nkernel_stack ", "\npagetables ", "\nsock ", NULL };
    if (!memory)
        return 0;
    const char *const *keys = strcmp(memory->limit_file, "memory.max") == 0 ? v2_keys : v1_keys;
    char *path = mem_format("%.*s/memory.stat", (int)memory->limiting_length, memory->dir);
    struct buffer stat = { 0 };
    buffer__append(&stat, "\n", 1);
    file_read_at(AT_FDCWD, path, MIB, &stat);
    uint64_t total = 0;
    for (size_t i = 0; keys[i]; i++) {
        const char *line = strstr(buffer__text(&stat), keys[i]);
        total += line ? strtoull(line + strlen(keys[i]), NULL, 10) : 0;
    }
    buffer__free(&stat);
    free(path);
    return total;
}
