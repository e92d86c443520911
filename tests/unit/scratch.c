#include "scratch.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "unit.h"

static char dir[32];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

__attribute__((destructor)) static void remove_dir(void)
{
    if (dir[0])
        nftw(dir, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_new(void)
{
    remove_dir();
    assert_non_null(mkdtemp(strcpy(dir, "/tmp/weft-unit-XXXXXX")));
    return dir;
}

const char *scratch_path(const char *format, ...)
{
    static char path[PATH_MAX];
    int start = snprintf(path, sizeof(path), "%s/", dir);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + start, sizeof(path) - start, format, arguments);
    va_end(arguments);
    for (char *slash = path + start; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    return path;
}

void scratch_write(const char *name, const char *contents)
{
    FILE *file = fopen(scratch_path("%s", name), "w");
    if (!file || fputs(contents, file) < 0 || fclose(file) != 0)
        abort();
}
