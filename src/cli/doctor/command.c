/* `adverb doctor`: what this host offers RDMA, what each lack costs, and how to cure it. */
#include "cli/doctor/doctor.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/util.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"

#define JSON_VERSION 1

static json_t *results; /* with --json */
static bool has_failed;

/* Users' text, such as a host's name, need not be UTF-8. */
static json_t *json_text(char *text)
{
	json_t *value = json_string(text);

	for (char *at = text; !value && *at; at++)
		if (*at & 0x80)
			*at = '?';
	return value ? value : json_string(text);
}

static void print_line(const char *name, const char *word, const char *text)
{
	if (!text)
		return;
	printf("%-15s %-8s ", name, word);
	cli_put_line(stdout, text);
}

void doctor_says(const char *name, enum health health, char *found, const char *cost,
		 const char *cure)
{
	static const char *const words[] = { "ok", "warning", "failed" };

	has_failed |= health == HEALTH_FAILED;
	if (results) {
		json_array_append_new(results,
				      json_pack("{ss ss so ss* ss*}", "name", name, "status",
						words[health], "found", json_text(found), "cost",
						cost, "cure", cure));
	} else {
		print_line(name, words[health], found);
		print_line("", "cost:", cost);
		print_line("", "cure:", cure);
		fflush(stdout);
	}
	free(found);
}

int doctor_main(int argc __attribute__((unused)), char **argv)
{
	const char *as_json = NULL, *listens = NULL, *port_text = "4791", *seconds = NULL;
	const struct own_option options[] = {
		{ "json", NULL, "print one object", &as_json },
		{ "listen", NULL, "answer one test from another host; HOST is this one's address",
		  &listens },
		{ "port", "N", "the connection manager's port for that test (4791)", &port_text },
		{ "timeout", "TIME", "how long to wait for the other host (5s; 300s with --listen)",
		  &seconds },
	};
	const struct usage usage = {
		.operands = "[HOST[:PORT]]",
		.description = "Says what this host offers RDMA, what each lack costs, and how to "
			       "cure it.\n"
			       "With HOST, also tests the path to it.",
		.options = options,
		.option_count = ARRAY_SIZE(options),
		.mixes = true,
	};
	char **operands = options_parse(&usage, argv);
	uint16_t port = (uint16_t)option_number("port", port_text, 1, UINT16_MAX);
	uint64_t timeout_ns = option_time("timeout", seconds, 100 * NS_PER_MS, 86400 * NS_PER_S)
				      ?: NS_PER_S * (listens ? 300 : 5);
	char host[HOST_BYTES];

	if (operands[0] && operands[1])
		cli_fail(EXIT_USAGE, "unexpected argument '%s'; name one host", operands[1]);
	if (listens && !operands[0])
		cli_fail(EXIT_USAGE,
			 "name this host's address, as in `adverb doctor --listen 192.0.2.2`");
	if (operands[0] && !parse_host_port(operands[0], host, &port))
		cli_fail(EXIT_USAGE, "'%s' is not HOST, HOST:PORT or [IPV6]:PORT", operands[0]);
	results = as_json ? json_array() : NULL;
	examine_system();
	examine_locked_memory(examine_devices());
	if (operands[0])
		(listens ? answer_examination : examine_path)(host, port, timeout_ns);
	if (results)
		json_print(json_pack("{si so}", "version", JSON_VERSION, "results", results));
	return has_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
