#include "unwind/sites.h"

#include "base/clock.h"
#include "base/text.h"
#include "native/machine.h"
#include "profile/frames.h"

#define MOST_SITES (1 << 19)
// Another runtime's generated code may be replaced at any time, and nothing says when.
#define GENERATED_CODE_LASTS (250 * MILLISECOND)

static void free_site(struct site *site)
{
    for (uint32_t i = 0; i < site->depth; i++)
        profile_release(site->frames[i]);
    free(site);
}

static struct site *finish(const struct site_draft *draft)
{
    size_t route_bytes = draft->site.route_count * sizeof(struct route);
    size_t frame_bytes = draft->frames.count * sizeof(struct frame *);
    struct site *site = mem_zeroed(1, sizeof(*site) + frame_bytes + route_bytes);
    *site = draft->site;
    site->used = true;
    site->depth = draft->frames.count;
    site->frames = (const struct frame **)(site + 1);
    site->routes = memcpy((void *)(site->frames + site->depth), draft->routes, route_bytes);
    for (uint32_t i = 0; i < site->depth; i++)
        profile_hold(site->frames[i] = draft->frames.items[i]);
    return site;
}

enum keeping { KEEP_NONE, KEEP_JVM, KEEP_USED };

static bool keep_site(const struct map_slot *slot, void *context)
{
    struct site *site = slot->value;
    enum keeping keeping = *(enum keeping *)context;
    if (keeping == KEEP_JVM && site->blob)
        return true;
    if (keeping == KEEP_USED && site->used && !(site->blob && site->blob->watch.changed)) {
        site->used = false;
        if (site->blob)
            site->blob->used = true;
        return true;
    }
    free_site(site);
    return false;
}

static void keep_only(struct sites *sites, enum keeping keeping)
{
    map__filter(&sites->by_pc, keep_site, &keeping);
}

void sites__forget_native(struct sites *sites)
{
    keep_only(sites, KEEP_JVM);
}

void sites__trim(struct sites *sites)
{
    keep_only(sites, KEEP_USED);
    sites->troubles_logged = 0;
    if (sites->sources.jvm) {
        blobs__trim(sites->sources.jvm->code.blobs);
        methods__trim(sites->sources.jvm->code.methods);
    }
}

void sites__begin(struct sites *sites)
{
    uint64_t replaced_ns = address_space__replaced_ns(sites->sources.target->space);
    if (replaced_ns != sites->replaced_ns)
        sites__forget_native(sites);
    sites->replaced_ns = replaced_ns;
    while (sites->by_pc.count > MOST_SITES)
        sites__trim(sites);
    pages__begin(sites->sources.pages, &sites->sources.target->memory);
    sites->on_trust.count = 0;
    if (sites->sources.jvm)
        watchlist__begin(&sites->sources.jvm->vm.watchlist, &sites->sources.jvm->vm.history);
}

bool sites__end(struct sites *sites)
{
    array__each (site, &sites->passing)
        free_site(*site);
    sites->passing.count = 0;
    struct vm *vm = sites->sources.jvm ? &sites->sources.jvm->vm : NULL;
    if (!vm || !vm->watchlist.trusting || watchlist__settle(&vm->watchlist, &vm->history))
        return true;
    methods__doubt_code(sites->sources.jvm->code.methods);
    array__each (key, &sites->on_trust) {
        struct site *site = map__remove(&sites->by_pc, *key);
        if (site)
            free_site(site);
    }
    pages__begin(vm->pages, vm->history.memory);
    return false;
}

void sites__free(struct sites *sites)
{
    keep_only(sites, KEEP_NONE);
    map__free(&sites->by_pc);
    array__free(&sites->passing);
    array__free(&sites->on_trust);
}

static bool visit_until_return(void *context, const struct flow *flow, const struct flow_point *point)
{
    if (point->event != FLOW_RETURN)
        return false;
    struct route route = flow__returning(flow);
    route.sp = value__plus(route.sp, point->popped);
    site_draft__add_route(context, route);
    return ((struct site_draft *)context)->site.route_count > 0;
}

// Without call-frame information, the code's own way out is tried first. The frame pointer would skip the caller of
// a function that has not set it, so it serves only where that cannot be: in a frame that has made a call.
static void plan_without_rule(const struct site_sources *sources, const struct mapping *mapping, uint64_t pc,
                              bool interrupted)
{
    struct site_draft *draft = sources->draft;
    draft->site.kind = SITE_ROUTES;
    struct flow_search search = { pc, mapping->start, mapping->end, visit_until_return, draft, NULL };
    // For a file, its library has tried that already.
    if (mapping->kind != MAPPING_ANONYMOUS || !flow__search(sources->flow, sources->pages, &search))
        draft->site.flags |= SITE_MAYBE_ROOT;
    // arm64's compilers put the frame record anywhere in the frame, and code that makes none leaves its caller's.
    if (!interrupted && (!HAS_LINK_REGISTER || mapping->kind == MAPPING_ANONYMOUS))
        site_draft__add_route(draft, route_by_frame_pointer());
}

