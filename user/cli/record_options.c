#include "cli/record_options.h"

#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/arguments.h"
#include "cli/events.h"
#include "cli/habits.h"
#include "cli/output_spec.h"

enum { UNTIL_EOF = 0x100 };

static const struct argp_option options[] = {
    { .doc = "Recording:", .group = 2 },
    { "duration", 'd', "TIME", 0,
      "Stop after TIME, such as 30 or 1m30s; by default, on Ctrl-C or when the targets exit", 0 },
    { "until-eof", UNTIL_EOF, NULL, 0, "Also stop when standard input ends, for where Ctrl-C cannot reach weft", 0 },
    { "output", 'o', "FILE", 0, OUTPUT_HELP, 0 },
    { 0 },
};

static const char documentation[] =
    "Records Java, native and kernel stacks into one JFR file. Without event options it samples the CPU at 99 "
    "Hz, in chunks of 60 s.\n\n"
    "  weft record -p 4121 -d 30\n"
    "  weft record -p Bootstrap --alloc --live -o tomcat.jfr\n"
    "  weft record --all -o app.html -- java -jar app.jar\n"
    "  weft record -p 4121 --offcpu -e syscalls:sys_enter_fsync\n"
    "  weft record -a -F 19 -d 1m\v"
    "COMMAND and its children are recorded. It runs as the user who ran sudo, and weft exits with its status.";

static void check(const struct record_options *chosen)
{
    const struct recorder_options *recorder = &chosen->recorder;
    if (!chosen->targets.processes.count && !chosen->targets.selects && !chosen->command)
        usage_error("nothing to record; give -p PID, -a, or a command after --");
    if (chosen->targets.processes.count && chosen->command)
        usage_error("'%s' would be a command, which does not go with -p; separate pids by commas, and limit the time "
                    "with -d",
                    chosen->command[0]);
    if (chosen->until_eof && chosen->command)
        usage_error("--until-eof does not go with a command, since standard input is the command's");
    if (!sampling__any(&recorder->sampling) && !agent_request__any(&recorder->agent))
        usage_error("-F 0 leaves no event to record; add one such as --alloc or --offcpu");
    if (!recorder->sampling.cpu_hz && !recorder->sampling.wall_ns && recorder->agent.java_stacks)
        usage_error("--java-stacks=agent completes samples, and -F 0 takes none; give a rate");
    if (strcmp(chosen->output, "-") == 0 && isatty(STDOUT_FILENO))
        usage_error("-o - would write a binary recording to the terminal; redirect it, or name a file");
}

static error_t parse_option(int key, char *value, struct argp_state *state)
{
    struct record_options *chosen = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &chosen->targets;
        state->child_inputs[1] = &chosen->recorder;
        return 0;
    case 'd':
        chosen->duration_ns = time_option("-d", value, SECOND);
        if (!chosen->duration_ns)
            usage_error("-d: the duration must be more than 0; leave -d out to record until Ctrl-C");
        return 0;
    case 'o':
        chosen->output = value;
        return 0;
    case UNTIL_EOF:
        chosen->until_eof = true;
        return 0;
    case ARGP_KEY_ARG:
        chosen->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

struct record_options record_options__parse(int argc, char **argv)
{
    const struct argp_child children[] = {
        { .argp = &targets_parser }, { .argp = &events_parser }, { .argp = &recording_habits }, { 0 }
    };
    const struct argp parser = { options, parse_option, "[-- COMMAND...]", documentation, .children = children };
    struct record_options chosen = { .recorder = recorder_defaults(), .output = DEFAULT_RECORDING };
    parse_arguments(&parser, argc, argv, &chosen);
    check(&chosen);
    chosen.recorder.agent.from_start = chosen.command && !chosen.targets.selects;
    chosen.recorder.name_processes = targets__are_several(&chosen.targets);
    return chosen;
}
