// Most steps are certain: call-frame information, or a frame of known size. The others follow a route, and are
// believed only once the caller that they lead to, and its caller too, have held up. Until then the walk can go back
// and take the site's next route.
#include "unwind/walk.h"

#include <inttypes.h>

#include "profile/frames.h"

#define STEPS_TO_CONFIRM 2
#define MOST_STEPS_WITHOUT_FRAMES 64
#define MOST_TROUBLES_LOGGED 200

static const char *const markers[TROUBLE_COUNT] = {
    [TROUBLE_NOT_LOADED] = MARKER_BROKEN("library not read in time"),
    [TROUBLE_OFF_STACK] = MARKER_BROKEN("frame outside the stack"),
    [TROUBLE_UNLOADED] = MARKER_UNLOADED,
    [TROUBLE_FOREIGN] = MARKER_BROKEN("Java frames not read"),
    [TROUBLE_NO_CODE] = MARKER_BROKEN("no code at this address"),
    [TROUBLE_NO_RULE] = MARKER_BROKEN("no unwind information"),
    [TROUBLE_BAD_RULE] = MARKER_BROKEN("bad unwind information"),
    [TROUBLE_NO_REGISTER] = MARKER_BROKEN("register not saved"),
    [TROUBLE_NO_CALLER] = MARKER_BROKEN("caller not found"),
    [TROUBLE_BAD_FRAME] = MARKER_BROKEN("bad interpreted frame"),
    [TROUBLE_NO_CARRIER] = MARKER_BROKEN("carrier not found"),
    [TROUBLE_TOO_COSTLY] = MARKER_BROKEN("too costly to read"),
};

struct walker {
    struct sites *sites;
    struct jvm *jvm;
    const struct snapshot *snapshot;
    bool last_chance;
    struct moment moment;
    struct trail trail;
    uint16_t required; // flags that the next site must have, given how the walk came to it
    bool in_syscall;
    bool at_root, at_java_root;
    bool pending;

    // The last site that had routes, until the one taken is confirmed.
    struct choice {
        const struct site *site;
        struct trail trail;
        int next_route, steps_since;
        enum trouble trouble;
    } choice;
};

static bool evaluate(const struct walker *walker, const struct value *value, uint64_t *result)
{
    const struct trail *trail = &walker->trail;
    if (!value->base || !cursor__knows(&trail->cursor, value->base - 1))
        return false;
    uint64_t word = trail->cursor.registers[value->base - 1];
    for (const struct value_step *step = value->steps; step < value->steps + value->step_count; step++) {
        word += step->add;
        if (step->mask)
            word &= (uint64_t)(int64_t)step->mask;
        else if (!stack_bytes__word(&trail->stack, word, &word) &&
                 !(walker->jvm && jvm__thread_word(walker->jvm, walker->snapshot, word, &word)))
            return false;
    }
    *result = word + value->add;
    return true;
}

static uint16_t required_of_caller(const struct site *site)
{
    return SITE_AFTER_CALL | (site->flags & SITE_JAVA ? SITE_CALLS_JAVA : 0);
}

static bool take_next_route(struct walker *walker)
{
    struct choice *choice = &walker->choice;
    while (choice->site && choice->next_route < choice->site->route_count) {
        const struct route *route = &choice->site->routes[choice->next_route++];
        walker->trail = choice->trail;
        const struct cursor *cursor = &walker->trail.cursor;
        uint64_t pc, sp, fp = 0, own_sp = cursor->registers[REGISTER_SP];
        // Code that was interrupted may have taken its return address off the stack, and a method handle's last
        // argument. Code that keeps it in a register across a call needs no stack at all.
        uint64_t least_sp = cursor->interrupted ? own_sp - WORD : own_sp + (route->pc.step_count > 0);
        if (!evaluate(walker, &route->sp, &sp) || sp < least_sp)
            continue;
        if (sp - walker->trail.stack.address > walker->trail.stack.size) {
            if (walker->snapshot->flags & SNAPSHOT_CUT)
                choice->trouble = TROUBLE_OFF_STACK;
            continue;
        }
        if (!evaluate(walker, &route->pc, &pc))
            continue;
        bool knows_fp = evaluate(walker, &route->fp, &fp);
        uint64_t kept = cursor->known & route->kept;
        trail__move(&walker->trail, pc, sp, fp, knows_fp);
        walker->trail.cursor.known |= kept;
        walker->trail.cursor.interrupted = route->resumes;
        walker->required = route->resumes ? SITE_JAVA : required_of_caller(choice->site);
        choice->steps_since = 0;
        return true;
    }
    return false;
}

