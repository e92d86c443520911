#include "agent/imports.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "agent/loaded_object.h"
#include "agent/malloc_hooks.h"

#define MAX_WATCHED 4096
#define MAX_ATTEMPTS 4

// What pthread_atfork calls in glibc, where that function itself is only in a static archive.
extern int register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                           void *library) __asm__("__register_atfork") __attribute__((weak));

enum binding {
    BOUND_TO_REAL,
    BOUND_TO_WRAPPER,
    BOUND_LATER,     // lazily, at the first call
    BOUND_ELSEWHERE, // to another library's definition, as with RTLD_DEEPBIND, or to nothing
    BOUND_BY_TOOL,   // to a function of another name
};

static struct malloc_header *header;
static const void *in_jvm;
static enum hook_problem lasting_problems[FAMILY_COUNT];
static pid_t own_pid;

// Guards what follows. It is taken only around dl_iterate_phdr, and never while waiting for a dlopen to end.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool wants_hooks, is_outdated;
static bool is_ambiguous[FAMILY_COUNT]; // a second library defines the family's functions
static bool jvm_imports_malloc;
static unsigned long long seen_adds, seen_subs;
// The imports of hooked functions as of the last scan, valid for as long as no library is loaded or unloaded.
static struct {
    void **slot, *value;
} watched[MAX_WATCHED];
static size_t watched_count;

// The JVM looks up a library's functions before it calls any, so this is where a new library is hooked in time. dlopen
// itself cannot be wrapped: its search path depends on who calls it.
static void *(*real_dlsym)(void *library, const char *name);

static void *weft_dlsym(void *library, const char *name)
{
    int saved = errno;
    if (getpid() == own_pid)
        imports__refresh();
    errno = saved;
    return real_dlsym(library, name);
}

static const struct hook dlsym_hook = { "dlsym", (void *)weft_dlsym, (void **)&real_dlsym, FAMILY_MALLOC, false };

static bool is_libc(const struct loaded_object *object)
{
    return loaded_object__defines(object, "__libc_start_main");
}

// The allocator's own calls are left alone, so that the memory that malloc maps is not counted twice. glibc is the
// exception: its malloc uses no imports, while its strdup and fopen do. musl is its own loader.
static bool open_hookable(struct loaded_object *object, const struct dl_phdr_info *info)
{
    bool is_loader = info->dlpi_addr && info->dlpi_addr == getauxval(AT_BASE);
    return !is_loader && !loaded_object__contains(info, &lock) && loaded_object__open(object, info) &&
           (!loaded_object__contains(info, *hooks[0].real) || is_libc(object));
}

static const struct hook *hook_of(const struct loaded_object *object, const struct import *import)
{
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
        if (hook->name[0] != import->name[0] || !*hook->real || strcmp(hook->name, import->name) != 0)
            continue;
        // A library that replaces a function may call the next definition through its own import.
        return !loaded_object__contains(object->info, *hook->real) || is_libc(object) ? hook : NULL;
    }
    return loaded_object__contains(object->info, in_jvm) && strcmp(import->name, "dlsym") == 0 ? &dlsym_hook : NULL;
}

struct owner_search {
    const void *address;
    const char *name;
    bool defines;
    char path[sizeof(header->culprit)];
};

static int check_owner(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *context)
{
    struct owner_search *search = context;
    struct loaded_object object;
    if (!loaded_object__contains(info, search->address))
        return 0;
    const char *slash = strrchr(info->dlpi_name, '/');
    snprintf(search->path, sizeof(search->path), "%s", slash ? slash + 1 : info->dlpi_name);
    search->defines = loaded_object__open(&object, info) && loaded_object__defines(&object, search->name);
    return 1;
}

// Finds the object that holds `address`, and whether that defines `name`.
static struct owner_search owner_of(const void *address, const char *name)
{
    struct owner_search search = { .address = address, .name = name };
    dl_iterate_phdr(check_owner, &search);
    return search;
}

static void report(enum hook_family family, enum hook_problem problem, const void *culprit)
{
    if (header->problems[family])
        return;
    memcpy(header->culprit, owner_of(culprit, "").path, sizeof(header->culprit));
    header->problems[family] = problem;
}

