#include "report_kit.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#include "base/file.h"
#include "report/render.h"
#include "scratch.h"
#include "unit.h"

struct recording recording__new(void)
{
    struct recording recording = { .dict = dictionary__new(0), .writer = jfr_writer__new(RECORDING_START, 0) };
    recording.process = recording__process(&recording, 100, NULL);
    static const char *const intervals[] = { SETTING_CPU_INTERVAL, SETTING_WALL_INTERVAL };
    for (size_t i = 0; i < COUNT_OF(intervals); i++)
        jfr_writer__event(recording.writer,
                          &(struct event){ .kind = EVENT_SETTING,
                                           .time_ns = RECORDING_START,
                                           .name = dictionary__text(recording.dict, intervals[i]),
                                           .setting.value = dictionary__text(recording.dict, "10000000") });
    return recording;
}

const struct process *recording__process(struct recording *recording, uint32_t pid, const char *pod)
{
    struct process_info info = { .pid = pid,
                                 .start_ns = RECORDING_START,
                                 .name = dictionary__text(recording->dict, "Main"),
                                 .pod = dictionary__text(recording->dict, pod),
                                 .pod_namespace = dictionary__text(recording->dict, pod ? "prod" : NULL) };
    return dictionary__process(recording->dict, &info);
}

const struct thread *recording__thread(struct recording *recording, uint32_t tid, const char *name)
{
    struct thread_info info = { recording->process, tid, .os_name = dictionary__text(recording->dict, name) };
    return dictionary__thread(recording->dict, &info);
}

static const struct stack *parse_stack(struct dictionary *dict, const char *text)
{
    const struct frame *frames[16];
    size_t first = COUNT_OF(frames);
    char *copy = mem_string(text);
    for (char *rest = copy, *name; first && (name = strsep(&rest, ";"));) {
        const struct type *type = dictionary__type(dict, dictionary__text(dict, strsep(&name, ".")), TYPE_APPLICATION);
        const struct method *method =
            dictionary__method(dict, type, dictionary__text(dict, name), dictionary__text(dict, "()V"));
        frames[--first] = dictionary__frame(dict, method, FRAME_COMPILED, 0, 0);
    }
    free(copy);
    return dictionary__stack(dict, frames + first, COUNT_OF(frames) - first);
}

struct event recording__event(struct recording *recording, enum event_kind kind, uint64_t time_ns, const char *frames)
{
    struct dictionary *dict = recording->dict;
    const struct type *item = dictionary__type(dict, dictionary__text(dict, "a/Item"), TYPE_APPLICATION);
    return (struct event){ .kind = kind,
                           .time_ns = RECORDING_START + time_ns,
                           .process = recording->process,
                           .thread = recording__thread(recording, 101, "main"),
                           .stack = frames ? parse_stack(dict, frames) : NULL,
                           .type = event_kind_has(kind, KIND_HAS_CLASS) ? item : NULL,
                           .count = 1 };
}

void recording__save(struct recording *recording, const char *name)
{
    struct jfr_flush *flush = jfr_writer__flush(recording->writer, RECORDING_START + 100 * SECOND, JFR_END_RECORDING);
    SCOPED_FD fd = open(scratch_path("%s", name), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    assert_int_equal(file_write_all(fd, flush->bytes.bytes, flush->bytes.size), 0);
    jfr_flush__free(flush);
    jfr_writer__free(recording->writer);
    dictionary__free(recording->dict);
}

const char *report_of(struct report_options options, const char *name, const char *after)
{
    static char text[256 * KIB];
    char *inputs[] = { mem_string(scratch_path("%s", name)), mem_string(scratch_path("%s", after ? after : "")) };
    options.compare = after;
    struct error error;
    if (report_run(&options, inputs, after ? 2 : 1, scratch_path("report"), &error) < 0) {
        snprintf(text, sizeof(text), "error: %s", error.text);
    } else {
        gzFile file = gzopen(scratch_path("report"), "r");
        int size = gzread(file, text, sizeof(text) - 1);
        gzclose(file);
        assert_in_range(size, 0, sizeof(text) - 2);
        for (char *nul = text; (nul = memchr(nul, '\0', text + size - nul));)
            *nul = ' ';
        text[size] = '\0';
    }
    filter__free(&options.filter);
    free(inputs[0]);
    free(inputs[1]);
    return text;
}

void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in:\n%.3000s", part, text);
}
