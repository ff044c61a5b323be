/* `adverb serve`: runs the server of checkpoints and files until it is told to stop. */
#include <adverb/server.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"
#include "cli/ssh.h"

static struct {
	const char *listen, *key, *encrypt, *no_encrypt, *keep, *memory, *device, *pool, *threads,
		*clients, *far_end;
} given;

static const struct own_option options[] = {
	{ "listen", "ADDRESS", "and perhaps :PORT; default 127.0.0.1:18791", &given.listen },
	{ "key", "FILE", "admit those who have this key; default: see `adverb help keygen`",
	  &given.key },
	{ "encrypt", NULL, "fail without a key; with one it is the default", &given.encrypt },
	{ "no-encrypt", NULL, "let clients that ask for it send data in the clear",
	  &given.no_encrypt },
	{ "keep", "N", "keep the latest N checkpoints of each job; default: all", &given.keep },
	{ "memory", "SIZE", "hold checkpoints in that much RAM, and not on disk", &given.memory },
	{ "device", "NAME", "default: the one that has the address", &given.device },
	{ "pool", "SIZE", "for data on its way; default 32M", &given.pool },
	{ "threads", "N", "for I/O; default 8", &given.threads },
	{ "clients", "N", "at once; default 1024", &given.clients },
	{ "far-end", NULL, "what `adverb cp` starts by ssh; it takes no DIR", &given.far_end },
};

static struct adv_server *server;

static void on_signal(int number)
{
	(void)number;
	adv_server_stop(server); /* NOLINT(bugprone-signal-handler): it is made for this */
}

static void on_notice(void *context, const char *text)
{
	(void)context;
	cli_note("%s", text);
}

static void handle_stop_signals(void (*handler)(int))
{
	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = handler }, NULL);
	sigaction(SIGINT, &(struct sigaction){ .sa_handler = handler }, NULL);
}

static void prepare_process(void)
{
	struct rlimit files;

	if (!getrlimit(RLIMIT_NOFILE, &files))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	/* Neither a closed log nor a file beyond `ulimit -f` may end the server. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
}

static int serve(const char *directory)
{
	const struct adv_server_options *chosen =
		ADV_OPTIONS(adv_server_options, .directory = directory, .listen = given.listen,
			    .key_file = given.key, .device = given.device, .on_notice = on_notice,
			    .memory_bytes = option_size("memory", given.memory),
			    .pool_bytes = option_size("pool", given.pool),
			    .keep = (uint32_t)option_number("keep", given.keep, 1, UINT32_MAX),
			    .threads = (uint32_t)option_number("threads", given.threads, 1, 256),
			    .clients = (uint32_t)option_number("clients", given.clients, 1, 65536),
			    .flags = key_flags(given.key, given.encrypt, given.no_encrypt));
	const struct adv_server_info *info;
	int result;

	require_success(adv_server_create(chosen, &server));
	handle_stop_signals(on_signal);
	info = adv_server_query(server);
	printf("listening on %s, with device %s, a pool of %g MiB and room for %u clients\n",
	       info->address, info->device, (double)info->pool_bytes / MIB, info->clients);
	fflush(stdout);
	result = adv_server_run(server);
	if (result)
		cli_note("%s", adv_last_error());
	handle_stop_signals(SIG_IGN);
	adv_server_destroy(server);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}

int serve_main(int argc, char **argv)
{
	static const struct usage usage = {
		.operands = "DIR",
		.description =
			"Stores checkpoints and files in DIR, until SIGTERM. Without a key it "
			"admits only\nthis user on this host.",
		.options = options,
		.option_count = ARRAY_SIZE(options),
		.mixes = true,
	};
	char **operands = options_parse(&usage, argv);

	(void)argc;
	prepare_process();
	if (given.far_end)
		return ssh_serve(given.no_encrypt ? ADV_STORE_NO_ENCRYPT : 0);
	return serve(only_operand(operands, "directory to serve"));
}