static enum binding binding_of(const struct loaded_object *object, const struct import *import, const struct hook *hook,
                               const void *value)
{
    if (value == *hook->real || value == hook->wrapper)
        return value == hook->wrapper ? BOUND_TO_WRAPPER : BOUND_TO_REAL;
    if (loaded_object__contains(object->info, value))
        return import->kind == IMPORT_PLT && (import->is_undefined || is_libc(object)) ? BOUND_LATER : BOUND_ELSEWHERE;
    bool may_be_tool = value && hook->is_core && import->kind != IMPORT_DATA;
    return may_be_tool && !owner_of(value, hook->name).defines ? BOUND_BY_TOOL : BOUND_ELSEWHERE;
}

static void *value_of(const struct import *import)
{
    return __atomic_load_n(import->slot, __ATOMIC_RELAXED);
}

static int survey(struct dl_phdr_info *info, __attribute__((unused)) size_t size, __attribute__((unused)) void *context)
{
    struct loaded_object object;
    if (!open_hookable(&object, info))
        return 0;
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
        if (hook->is_core && !loaded_object__contains(info, *hook->real) && loaded_object__defines(&object, hook->name))
            is_ambiguous[hook->family] = true;
    }
    struct import import;
    for (size_t cursor = 0; loaded_object__next_import(&object, &cursor, &import);) {
        const struct hook *hook = hook_of(&object, &import);
        void *value = hook ? value_of(&import) : NULL;
        enum binding binding = hook ? binding_of(&object, &import, hook, value) : BOUND_ELSEWHERE;
        if (binding == BOUND_BY_TOOL)
            report(hook->family, HOOK_REDIRECTED, value);
        jvm_imports_malloc |= hook == hooks && binding != BOUND_ELSEWHERE && loaded_object__contains(info, in_jvm);
    }
    return 0;
}

// If two libraries define malloc, the one that a lazy import will get depends on how its object was opened, which the
// loader does not tell. Then an import that is bound already must show it.
static bool binds_to_real(const struct loaded_object *object, enum hook_family family)
{
    bool is_shown = !is_ambiguous[family];
    struct import import;
    for (size_t cursor = 0; is_ambiguous[family] && loaded_object__next_import(object, &cursor, &import);) {
        const struct hook *hook = hook_of(object, &import);
        if (!hook || !hook->is_core || hook->family != family || import.kind == IMPORT_DATA)
            continue;
        enum binding binding = binding_of(object, &import, hook, value_of(&import));
        if (binding >= BOUND_ELSEWHERE)
            return false;
        is_shown |= binding != BOUND_LATER;
    }
    return is_shown;
}

static int patch(struct dl_phdr_info *info, __attribute__((unused)) size_t size, __attribute__((unused)) void *context)
{
    struct loaded_object object;
    if (!open_hookable(&object, info))
        return 0;
    bool may_bind[FAMILY_COUNT] = { binds_to_real(&object, FAMILY_MALLOC), binds_to_real(&object, FAMILY_MMAP) };
    // tcmalloc defines mmap too, so an object that gets its malloc also gets its mmap.
    may_bind[FAMILY_MMAP] |= is_ambiguous[FAMILY_MALLOC] && may_bind[FAMILY_MALLOC];
    struct import import;
    for (size_t cursor = 0; loaded_object__next_import(&object, &cursor, &import);) {
        const struct hook *hook = hook_of(&object, &import);
        if (!hook)
            continue;
        void *value = value_of(&import), *wanted = value;
        enum binding binding = binding_of(&object, &import, hook, value);
        if (!wants_hooks || (header->problems[hook->family] && hook != &dlsym_hook))
            wanted = binding == BOUND_TO_WRAPPER ? *hook->real : value;
        else if (binding == BOUND_TO_REAL || (binding == BOUND_LATER && may_bind[hook->family]))
            wanted = hook->wrapper;
        if (wanted != value && !loaded_object__patch(&object, import.slot, value, wanted)) {
            if (import.kind != IMPORT_DATA)
                report(hook->family, HOOK_PROTECTED, import.slot);
            wanted = value;
        }
        if (watched_count < MAX_WATCHED) {
            watched[watched_count].slot = import.slot;
            watched[watched_count++].value = wanted;
        }
    }
    return 0;
}

