/* The `adverb` command: finds the subcommand and runs it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"

static const struct command {
	const char *name;
	int (*main)(int argc, char **argv);
	const char *summary;
} commands[] = {
	{ "run", run_main, "run a program on the software RDMA device" },
	{ "env", env_main, "print the variables that `run` sets, for a script or a Dockerfile" },
	{ "devices", devices_main, "list the RDMA devices" },
	{ "perf", perf_main, "measure latency and bandwidth" },
	{ "report", report_main, "plot results of `perf` on a page, and check for regressions" },
	{ "top", top_main, "show live counters of the processes that use RDMA" },
	{ "serve", serve_main, "store checkpoints and files for other processes and hosts" },
	{ "cp", cp_main, "copy files, trees, pipes and checkpoints to or from a server" },
	{ "ls", ls_main, "list or verify what a server holds" },
	{ "rm", rm_main, "remove files or checkpoints from a server" },
	{ "mark", mark_main, "pin a checkpoint, or mark it bad" },
	{ "mount", mount_main, "show a server's directory or checkpoints as a file system" },
	{ "keygen", keygen_main, "make the key that lets other hosts use a server" },
	{ "fault", fault_main, "break things on purpose in a running process" },
	{ "doctor", doctor_main, "say what this host offers RDMA, and test the path to another" },
};

static void print_help(FILE *stream)
{
	fputs("Usage: adverb COMMAND [ARGUMENT...]\n\n"
	      "RDMA on any Linux machine, with no card, root or kernel module.\n\n"
	      "Commands:\n",
	      stream);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(stream, "  %-9s %s\n", commands[i].name, commands[i].summary);
	fputs("\n`adverb COMMAND --help` describes a command; `adverb --version` gives the "
	      "version.\n",
	      stream);
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	cli_fail(EXIT_USAGE, "unknown command '%s'; `adverb --help` lists the commands", name);
}

static int help_main(int argc, char **argv)
{
	if (argc > 1)
		return find_command(argv[1])->main(2, (char *[]){ argv[1], "--help", NULL });
	print_help(stdout);
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	if (argc && !strcmp(basename(argv[0]), "qperf"))
		cli_exit(qperf_main(argc, argv));
	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
		cli_exit(help_main(argc - 1, argv + 1));
	if (!strcmp(argv[1], "--version")) {
		puts("adverb " ADVERB_VERSION);
		cli_exit(EXIT_SUCCESS);
	}
	cli_exit(find_command(argv[1])->main(argc - 1, argv + 1));
}
