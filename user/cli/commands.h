// The entry points of weft's subcommands. Each takes its own arguments, with "weft COMMAND" as argv[0], and returns the
// exit status.
#pragma once

int record_main(int argc, char **argv);
int top_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int daemon_main(int argc, char **argv);
int dump_main(int argc, char **argv);