struct refresh {
    unsigned long long adds, subs;
    bool is_done;
};

// Runs once, as the callback for the first object, and so holds the loader's lock on the list throughout.
static int check(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *context)
{
    struct refresh *refresh = context;
    *refresh = (struct refresh){ info->dlpi_adds, info->dlpi_subs, false };
    is_outdated |= wants_hooks && (refresh->adds != seen_adds || refresh->subs != seen_subs);
    for (size_t i = 0; wants_hooks && !is_outdated && i < watched_count; i++)
        is_outdated = __atomic_load_n(watched[i].slot, __ATOMIC_RELAXED) != watched[i].value;
    refresh->is_done = !is_outdated;
    return 1;
}

static int scan(struct dl_phdr_info *info, __attribute__((unused)) size_t size, void *context)
{
    struct refresh *refresh = context;
    if (info->dlpi_adds != refresh->adds)
        return 1;
    memset(is_ambiguous, 0, sizeof(is_ambiguous));
    jvm_imports_malloc = false;
    watched_count = 0;
    if (wants_hooks)
        dl_iterate_phdr(survey, NULL);
    if (wants_hooks && !jvm_imports_malloc)
        report(FAMILY_MALLOC, HOOK_NOT_IMPORTED, in_jvm);
    dl_iterate_phdr(patch, NULL);
    seen_adds = info->dlpi_adds;
    seen_subs = info->dlpi_subs;
    is_outdated = false;
    refresh->is_done = true;
    return 1;
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void iterate(int (*callback)(struct dl_phdr_info *, size_t, void *), struct refresh *refresh)
{
    take_lock();
    dl_iterate_phdr(callback, refresh);
    release_lock();
}

// The loader lists a library before it has relocated it, and an import that is patched then would be corrupted. dlsym
// waits for any dlopen that is under way. So if no library was added since before the dlsym, all are relocated.
bool imports__refresh(void)
{
    struct refresh refresh = { 0 };
    for (int attempt = 0; attempt < MAX_ATTEMPTS && !refresh.is_done; attempt++) {
        iterate(check, &refresh);
        if (!refresh.is_done && real_dlsym(RTLD_DEFAULT, "malloc"))
            iterate(scan, &refresh);
    }
    return refresh.is_done;
}

void imports__set_hooked(bool hooked)
{
    take_lock();
    wants_hooks = hooked;
    is_outdated = true;
    for (int family = 0; hooked && family < FAMILY_COUNT; family++)
        header->problems[family] = lasting_problems[family];
    release_lock();
}

static struct owner_search lock_and_find_owner(const void *address, const char *name)
{
    take_lock();
    struct owner_search owner = owner_of(address, name);
    release_lock();
    return owner;
}

// All of malloc's family must come from one library. dlsym gives an address in a program that does not define the
// function if the program is not position-independent and takes that address; a call there goes through an import.
static void find_real(const struct hook *hook, const void *malloc_address)
{
    bool is_allocator = hook->family == FAMILY_MALLOC;
    struct owner_search allocator = lock_and_find_owner(malloc_address, hook->name);
    void *address = !is_allocator || allocator.defines ? dlsym(RTLD_DEFAULT, hook->name) : NULL;
    struct owner_search owner = lock_and_find_owner(address, hook->name);
    if (owner.defines && (!is_allocator || strcmp(owner.path, allocator.path) == 0))
        *hook->real = address;
    else if (hook->is_core)
        lasting_problems[hook->family] = HOOK_NOT_IMPORTED;
}

void imports__init(struct malloc_header *shared, const void *address_in_jvm)
{
    header = shared;
    in_jvm = address_in_jvm;
    own_pid = getpid();
    real_dlsym = dlsym;
    // A child that is forked during a scan would inherit the loader's lock, held by a thread that it does not have.
    if (register_atfork)
        register_atfork(take_lock, release_lock, release_lock, NULL);
    void *malloc_address = dlsym(RTLD_DEFAULT, "malloc");
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        find_real(hook, malloc_address);
}