static enum trouble step_by_routes(struct walker *walker, const struct site *site)
{
    const struct cursor *cursor = &walker->trail.cursor;
    if (site->flags & SITE_MAYBE_ROOT && cursor__knows(cursor, REGISTER_FP) && !cursor->registers[REGISTER_FP] &&
        !cursor->interrupted) {
        walker->at_root = true;
        return TROUBLE_NONE;
    }
    if (site->flags & SITE_ENTERING)
        jvm__name_callee(walker->jvm, &walker->trail, &walker->moment);
    enum trouble native = site->flags & SITE_NOT_LOADED ? TROUBLE_NOT_LOADED : TROUBLE_NO_RULE;
    walker->choice = (struct choice){ site, walker->trail, .trouble = site->blob ? TROUBLE_NO_CALLER : native };
    return take_next_route(walker) ? TROUBLE_NONE : walker->choice.trouble;
}

static enum trouble step_by_rule(struct walker *walker, const struct site *site)
{
    struct trail *trail = &walker->trail;
    walker->required = 0;
    switch (rule__step(site->rule, &trail->cursor, &trail->stack)) {
    case STEP_CALLER:
        walker->at_root = !trail->cursor.registers[REGISTER_PC] && !trail->cursor.interrupted;
        return TROUBLE_NONE;
    case STEP_ROOT:
        walker->at_root = true;
        return TROUBLE_NONE;
    case STEP_OFF_STACK:
        return TROUBLE_OFF_STACK;
    case STEP_NO_REGISTER:
        return TROUBLE_NO_REGISTER;
    default:
        return TROUBLE_BAD_RULE;
    }
}

static bool fits(struct walker *walker, struct site *site)
{
    // Native code is asked only when it matters, since that takes a read.
    if (walker->required & ~site->flags & SITE_AFTER_CALL && !site->blob &&
        code_follows_call(walker->sites->sources.pages, walker->trail.cursor.registers[REGISTER_PC]))
        site->flags |= SITE_AFTER_CALL;
    return !(walker->required & ~site->flags);
}

static enum trouble find_site(struct walker *walker, struct site **site)
{
    const struct cursor *cursor = &walker->trail.cursor;
    uint64_t pc = cursor->registers[REGISTER_PC];
    // A system call can be the last instruction of its function, so it is first looked up as a call is. But the
    // kernel may have moved the pc by now: to a signal handler, or back to restart the call.
    if (walker->in_syscall) {
        walker->in_syscall = false;
        if (!sites__find(walker->sites, pc, false, &walker->moment, walker->last_chance, site) &&
            (*site)->kind == SITE_RULE && (*site)->flags & SITE_AFTER_SYSCALL)
            return TROUBLE_NONE;
    }
    return sites__find(walker->sites, pc, cursor->interrupted, &walker->moment, walker->last_chance, site);
}

static void add_frames(struct trail *trail, const struct site *site)
{
    for (uint32_t i = 0; i < site->depth; i++)
        trail__add(trail, site->frames[i]);
    trail->unnamed |= (site->flags & SITE_UNNAMED) != 0;
}

// The interpreted frames that deoptimisation has pushed are blank at first. The compiled frame that they replace had
// the same methods at the same bytecodes, so it names them. Returns whether they need no marker.
static bool name_rebuilt_frames(struct walker *walker)
{
    uint64_t pc;
    struct site *replaced;
    if (!jvm__replaced_pc(walker->jvm, walker->snapshot, &pc))
        return false;
    if (!pc)
        return true;
    if (sites__find(walker->sites, code_address(pc), false, &walker->moment, walker->last_chance, &replaced) ||
        replaced->kind != SITE_FRAMED || !(replaced->flags & SITE_CALLS_JAVA))
        return false;
    add_frames(&walker->trail, replaced);
    walker->trail.named_ahead = replaced->depth;
    return true;
}

static void follow_deoptimisation(struct walker *walker, const struct site *site)
{
    struct trail *trail = &walker->trail;
    if (site->flags & SITE_REBUILT) {
        trail->rebuilding = trail->rebuilding && !name_rebuilt_frames(walker);
        return;
    }
    // The stub pushes all the frames before it has the JVM fill them in, which gives them ordinary return addresses.
    if (trail->may_be_pushing || site->kind != SITE_INTERPRETER)
        trail->named_ahead = 0;
    trail->rebuilding = site->flags & SITE_REBUILDS;
    if (trail->rebuilding)
        trail->may_be_pushing = trail->cursor.interrupted;
}

