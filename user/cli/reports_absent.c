// Stands in until user/report/ can render.
#include "report/render.h"

__attribute__((weak)) bool report_is_format(const char *path)
{
    (void)path;
    return false;
}

__attribute__((weak)) int report_check_output(const char *path, struct error *error)
{
    return error__set(error, ENOTSUP, "%s: reports are not built yet", path);
}

__attribute__((weak)) int report_render(int jfr_fd, const char *path, struct error *error)
{
    (void)jfr_fd;
    return report_check_output(path, error);
}
