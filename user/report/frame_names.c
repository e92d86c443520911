#include "report/frame_names.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "model/process_name.h"
#include "report/signatures.h"

enum frame_category frame_category(const struct frame *frame)
{
    if (frame__is_java(frame))
        return frame->kind == FRAME_INTERPRETED ? CATEGORY_INTERPRETED
               : frame->kind == FRAME_INLINED   ? CATEGORY_INLINED
               : frame->kind == FRAME_C1        ? CATEGORY_C1
                                                : CATEGORY_COMPILED;
    if (frame->kind == FRAME_KERNEL)
        return CATEGORY_KERNEL;
    if (frame__is_in(frame, LIBRARY_JVM))
        return CATEGORY_JVM;
    if (frame__is_in(frame, LIBRARY_DETAIL))
        return CATEGORY_DETAIL;
    if (frame__is_in(frame, LIBRARY_PROCESS) || frame__is_in(frame, LIBRARY_THREAD))
        return CATEGORY_OWNER;
    return frame__is_marker(frame) ? CATEGORY_MARKER : CATEGORY_NATIVE;
}

// The length of the part of a class name, starting at `at`, that was generated for this run; 0 if there is none. Such
// parts are the rest of `A$$Lambda$14/0x7f00` after `Lambda`, the address of a hidden class, and the number of a proxy.
static size_t generated_length(const char *name, size_t at)
{
    static const char *const stems[] = { "$$Lambda",  "$Proxy",   "MethodAccessor", "ConstructorAccessor",
                                         "jdk/proxy", "jdk.proxy" };
    const char *rest = name + at;
    if (rest[0] && strchr("/.+", rest[0]) && text_starts_with(rest + 1, "0x"))
        return 3 + strspn(rest + 3, "0123456789abcdef");
    if (rest[0] && strchr("/.", rest[0]) && isdigit((unsigned char)rest[1])) // no name in Java starts with a digit
        return 1 + strspn(rest + 1, "0123456789");
    if (at >= 7 && strncmp(rest - 7, "CGLIB$$", 7) == 0)
        return strspn(rest, "0123456789abcdef");
    for (size_t i = 0; i < COUNT_OF(stems); i++) {
        size_t length = strlen(stems[i]), sign = rest[0] == '$';
        if (at >= length && strncmp(rest - length, stems[i], length) == 0 && isdigit((unsigned char)rest[sign]))
            return sign + strspn(rest + sign, "0123456789");
    }
    return 0;
}

static void append_stable_class(struct buffer *out, const char *name)
{
    for (size_t at = 0; name[at];) {
        size_t skipped = generated_length(name, at);
        if (!skipped)
            buffer__append(out, name + at, 1);
        at += skipped ? skipped : 1;
    }
}

void append_class_without_address(struct buffer *out, const char *name)
{
    if (strstr(name, "$$Lambda") || strstr(name, "0x"))
        append_stable_class(out, name);
    else
        buffer__append(out, name, strlen(name));
}

// For recordings without build ids: File.createTempFile puts a random long into the name of an unpacked library.
static void append_stable_library(struct buffer *out, const char *name, const char *suffix)
{
    enum { RANDOM_DIGITS = 9 };
    while (name < suffix) {
        size_t digits = strspn(name, "0123456789"), length = digits ? digits : 1;
        buffer__append(out, name, digits < RANDOM_DIGITS ? length : 0);
        name += length;
    }
    buffer__append(out, suffix, strlen(suffix));
}

// "[worker] (4122)", or async-profiler's "[worker tid=4122]".
static void append_stable_thread(struct buffer *out, const char *name)
{
    const char *id = strrchr(name, ' ');
    buffer__printf(out, "%.*s%s", (int)(id ? (size_t)(id - name) : strlen(name)), name,
                   id && text_starts_with(id, " tid=") ? "]" : "");
}

static void append_name(struct buffer *out, const struct frame *frame, const struct frame_names *naming)
{
    bool stable = naming->stable;
    const struct symbol *type = frame->method->type->name, *name = frame->method->name;
    if (frame__is_java(frame)) {
        if (stable)
            append_stable_class(out, type->text);
        else if (naming->no_addresses)
            append_class_without_address(out, type->text);
        else
            buffer__append(out, type->text, type->length);
        buffer__printf(out, "%s%s", type->length ? "." : "", name->text);
    } else if (stable && frame_category(frame) == CATEGORY_DETAIL) {
        append_stable_class(out, name->text);
    } else if (stable && frame__is_in(frame, LIBRARY_PROCESS)) {
        process_name__stable(out, name->text);
    } else if (stable && frame__is_in(frame, LIBRARY_THREAD)) {
        append_stable_thread(out, name->text);
    } else if (stable && strstr(name->text, ".so")) {
        append_stable_library(out, name->text, strstr(name->text, ".so"));
    } else {
        buffer__append(out, name->text, name->length);
    }
}

