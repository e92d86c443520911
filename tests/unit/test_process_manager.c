// Fork, exec, exit and pid reuse, with made-up kernel reports, a fake source and a clock that the test sets. The pids
// are those of real idle children, since a target is held by its pidfd.
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "recorder/process_manager.h"
#include "unit.h"

#define T(ms) (SECOND + (ms) * MILLISECOND)

// What the fake source saw of one program.
struct program {
    struct process_state *process; // NULL once it is freed
    pid_t pid;
    unsigned records;
    uint64_t ended_ns;
    bool is_busy;
};

static struct program programs[8];
static size_t program_count;
static uint64_t now;
static struct session session;
static struct process_manager *manager;
static pid_t parent, child;
static uint64_t sideband_losses;

static void *open_fake(struct process_state *process)
{
    assert_true(program_count < COUNT_OF(programs));
    programs[program_count] = (struct program){ .process = process, .pid = target__view(process->target)->pid };
    return &programs[program_count++];
}

static void free_fake(void *source)
{
    ((struct program *)source)->process = NULL;
}

static void take_fake(void *source, __attribute__((unused)) const struct record *record,
                      __attribute__((unused)) const struct thread *waker)
{
    ((struct program *)source)->records++;
}

static bool fake_is_busy(const void *source)
{
    return ((const struct program *)source)->is_busy;
}

static enum poll_urgency poll_fake(void *source, __attribute__((unused)) enum retry retry,
                                   __attribute__((unused)) uint64_t now_ns)
{
    struct program *program = source;
    program->ended_ns = program->process->ended_ns;
    return program->is_busy ? POLL_NORMAL : POLL_IDLE;
}

static uint64_t fake_clock(void)
{
    return now;
}

static void take_event(__attribute__((unused)) void *context, const struct event *event)
{
    sideband_losses += event->kind == EVENT_LOSS && event__loss_reason(event) == LOSS_SIDEBAND;
}

static pid_t start_idle_process(void)
{
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    return pid;
}

static void end_process(pid_t *pid)
{
    if (*pid) {
        kill(*pid, SIGKILL);
        waitpid(*pid, NULL, 0);
    }
    *pid = 0;
}

static int set_up(__attribute__((unused)) void **state)
{
    static const struct source_ops fake = {
        .open = open_fake,
        .free = free_fake,
        .take = take_fake,
        .poll = poll_fake,
        .is_busy = fake_is_busy,
    };
    static const struct source_ops *const sources[] = { &fake, NULL };
    program_count = sideband_losses = 0;
    now = T(0);
    parent = start_idle_process();
    child = start_idle_process();
    session = (struct session){ .dict = dictionary__new(0),
                                .files = mapped_files__new(),
                                .poller = epoll_create1(EPOLL_CLOEXEC),
                                .sources = sources,
                                .sink.take = take_event,
                                .now_ns = fake_clock };
    manager = process_manager__new(&session);
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    process_manager__free(manager);
    mapped_files__free(session.files);
    dictionary__free(session.dict);
    close(session.poller);
    end_process(&parent);
    end_process(&child);
    return 0;
}

static void add_parent(bool with_descendants)
{
    assert_int_equal(process_manager__add(manager, parent, with_descendants, &(struct error){ 0 }), 0);
}

static void report(uint64_t time_ns, enum sideband_kind kind, pid_t pid, pid_t parent_pid, const char *text)
{
    struct sideband_event *event = mem_zeroed(1, sizeof(*event) + strlen(text) + 1);
    *event = (struct sideband_event){ .kind = kind, .pid = pid, .tid = pid, .parent_pid = parent_pid };
    memcpy(event->text, text, strlen(text) + 1);
    process_manager__take(manager, &(struct timed_record){ .time_ns = time_ns, .sideband = event });
    free(event);
}

static void sample(uint64_t time_ns, pid_t pid, uint64_t process_start_ns, uint32_t exec_count)
{
    const struct snapshot snapshot = {
        .record = { time_ns, process_start_ns, pid, pid, exec_count, RECORD_CPU },
        .thread_name = "worker",
    };
    process_manager__take(manager, &(struct timed_record){ .time_ns = time_ns, .record = &snapshot.record });
}

static void poll_at(uint64_t time_ns)
{
    now = time_ns;
    process_manager__poll(manager, RETRY_IF_DUE, now);
}

TEST(a_commands_child_is_recorded_under_its_parents_name)
{
    add_parent(true);
    report(T(1), SIDEBAND_FORK, child, parent, "");
    sample(T(2), child, 7, 0);
    assert_int_equal(program_count, 2);
    assert_int_equal(programs[1].pid, child);
    assert_int_equal(programs[0].records, 0);
    assert_int_equal(programs[1].records, 1);
    assert_string_equal(programs[1].process->config.name.text, programs[0].process->config.name.text);
    assert_true(programs[1].process->config.is_forked_without_exec);
    assert_false(programs[1].process->config.asked_for);
    assert_int_equal(session.stats.processes_now, 2);
}

TEST(the_child_of_a_process_named_by_pid_is_not_recorded)
{
    add_parent(false);
    report(T(1), SIDEBAND_FORK, child, parent, "");
    assert_int_equal(program_count, 1);
}

