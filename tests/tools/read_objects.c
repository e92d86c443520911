// read_objects PID SECONDS: reads the threads and some statics of a JVM over and over, through hotspot/java_heap.h.
// Prints each different line that a successful transaction gave, and then how many succeeded and how many did not.
#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#include "base/clock.h"
#include "host/target.h"
#include "hotspot/identify.h"
#include "hotspot/thread_list.h"

static void read_threads(struct java_heap *heap, struct buffer *lines)
{
    thread_addresses addresses = { 0 };
    thread_list__addresses(heap, &addresses);
    array__each (address, &addresses) {
        struct listed_thread thread;
        char name[256], text[256];
        if (!thread_list__at(heap, *address, &thread))
            continue;
        uint64_t blocker = java_heap__reference(heap, thread.object, "parkBlocker");
        const struct java_class *class = java_heap__class_of(heap, blocker);
        if (!java_heap__is_instance(heap, blocker, "Objects$Parcel"))
            continue;
        uint64_t words = java_heap__reference(heap, blocker, "words");
        java_heap__string(heap, java_heap__reference(heap, thread.object, "name"), name, sizeof(name));
        java_heap__string(heap, java_heap__element(heap, words, 2), text, sizeof(text));
        buffer__printf(lines, "thread %" PRIu64 " %u %s: %s %" PRId64 " %" PRId64 " %u %s %" PRId64 "\n",
                       thread.java_id, thread.inner_tid, name, class->name, java_heap__number(heap, blocker, "small"),
                       java_heap__number(heap, blocker, "large"), java_heap__length(heap, words), text,
                       java_heap__static_number(heap, class, "shared"));
    }
    array__free(&addresses);
}

static void read_statics(struct java_heap *heap, struct buffer *lines)
{
    const struct java_class *integers = java_heap__boot_class(heap, "java/lang/Integer$IntegerCache");
    uint64_t boxed = java_heap__element(heap, java_heap__static_reference(heap, integers, "cache"), 200);
    buffer__printf(lines, "Integer.valueOf(72) is %" PRId64 "\n", java_heap__number(heap, boxed, "value"));
}

int main(int argc, char **argv)
{
    struct target *target = argc == 3 ? target__open((pid_t)strtol(argv[1], NULL, 10), mapped_files__new()) : NULL;
    if (!target)
        return 2;
    const struct target_view *view = target__view(target);
    struct workers *loaders = workers__new("loader", 1, 1, -1);
    struct library_cache *libraries = library_cache__new(dictionary__new(0), loaders);
    struct remote_mem *remote = remote_mem__new();
    struct vmstructs structs = { 0 };
    struct vm_offsets offsets;
    struct jvm_diagnosis jvm;
    do {
        workers__drain(loaders);
        remote_mem__begin(remote, &view->memory);
        jvm_identify(libraries, view, remote, &structs, &offsets, &jvm);
    } while (jvm.state == JVM_LOADING);

    struct heap_layout layout;
    struct error error;
    if (heap_layout__read(&layout, &structs, jvm.release, remote, &error) < 0) {
        log_error("%s", error.text);
        return 1;
    }
    struct java_heap *heap = java_heap__new(&layout, &view->memory, remote);
    struct map printed = { 0 };
    struct buffer lines = { 0 };
    unsigned counts[2] = { 0 };
    for (uint64_t end_ns = clock_now_ns() + (uint64_t)(strtod(argv[2], NULL) * SECOND); clock_now_ns() < end_ns;) {
        lines.size = 0;
        java_heap__begin(heap);
        read_threads(heap, &lines);
        read_statics(heap, &lines);
        bool is_sure = java_heap__end(heap);
        counts[is_sure]++;
        for (char *rest = buffer__text(&lines), *line; is_sure && *(line = strsep(&rest, "\n"));) {
            uint64_t key = XXH3_64bits(line, strlen(line));
            if (!map__number(&printed, key))
                puts(line);
            map__put_number(&printed, key, 1);
        }
        nanosleep(&(struct timespec){ .tv_nsec = 200 * MICROSECOND }, NULL);
    }
    printf("%u sure, %u doubted\n", counts[1], counts[0]);
    return 0;
}