const struct symbol *frame_names__make(struct frame_names *naming, const struct frame *frame)
{
    struct buffer name = { 0 };
    append_name(&name, frame, naming);
    if (!name.size)
        buffer__printf(&name, "[unknown]");
    if (naming->signatures && frame__is_java(frame))
        append_parameters(&name, frame->method->descriptor->text);
    if (naming->lines && frame->line)
        buffer__printf(&name, ":%u", frame->line);
    if (naming->annotate && (frame__is_java(frame) || frame->kind == FRAME_KERNEL))
        buffer__printf(&name, "_[%c]", frame->kind == FRAME_KERNEL ? 'k' : frame->kind == FRAME_INLINED ? 'i' : 'j');

    while (naming->by_id.count <= frame->entry.id)
        array__push(&naming->by_id, NULL);
    naming->by_id.items[frame->entry.id] = dictionary__symbol(naming->dict, (const char *)name.bytes, name.size);
    buffer__free(&name);
    return naming->by_id.items[frame->entry.id];
}

void frame_names__free(struct frame_names *naming)
{
    array__free(&naming->by_id);
}

const struct symbol *type_name(struct dictionary *dict, const struct type *type)
{
    static const char *const primitives[] = { "Zboolean", "Bbyte", "Cchar",  "Sshort",
                                              "Iint",     "Jlong", "Ffloat", "Ddouble" };
    const char *name = type ? type->name->text : "[unknown]";
    size_t dimensions = type ? strspn(name, "[") : 0;
    name += dimensions;
    for (size_t i = 0; dimensions && i < COUNT_OF(primitives); i++) {
        if (name[0] == primitives[i][0] && !name[1])
            name = primitives[i] + 1;
    }
    name += dimensions && name[0] == 'L';

    struct buffer text = { 0 };
    for (; *name && *name != ';'; name++)
        buffer__append(&text, *name == '/' && !isdigit((unsigned char)name[1]) ? "." : name, 1);
    for (; dimensions; dimensions--)
        buffer__append(&text, "[]", 2);
    const struct symbol *symbol = dictionary__text(dict, buffer__text(&text));
    buffer__free(&text);
    return symbol;
}

const char *thread_name(const struct thread *thread)
{
    const struct thread_info *info = &thread->info;
    if (info->java_name && info->java_name->length)
        return info->java_name->text;
    return info->is_virtual ? "unnamed" : info->os_name->text;
}

struct thread_number thread_number(const struct thread *thread)
{
    struct thread_number number = { "virtual" };
    if (!thread->info.is_virtual)
        snprintf(number.text, sizeof(number.text), "%u", thread->info.tid);
    return number;
}

const struct frame *thread_frame(struct dictionary *dict, const struct thread *thread)
{
    char *name = mem_format("[%s] (%s)", thread_name(thread), thread_number(thread).text);
    const struct frame *frame = dictionary__native_frame(dict, LIBRARY_THREAD, name, FRAME_NATIVE);
    free(name);
    return frame;
}

const char *state_name(enum thread_state state)
{
    static const char *const names[THREAD_STATE_COUNT] = {
        [THREAD_RUNNING] = "running",       [THREAD_SLEEPING] = "sleeping",   [THREAD_DISK_WAIT] = "disk",
        [THREAD_PREEMPTED] = "preempted",   [THREAD_THROTTLED] = "throttled", [THREAD_STOPPED] = "stopped",
        [THREAD_PARKED] = "parked",         [THREAD_SOCKET] = "socket",       [THREAD_MONITOR] = "monitor",
        [THREAD_NO_CARRIER] = "no-carrier",
    };
    return names[state];
}

const struct frame *scheduler_reason(struct dictionary *dict, const char *prefix, const struct event *wait,
                                     const char *file)
{
    const struct symbol *call = wait->wait.call;
    char *text = mem_format("[%s%s%s%s%s%s]", prefix, state_name(wait->state), call ? " in " : "",
                            call ? call->text : "", file ? " " : "", file ? file : "");
    const struct frame *frame = dictionary__native_frame(dict, LIBRARY_DETAIL, text, FRAME_NATIVE);
    free(text);
    return frame;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    while (*prefixes && !text_starts_with(text, *prefixes))
        prefixes++;
    return *prefixes;
}

bool frame_is_of_application(const struct frame *frame)
{
    static const char *const runtimes[] = {
        "java/", "javax/", "jdk/", "sun/", "com/sun/", "java.", "jdk.", "sun.", NULL
    };
    return frame__is_java(frame) && !starts_with_any(frame->method->type->name->text, runtimes);
}

