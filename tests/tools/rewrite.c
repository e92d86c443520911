// Writes the CPU samples of any tool's recording as weft would have, flushed every second: rewrite <IN.jfr >OUT.jfr
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "jfr/reader.h"
#include "jfr/writer.h"

struct rewriting {
    struct jfr_writer *writer;
    struct buffer chunk;
    int64_t epoch_offset_ns;
    uint64_t flush_due_ns;
};

static void write_flush(struct rewriting *rewriting, uint64_t time_ns, enum jfr_flush_kind how)
{
    struct jfr_flush *flush = jfr_writer__flush(rewriting->writer, time_ns, how);
    buffer__append(&rewriting->chunk, flush->bytes.bytes, flush->bytes.size);
    for (size_t i = 0; i < JFR_HEADER_SIZE; i++)
        rewriting->chunk.bytes[i] = flush->header[i];
    jfr_flush__free(flush);
    rewriting->flush_due_ns = time_ns + SECOND;
}

static void take(void *context, const struct event *event)
{
    struct rewriting *rewriting = context;
    struct event sample = *event;
    sample.time_ns -= rewriting->epoch_offset_ns;
    if (sample.time_ns > rewriting->flush_due_ns)
        write_flush(rewriting, sample.time_ns, JFR_FLUSH);
    if (sample.kind == EVENT_CPU)
        jfr_writer__event(rewriting->writer, &sample);
}

int main(void)
{
    struct error error = { "there is no chunk" };
    struct jfr_reader *reader;
    struct jfr_chunk chunk;
    struct rewriting rewriting = { .epoch_offset_ns = clock_epoch_offset_ns() };
    bool read = jfr_reader__open(STDIN_FILENO, "standard input", dictionary__new(0), &reader, &error) == 0 &&
                jfr_reader__next(reader, &chunk, &error) > 0;
    if (read) {
        rewriting.writer = jfr_writer__new(chunk.start_ns - rewriting.epoch_offset_ns, rewriting.epoch_offset_ns);
        jfr_writer__shift_ticks(rewriting.writer, rewriting.epoch_offset_ns);
        do
            read = jfr_reader__events(reader, (struct event_sink){ take, &rewriting }, &error) >= 0;
        while (read && jfr_reader__next(reader, &chunk, &error) > 0);
    }
    if (!read) {
        fprintf(stderr, "rewrite: %s\n", error.text);
        return 1;
    }
    write_flush(&rewriting, chunk.end_ns - rewriting.epoch_offset_ns, JFR_END_RECORDING);
    return fwrite(rewriting.chunk.bytes, 1, rewriting.chunk.size, stdout) != rewriting.chunk.size;
}