TEST(a_new_thread_is_no_new_process)
{
    add_parent(true);
    report(T(1), SIDEBAND_FORK, child, parent, "");
    report(T(2), SIDEBAND_FORK, child, child, "");
    assert_int_equal(program_count, 2);
    assert_false(programs[1].process->config.is_forked_without_exec);
}

TEST(samples_go_to_the_program_that_ran_at_their_time)
{
    add_parent(false);
    sample(T(1), parent, 7, 0);
    report(T(5), SIDEBAND_EXEC, parent, 0, "other");
    sample(T(6), parent, 7, 1);
    sample(T(7), parent, 7, 1);
    sample(T(4), parent, 7, 0);
    sample(T(8), parent, 7, 1);
    poll_at(T(9));
    assert_int_equal(program_count, 2);
    assert_int_equal(programs[0].records, 2);
    assert_int_equal(programs[0].ended_ns, T(5));
    assert_int_equal(programs[1].records, 3);
    assert_string_equal(programs[1].process->config.name.text, "other");
    assert_int_equal(session.stats.processes, 1);
    assert_int_equal(session.stats.processes_now, 1);
}

TEST(an_exec_whose_report_was_lost_still_starts_a_new_program)
{
    add_parent(false);
    sample(T(1), parent, 7, 0);
    report(T(2), SIDEBAND_LOST, 0, 0, "");
    sample(T(3), parent, 7, 1);
    assert_int_equal(sideband_losses, 1);
    assert_int_equal(program_count, 2);
    assert_int_equal(programs[0].records, 1);
    assert_int_equal(programs[1].records, 1);
}

TEST(reports_from_before_proc_was_read_change_nothing)
{
    now = T(10);
    add_parent(false);
    report(T(9), SIDEBAND_EXEC, parent, 0, "other");
    assert_int_equal(program_count, 1);
}

TEST(a_reused_pid_inherits_nothing_from_its_last_holder)
{
    add_parent(true);
    report(T(1), SIDEBAND_FORK, child, parent, "");
    report(T(2), SIDEBAND_EXEC, child, 0, "first");
    sample(T(3), child, 7, 1);
    report(T(5), SIDEBAND_FORK, child, parent, "");
    sample(T(6), child, 8, 0);
    sample(T(4), child, 7, 1);
    poll_at(T(7));
    assert_int_equal(program_count, 4);
    assert_int_equal(programs[2].records, 2);
    assert_int_equal(programs[2].ended_ns, T(5));
    assert_int_equal(programs[3].records, 1);
    assert_string_equal(programs[3].process->config.name.text, programs[0].process->config.name.text);
    assert_ptr_not_equal(process_sink__process(programs[2].process->emitter),
                         process_sink__process(programs[3].process->emitter));
}

TEST(a_pid_that_an_unrecorded_process_takes_is_recorded_no_longer)
{
    add_parent(true);
    report(T(1), SIDEBAND_FORK, child, parent, "");
    report(T(5), SIDEBAND_FORK, child, getpid(), "");
    report(T(6), SIDEBAND_EXEC, child, 0, "unrelated");
    poll_at(T(7));
    assert_int_equal(program_count, 2);
    assert_int_equal(programs[1].ended_ns, T(5));
    assert_int_equal(session.stats.processes_now, 1);
}

TEST(an_exec_still_counts_if_the_exit_was_noticed_first)
{
    pid_t pid = parent;
    add_parent(false);
    end_process(&parent);
    now = T(10);
    process_manager__note_exit(manager, pid);
    report(T(5), SIDEBAND_EXEC, pid, 0, "short");
    sample(T(6), pid, 7, 1);
    assert_int_equal(program_count, 2);
    assert_string_equal(programs[1].process->config.name.text, "short");
    assert_int_equal(programs[1].records, 1);
    assert_int_equal(session.stats.processes_now, 0);
}

TEST(an_exited_process_is_kept_for_late_records_and_while_it_is_busy)
{
    pid_t pid = parent;
    add_parent(false);
    process_manager__note_exit(manager, pid); // it still lives, so the report was of an earlier holder of the pid
    assert_int_equal(session.stats.processes_now, 1);
    end_process(&parent);
    now = T(10);
    process_manager__note_exit(manager, pid);
    poll_at(T(100));
    sample(T(9), pid, 7, 0);
    assert_int_equal(programs[0].records, 1);

    programs[0].is_busy = true;
    poll_at(T(5000));
    assert_non_null(programs[0].process);
    assert_true(process_manager__is_busy(manager));
    programs[0].is_busy = false;
    poll_at(T(5001));
    assert_null(programs[0].process);
    assert_null(process_manager__at(manager, 0));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

RUN_TESTS(CASE(a_commands_child_is_recorded_under_its_parents_name),
          CASE(the_child_of_a_process_named_by_pid_is_not_recorded), CASE(a_new_thread_is_no_new_process),
          CASE(samples_go_to_the_program_that_ran_at_their_time),
          CASE(an_exec_whose_report_was_lost_still_starts_a_new_program),
          CASE(reports_from_before_proc_was_read_change_nothing),
          CASE(a_reused_pid_inherits_nothing_from_its_last_holder),
          CASE(a_pid_that_an_unrecorded_process_takes_is_recorded_no_longer),
          CASE(an_exec_still_counts_if_the_exit_was_noticed_first),
          CASE(an_exited_process_is_kept_for_late_records_and_while_it_is_busy))
