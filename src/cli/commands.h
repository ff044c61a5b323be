/* The subcommands of `adverb`. Each gets its own name as argv[0] and returns the exit code. */
#pragma once

/* Beside EXIT_SUCCESS (done) and EXIT_FAILURE (failed). */
enum { EXIT_USAGE = 2, EXIT_NO_CHECKPOINT = 3 };

int run_main(int argc, char **argv);
int env_main(int argc, char **argv);
int devices_main(int argc, char **argv);
int perf_main(int argc, char **argv);
int qperf_main(int argc, char **argv); /* the whole command, under that name */
int fault_main(int argc, char **argv);
int report_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int top_main(int argc, char **argv);
int serve_main(int argc, char **argv);
int cp_main(int argc, char **argv);
int ls_main(int argc, char **argv);
int rm_main(int argc, char **argv);
int mark_main(int argc, char **argv);
int mount_main(int argc, char **argv);
int keygen_main(int argc, char **argv);