static enum trouble step(struct walker *walker)
{
    struct trail *trail = &walker->trail;
    struct site *site;
    enum trouble trouble = find_site(walker, &site);
    if (trouble)
        return trouble;
    if (site->kind == SITE_FOREIGN)
        return TROUBLE_FOREIGN;
    if (!fits(walker, site))
        return TROUBLE_NO_CALLER;

    add_frames(trail, site);
    follow_deoptimisation(walker, site);
    if (!(site->flags & SITE_THREAD_START))
        trail->java_depth = 0;

    switch (site->kind) {
    case SITE_RULE:
        return step_by_rule(walker, site);
    case SITE_ROUTES:
        return step_by_routes(walker, site);
    case SITE_FRAMED:
        walker->required = required_of_caller(site);
        return trail__leave_frame(trail, trail->cursor.registers[REGISTER_SP] + site->frame_bytes) ? TROUBLE_NONE
                                                                                                   : TROUBLE_OFF_STACK;
    default:
        walker->required = site->kind == SITE_ENTRY ? 0 : required_of_caller(site);
        return jvm__step(walker->jvm, site, trail, walker->snapshot, &walker->moment);
    }
}

static bool has_exited(const struct walker *walker)
{
    const struct target_view *target = walker->sites->sources.target;
    return target->ended_ns || (walker->jvm && walker->jvm->vm.history.gone);
}

static const char *marker_for(const struct walker *walker, enum trouble trouble)
{
    if (trouble == TROUBLE_OFF_STACK && walker->snapshot->flags & SNAPSHOT_CUT)
        return MARKER_TRUNCATED;
    bool needed_memory = trouble == TROUBLE_UNLOADED || trouble == TROUBLE_NO_RULE ||
                         (trouble == TROUBLE_FOREIGN && !walker->sites->sources.foreign);
    if (needed_memory && stalls__is_paused(walker->sites->sources.target->memory_stalls))
        return MARKER_BROKEN("memory too slow to read");
    if (needed_memory && has_exited(walker))
        return MARKER_EXITED;
    if (trouble != TROUBLE_FOREIGN && walker->snapshot->flags & SNAPSHOT_HOLES && !needed_memory)
        return MARKER_BROKEN("stack not in memory");
    return markers[trouble];
}

// Where native code cannot be unwound, the Java frames beyond it still can.
static bool resume_at_anchor(const struct jvm *jvm, struct trail *trail)
{
    struct anchor anchor = trail->anchor;
    const uint64_t *registers = trail->cursor.registers;
    trail->anchor.sp = 0;
    // Native code can have the anchor's fp too, and its sp where a call pushes nothing.
    bool is_failed_frame = blobs__contain(jvm->code.blobs, registers[REGISTER_PC]) &&
                           (anchor.sp == registers[REGISTER_SP] || (anchor.fp && anchor.fp == registers[REGISTER_FP]));
    if (is_failed_frame || !anchor.sp || anchor.sp < registers[REGISTER_SP] ||
        anchor.sp - trail->stack.address > trail->stack.size ||
        (!anchor.pc && !stack_bytes__word(&trail->stack, anchor.sp - WORD, &anchor.pc)))
        return false;
    trail__move(trail, anchor.pc, anchor.sp, anchor.fp, anchor.fp);
    trail->cursor.interrupted = true; // the pc is somewhere in the frame's code, not always just past a call
    return true;
}

// Returns whether the walk goes on.
static bool recover(struct walker *walker, enum trouble *trouble)
{
    struct trail *trail = &walker->trail;
    struct choice *choice = &walker->choice;
    if (choice->site) {
        // These say more than that the route was wrong, and it may well have been right.
        if (*trouble == TROUBLE_UNLOADED || (*trouble == TROUBLE_OFF_STACK && walker->snapshot->flags & SNAPSHOT_CUT))
            choice->trouble = *trouble;
        if (take_next_route(walker))
            return true;
        *trail = choice->trail;
        *trouble = choice->trouble;
        choice->site = NULL;
    }
    const char *marker = marker_for(walker, *trouble);
    // Under -a the log's own writes are sampled, and could feed it for ever.
    if (log_enabled(LOG_LEVEL_DEBUG) && walker->sites->troubles_logged++ < MOST_TROUBLES_LOGGED)
        log_debug("thread %u: %s at %#" PRIx64, walker->snapshot->record.tid, marker,
                  trail->cursor.registers[REGISTER_PC]);
    trail__add(trail, profile__marker(walker->sites->sources.profile, marker));
    trail->unnamed = true;
    walker->required = 0;
    return walker->jvm && resume_at_anchor(walker->jvm, trail);
}