// Ranks a frame by how much it says about why the thread is here, from 0 to 4.
static int relevance(const struct frame *frame)
{
    static const char *const system_libraries[] = { "libc.", "libc-", "libpthread",      "ld-",
                                                    "vdso",  "[vdso", LIBRARY_ALLOCATOR, NULL };
    const char *type = frame->method->type->name->text;
    if (frame__is_java(frame))
        return frame_is_of_application(frame) ? 4 : 3;
    enum frame_category category = frame_category(frame);
    if (category == CATEGORY_DETAIL && strcmp(frame->method->name->text, FRAME_STOPPED) == 0)
        return 4; // the line at which the thread happened to stop is innocent
    return category == CATEGORY_NATIVE || category == CATEGORY_JVM ? 2 - starts_with_any(type, system_libraries) : 0;
}

bool frame_is_of_program(const struct frame *frame)
{
    return relevance(frame) >= 2;
}

size_t stack_call_site(const struct stack *stack)
{
    size_t site = 0;
    for (int i = 0, best = 0; (size_t)i < stack->depth && best < 4; i++) {
        int score = relevance(stack->frames[i]);
        if (score > best) {
            best = score;
            site = i;
        }
    }
    return site;
}

static bool waits_for_work(const struct method *method)
{
    static const char *const places[][2] = {
        { "java/util/concurrent/ThreadPoolExecutor", "getTask" },
        { "java/util/concurrent/ForkJoinPool", "awaitWork" },
        { "java/util/concurrent/DelayScheduler", "loop" },
        { "java/util/TimerThread", "mainLoop" },
        { "java/lang/ProcessHandleImpl", "waitForProcessExit0" },
        { "java/lang/ref/Reference$ReferenceHandler", "run" },
        { "java/lang/ref/ReferenceQueue", "remove" },
        { "java/lang/ref/NativeReferenceQueue", "remove" },
        { "java/lang/VirtualThread", "takeVirtualThreadListToUnblock" },
        { "java/net/ServerSocket", "accept" },
        { "sun/nio/ch/ServerSocketChannelImpl", "accept" },
        { "sun/nio/ch/ServerSocketAdaptor", "accept" },
        { "sun/nio/ch/SelectorImpl", "lockAndDoSelect" },
        { "sun/nio/ch/Poller", "pollerLoop" },
        { "sun/nio/ch/Poller", "subPollerLoop" },
        { "org/apache/catalina/core/StandardServer", "await" },
        { "org/apache/tomcat/util/threads/ThreadPoolExecutor", "getTask" },
        { "org/eclipse/jetty/util/thread/QueuedThreadPool$Runner", "idleJobPoll" },
        { "io/netty/channel/epoll/Native", "epollWait" },
        { "io/netty/util/concurrent/SingleThreadEventExecutor", "takeTask" },
    };
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (strcmp(method->name->text, places[i][1]) == 0 && strcmp(method->type->name->text, places[i][0]) == 0)
            return true;
    }
    return false;
}

// Hadoop, XNIO and others make a blocking socket out of a selector. An event loop does not select inside a read.
static bool selects_for_one_socket(const struct stack *stack, size_t index)
{
    enum { NEAR_FRAMES = 3 };
    static const char *const calls[] = { "read", "write", "connect", "awaitReadable", "awaitWritable" };
    if (strcmp(stack->frames[index]->method->name->text, "lockAndDoSelect") != 0)
        return false;
    for (size_t seen = 0; index < stack->depth && seen < NEAR_FRAMES; index++) {
        seen += frame_is_of_application(stack->frames[index]);
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            if (strcmp(stack->frames[index]->method->name->text, calls[i]) == 0)
                return true;
        }
    }
    return false;
}

bool stack_is_idle(const struct stack *stack)
{
    bool may_be_in_java = false, in_jvm = false;
    for (size_t i = 0; i < stack->depth; i++) {
        const struct frame *frame = stack->frames[i];
        if (frame__is_java(frame) && waits_for_work(frame->method))
            return !selects_for_one_socket(stack, i);
        // A timer's task that sleeps has the timer's loop among its callers too, so the search stops at a run().
        if (frame__is_java(frame) && strcmp(frame->method->name->text, "run") == 0)
            return false;
        may_be_in_java |= frame__is_java(frame) || frame__is_marker(frame); // a marker may hide Java frames
        // The JVM's own threads, and the launcher's, which waits for main to end.
        in_jvm |= frame__is_in(frame, LIBRARY_JVM) || frame__is_in(frame, "libjli.so");
    }
    return in_jvm && !may_be_in_java;
}