bool mapping__starts_threads(const struct mapping *mapping)
{
    static const char *const libraries[] = { LIBRARY_JVM, "libjli.so", "libc.so", "libc-2", "libpthread", "ld-musl" };
    for (size_t i = 0; mapping->file && i < COUNT_OF(libraries); i++) {
        if (text_starts_with(text_base_name(mapping->file->path), libraries[i]))
            return true;
    }
    return false;
}

// Zero interprets Java in C++ functions, whose frames would unwind well and say nothing.
static bool interprets_java(const struct frame *frame)
{
    const char *name = frame->method->name->text;
    return strstr(name, "BytecodeInterpreter::run") || strstr(name, "ZeroInterpreter::") ||
           strstr(name, "CppInterpreter::");
}

static enum trouble describe_native(const struct site_sources *sources, uint64_t pc, bool interrupted,
                                    const struct moment *moment, bool last_chance)
{
    struct site_draft *draft = sources->draft;
    uint64_t address = pc - !interrupted;
    const struct mapping *mapping = address_space__find(sources->target->space, address, moment->time_ns);
    bool generated = !mapping || mapping->kind == MAPPING_ANONYMOUS;
    if (generated && sources->awaiting && !last_chance)
        return TROUBLE_LOADING;
    if (!mapping)
        return TROUBLE_NO_CODE;
    if (generated && (sources->foreign || sources->awaiting)) {
        draft->site.kind = SITE_FOREIGN;
        draft->site.expires_ns = sources->foreign ? UINT64_MAX : 0;
        return TROUBLE_NONE;
    }

    struct native_site native = { 0 };
    enum lookup lookup = libraries__site(sources->libraries, sources->target, mapping, address, &native);
    if (lookup == LOOKUP_LOADING && !last_chance)
        return TROUBLE_LOADING;

    if (lookup != LOOKUP_LOADING)
        draft->site.expires_ns = native.lasting && !generated ? UINT64_MAX : moment->time_ns + GENERATED_CODE_LASTS;
    if (sources->foreign && interprets_java(native.frame)) {
        draft->site.kind = SITE_FOREIGN;
        return TROUBLE_NONE;
    }

    array__push(&draft->frames, native.frame);
    draft->site.flags |= mapping__starts_threads(mapping) ? SITE_THREAD_START : 0;
    draft->site.flags |= lookup == LOOKUP_LOADING ? SITE_NOT_LOADED : 0;
    draft->site.flags |= native.ends_system_call && !interrupted ? SITE_AFTER_SYSCALL : 0;
    draft->site.rule = native.rule;
    if (native.rule)
        draft->site.kind = SITE_RULE;
    else if (mapping->until_ns == MAPPING_FOREVER && lookup != LOOKUP_LOADING && !native.rule_is_unread)
        plan_without_rule(sources, mapping, pc, interrupted);
    else
        draft->site.kind = SITE_ROUTES; // none: other code is there now, or nothing is known of this yet
    return TROUBLE_NONE;
}

enum trouble sites__make(struct sites *sites, uint64_t key, const struct moment *moment, bool last_chance,
                         struct site **found)
{
    const struct site_sources *sources = &sites->sources;
    struct site_draft *draft = sources->draft;
    draft->site = (struct site){ 0 };
    draft->frames.count = 0;
    uint64_t pc = key & ~SITE_KEY_INTERRUPTED;
    bool interrupted = key & SITE_KEY_INTERRUPTED, keep;

    if (sources->jvm && blobs__contain(sources->jvm->code.blobs, pc)) {
        uint64_t start_ns = sites->new_code_ns = clock_now_ns();
        if (!credit__is_left(&sources->jvm->vm.credit, start_ns))
            return TROUBLE_TOO_COSTLY;
        enum finding finding = code_reader__describe(&sources->jvm->code, pc, interrupted, moment, draft);
        credit__charge(&sources->jvm->vm.credit, start_ns);
        if (finding != FINDING_PROVEN)
            return finding == FINDING_UNPROVEN ? TROUBLE_UNLOADED : TROUBLE_NO_CODE;
        keep = !(draft->site.flags & SITE_UNNAMED);
        if (keep && sources->jvm->vm.watchlist.caching_on_trust)
            array__push(&sites->on_trust, key);
    } else {
        enum trouble trouble = describe_native(sources, pc, interrupted, moment, last_chance);
        if (trouble)
            return trouble;
        keep = moment->time_ns >= sites->replaced_ns && moment->time_ns < draft->site.expires_ns;
    }

    *found = finish(draft);
    struct site *passing = keep ? map__get(&sites->by_pc, key) : *found;
    if (passing)
        array__push(&sites->passing, passing);
    if (keep)
        map__put(&sites->by_pc, key, *found);
    return TROUBLE_NONE;
}
