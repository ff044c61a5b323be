/* Keeps the output valid JSON at every moment at which a signal can end the run. */
#include "cli/perf/json_array.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/util.h"

static bool is_open;
static sigset_t usual_mask;

static void close_array(int number)
{
	static const char end[] = "\n]\n";

	if (write(STDOUT_FILENO, end, sizeof(end) - 1) < 0)
		_exit(EXIT_FAILURE);
	raise(number);
}

static void on_ending_signals(void (*handler)(int number))
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESETHAND }, before;

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &before) && before.sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
}

void json_element_begin(void)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &usual_mask);
	fputs(is_open ? ",\n" : "[\n", stdout);
	is_open = true;
}

void json_element_end(void)
{
	fflush(stdout);
	on_ending_signals(close_array);
	sigprocmask(SIG_SETMASK, &usual_mask, NULL);
}

void json_array_close(void)
{
	on_ending_signals(SIG_DFL);
	if (is_open)
		puts("\n]");
}