// While classes are going, a whole Java stack does not wait for the frames of its thread's start.
static bool need_not_wait(const struct walker *walker)
{
    const struct trail *trail = &walker->trail;
    if (!trail->java_depth || !walker->jvm || !history__churning(&walker->jvm->vm.history))
        return false;
    const struct mapping *mapping = address_space__find(walker->sites->sources.target->space,
                                                        trail->cursor.registers[REGISTER_PC], walker->moment.time_ns);
    return mapping && mapping__starts_threads(mapping);
}

static enum trouble run(struct walker *walker)
{
    struct trail *trail = &walker->trail;
    size_t most_steps = 2 * trail->most_depth + MOST_STEPS_WITHOUT_FRAMES;
    for (size_t steps = 0; !walker->at_root && trail->depth <= trail->most_depth && steps < most_steps; steps++) {
        enum trouble trouble = step(walker);
        if (trouble == TROUBLE_LOADING && need_not_wait(walker)) {
            walker->at_java_root = true;
            break;
        }
        if (trouble == TROUBLE_LOADING) { // The sample will be walked again, but its Java frames are best learned while
                                          // they are still there.
            walker->pending = true;
            walker->choice.site = NULL;
            walker->required = 0;
            if (!walker->jvm || !resume_at_anchor(walker->jvm, trail))
                return trouble;
            continue;
        }
        if (trouble == TROUBLE_FOREIGN)
            walker->choice.site = NULL;
        if (trouble && !recover(walker, &trouble))
            return trouble;
        if (!trouble && walker->choice.site && walker->choice.steps_since++ == STEPS_TO_CONFIRM)
            walker->choice.site = NULL;
    }
    return TROUBLE_NONE;
}

size_t walk_user_stack(struct sites *sites, struct walk *walk, const struct frame **frames, size_t most_frames)
{
    const struct snapshot *snapshot = walk->snapshot;
    struct jvm *jvm = sites->sources.jvm;
    struct walker walker = {
        .sites = sites,
        .jvm = jvm,
        .snapshot = snapshot,
        .last_chance = walk->last_chance,
.in_syscall = snapshot->flags & SNAPSHOT_IN_SYSCALL,
        .moment = jvm ? history__of_sample(&jvm->vm.history, snapshot) : (struct moment){ .time_ns = snapshot->record.time_ns },
        .trail = {
            .cursor = { .known = (1ULL << REGISTER_COUNT) - 1, .interrupted = true },
            .stack = { snapshot->stack_address, snapshot__stack(snapshot), snapshot->stack_size },
            .frames = frames,
            .most_depth = most_frames + THREAD_START_FRAMES,
            .anchor = jvm__anchor(snapshot),
        },
    };
    struct trail *trail = &walker.trail;
    memcpy(trail->cursor.registers, snapshot->registers, sizeof(trail->cursor.registers));

    enum trouble trouble = run(&walker);
    walk->stack_end = walker.at_root ? trail->cursor.registers[REGISTER_SP] + 2 * WORD : 0;
    // How the JVM starts a thread is the same for all, and no Java stack trace shows it.
    bool rooted = walker.at_root || walker.at_java_root;
    size_t depth = rooted && trail->java_depth ? trail->java_depth : trail->depth;
    if (walker.pending) {
        walk->stack_end = 0;
        walk->outcome = WALK_PENDING;
    } else if (depth > most_frames || (!trouble && !rooted)) {
        depth = depth < most_frames ? depth : most_frames;
        frames[depth++] = profile__marker(sites->sources.profile, MARKER_TRUNCATED);
        walk->outcome = WALK_INCOMPLETE;
    } else if (trouble == TROUBLE_FOREIGN && sites->sources.foreign) {
        walk->outcome = WALK_AT_JAVA;
    } else {
        walk->outcome = trail->unnamed ? WALK_INCOMPLETE : WALK_WHOLE;
    }
    return depth;
}
