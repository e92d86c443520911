// bin/weft of the tarball. It is static, and starts the real program through the loader and the libraries in
// ../lib/weft, so the host needs no C library. It does not set LD_LIBRARY_PATH, because a recorded command
// would inherit that.
#include <err.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *path_of(const char *top, const char *name)
{
    char *path;
    if (asprintf(&path, "%s/lib/weft/%s", top, name) < 0)
        errx(EXIT_FAILURE, "out of memory");
    return path;
}

int main(int argc, char **argv)
{
    static char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        err(EXIT_FAILURE, "cannot find its own directory; mount /proc");
    const char *top = dirname(dirname(self));

    // A process is named after the file that it runs, so the loader has a link called weft.
    char *head[] = { path_of(top, "weft"),    "--library-path", path_of(top, ""), "--argv0", argv[0],
                     path_of(top, "weft.bin") };
    size_t head_count = sizeof(head) / sizeof(head[0]);
    char **arguments = argc > 0 ? calloc(head_count + argc, sizeof(*arguments)) : NULL;
    if (!arguments)
        errx(EXIT_FAILURE, "out of memory");
    memcpy(arguments, head, sizeof(head));
    memcpy(arguments + head_count, argv + 1, argc * sizeof(*argv));
    execv(arguments[0], arguments);
    err(EXIT_FAILURE,
        "bin/weft needs the tarball's lib beside its own directory, so link to it instead of copying it: %s",
        arguments[0]);
}
