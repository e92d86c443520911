#include "cli/doctor_process.h"

#include "attach/attach_check.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/findings.h"
#include "host/procfs.h"
#include "host/program.h"
#include "hotspot/diagnosis.h"
#include "model/frames.h"

#define ACCESS "access"
#define JAVA_FRAMES "Java frames"
#define INLINING "inlined top frames"
#define JVM_NAMES "names inside the JVM"
#define AGENT "--alloc and --live"

struct checked_process {
    pid_t pid;
    const struct target_view *view;
    struct workers *loaders;
    struct library_cache *libraries;
};

static void report_open_error(pid_t pid, int cause)
{
    SCOPED_FD process = procfs_open(pid);
    if (cause == ESRCH)
        print_finding(VERDICT_NO, ACCESS, "there is no such process; give its pid as 'ps' shows it here");
    else if (cause == ENOTDIR)
        print_finding(VERDICT_NO, ACCESS, "that is a thread; give its process, %d",
                      (int)procfs_status(process, "status", "Tgid"));
    else
        print_finding(VERDICT_NO, ACCESS, "%s; run weft as root, or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
                      strerror(cause));
}

// Tries a real read: Yama, for example, lets a user see the mappings of their own process but not read its memory.
static bool examine_access(const struct checked_process *checked)
{
    size_t count, unopened = 0;
    const struct mapping *mappings = address_space__mappings(checked->view->space, &count);
    const char *example = NULL;
    bool readable = false;
    for (size_t i = 0; i < count; i++) {
        char byte;
        readable = readable || memory__read(&checked->view->memory, mappings[i].start, &byte, sizeof(byte));
        if (mappings[i].kind == MAPPING_FILE && mappings[i].file->fd < 0 && !unopened++)
            example = mappings[i].file->path;
    }
    if (!count)
        print_finding(VERDICT_NO, ACCESS, "it runs no program: it is a kernel thread, or has exited");
    else if (!readable)
        print_finding(VERDICT_NO, ACCESS, "its memory cannot be read; run weft as root, or with CAP_SYS_PTRACE");
    else if (unopened)
        print_finding(VERDICT_PARTLY, ACCESS,
                      "%zu of its files cannot be opened, such as %s, so stacks end there; a file that was deleted "
                      "or replaced takes root, or CAP_CHECKPOINT_RESTORE",
                      unopened, example);
    else
        print_finding(VERDICT_YES, ACCESS, "%s", "");
    return readable;
}

static void examine_libjvm(const struct checked_process *checked, const struct mapping *libjvm)
{
    if (libjvm->file->fd < 0)
        return;
    library_cache__preload(checked->libraries, checked->view, libjvm);
    workers__drain(checked->loaders);
    if (library_cache__has_all_symbols(checked->libraries, checked->view, libjvm) == LOOKUP_FOUND) {
        print_finding(VERDICT_YES, JVM_NAMES, "%s", "");
        return;
    }
    print_finding(VERDICT_PARTLY, JVM_NAMES,
                  "%s is stripped, so its own functions show as libjvm.so+0x1a2b, which does not affect Java frames; "
                  "install the debug symbols of exactly this build",
                  libjvm->file->path);
}

static void examine_inlining(const struct jvm_diagnosis *jvm)
{
    if (jvm->debug_non_safepoints)
        print_finding(VERDICT_YES, INLINING, "%s", "");
    else
        print_finding(VERDICT_PARTLY, INLINING,
                      "DebugNonSafepoints is off, so time in compiled code goes to the nearest safepoint's line and "
                      "inlined method; start the JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints");
}

static bool examine_java(const struct checked_process *checked, const struct mapping *libjvm)
{
    struct jvm_diagnosis jvm;
    do {
        workers__drain(checked->loaders);
        jvm_diagnose(checked->libraries, checked->view, &jvm);
    } while (jvm.state == JVM_LOADING && workers__pending(checked->loaders));

    if (jvm.state == JVM_READABLE) {
        print_finding(jvm.limitations[0] ? VERDICT_PARTLY : VERDICT_YES, JAVA_FRAMES, "HotSpot %s%s%s", jvm.version,
                      jvm.limitations[0] ? "; " : "", jvm.limitations);
        examine_inlining(&jvm);
    } else if (jvm.state == JVM_UNREADABLE) {
        print_finding(
            VERDICT_NO, JAVA_FRAMES, "%s; %s", jvm.obstacle,
            libjvm->file->fd < 0
                ? "run weft as root"
                : "stacks still get their native and kernel frames, and for Java frames try --java-stacks=agent");
    } else {
        print_finding(VERDICT_UNKNOWN, JAVA_FRAMES,
                      "it has loaded libjvm.so but has not started Java; ask again once it has");
    }
    examine_libjvm(checked, libjvm);
    return jvm.state != JVM_UNREADABLE;
}

static void examine_agent(pid_t pid)
{
    static const enum verdict verdicts[] = {
        [ATTACH_NEEDLESS] = VERDICT_YES,      [ATTACH_BUSY] = VERDICT_NO,       [ATTACH_POSSIBLE] = VERDICT_YES,
        [ATTACH_TOO_EARLY] = VERDICT_UNKNOWN, [ATTACH_IMPOSSIBLE] = VERDICT_NO,
    };
    struct attach_check check;
    attach_check(pid, &check);
    print_finding(verdicts[check.attach_status], AGENT, "%s%s%s", check.finding, check.remedy[0] ? "; " : "",
                  check.remedy);
}

static const char *examine(struct checked_process *checked)
{
    bool readable = examine_access(checked);
    const struct mapping *libjvm = address_space__library(checked->view->space, LIBRARY_JVM);
    if (!libjvm) {
        if (readable)
            print_finding(VERDICT_NO, JAVA_FRAMES,
                          "it has not loaded libjvm.so, so it is not a JVM; it gets native and kernel frames");
        return readable ? NULL : ACCESS;
    }
    if (!readable)
        print_finding(VERDICT_UNKNOWN, JAVA_FRAMES, "cannot be tried without " ACCESS);
    bool java_ok = readable && examine_java(checked, libjvm);
    examine_agent(checked->pid);
    if (!readable)
        return ACCESS;
    return java_ok ? NULL : JAVA_FRAMES;
}

const char *doctor_examine_process(pid_t pid)
{
    SCOPED_FD process = procfs_open(pid);
    struct program_name name = program_name_of(process, NULL);
    print_heading("pid %d%s%s", pid, name.text[0] ? ": " : "", name.text);

    struct mapped_files *files = mapped_files__new();
    struct target *target = target__open(pid, files);
    if (!target) {
        report_open_error(pid, errno);
        mapped_files__free(files);
        return ACCESS;
    }
    struct dictionary *dict = dictionary__new(0);
    struct checked_process checked = { .pid = pid,
                                       .view = target__view(target),
                                       .loaders = workers__new("loader", 1, 1, -1) };
    checked.libraries = library_cache__new(dict, checked.loaders);
    const char *obstacle = examine(&checked);

    workers__free(checked.loaders);
    target__free(target);
    mapped_files__free(files);
    library_cache__free(checked.libraries);
    dictionary__free(dict);
    return obstacle;
}
