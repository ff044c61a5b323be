/* Both ends of a copy that starts its own server by ssh. */
#include "cli/ssh.h"

#include <adverb/server.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/value.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/remote.h"
#include "cli/shell.h"

/* A login script may print anything before it. */
#define GREETING "adverb-far-end "
#define NOT_FOUND 127 /* the exit code of a shell */

static pid_t ssh;
static int to_ssh = -1;
static char key_path[32], address[HOST_BYTES];

/* Returns the descriptor of a file in memory, which `key_path` then names. */
static int make_key_file(void)
{
	int fd = memfd_create("adverb-key", MFD_CLOEXEC);

	if (fd < 0)
		cli_fail(EXIT_FAILURE, "cannot hold a key in memory: %m");
	snprintf(key_path, sizeof(key_path), "/proc/self/fd/%d", fd);
	return fd;
}

/* For the far shell, which is to expand nothing but a tilde in front. */
static char *quote_command(const char *program)
{
	bool is_at_home = !strncmp(program, "~/", 2);
	char *quoted = shell_quote(program + (is_at_home ? 2 : 0));
	char *command = cli_format("exec %s%s serve --far-end --no-encrypt", is_at_home ? "~/" : "",
				   quoted);

	free(quoted);
	return command;
}

/* Returns ssh's output. ADVERB_SSH is a command of the shell, as GIT_SSH_COMMAND is. */
static FILE *spawn(char *destination, uint16_t port, const char *program)
{
	const char *variable = getenv("ADVERB_SSH");
	char *option = port ? cli_format("-p %u", port) : NULL, *command = quote_command(program);
	char *script = cli_format("%s -T %s -- \"$@\"",
				  variable && *variable ? variable : "exec ssh", option ?: "");
	posix_spawn_file_actions_t actions;
	int input[2], output[2], error;

	if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC))
		cli_fail(EXIT_FAILURE, "cannot start ssh: %m");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
	error = posix_spawn(&ssh, "/bin/sh", &actions, NULL,
			    (char *[]){ "sh", "-c", script, "sh", destination, command, NULL },
			    environ);
	if (error)
		cli_fail(EXIT_FAILURE, "cannot start ssh: %s", strerror(error));
	posix_spawn_file_actions_destroy(&actions);
	close(input[0]);
	close(output[1]);
	to_ssh = input[1];
	free(script);
	free(command);
	free(option);
	return fdopen(output[0], "r");
}

static int await_ssh(void)
{
	int status = 0;

	close(to_ssh);
	waitpid(ssh, &status, 0);
	ssh = 0;
	return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool read_greeting(FILE *output)
{
	char line[1024];

	while (output && fgets(line, sizeof(line), output)) {
		const char *found = strstr(line, GREETING);
		int key_at = 0;

		if (found && sscanf(found, GREETING "%255s %n", address, &key_at) == 1 && key_at)
			return dprintf(make_key_file(), "%s", found + key_at) > 0;
	}
	return false;
}

void ssh_start(const char *server, const char *program, struct adv_store_options *options)
{
	const char *at = strrchr(server, '@'), *host_and_port = at ? at + 1 : server;
	char host[HOST_BYTES], *destination;
	uint16_t port = 0;
	FILE *output;

	if (!parse_host_port(host_and_port, host, &port) || !*host)
		cli_fail(EXIT_USAGE, "'%s' is not [USER@]HOST[:PORT], as ssh needs it", server);
	destination = cli_format("%.*s%s", (int)(host_and_port - server), server, host);
	output = spawn(destination, port, program);
	free(destination);
	if (!read_greeting(output))
		cli_fail(EXIT_FAILURE, "ssh did not start `%s serve` on %s%s", program, host,
			 await_ssh() == NOT_FOUND ? "; install ssh here and adverb there, or say "
						    "where it is with --remote-adverb"
						  : "");
	fclose(output);
	options->server = address;
	options->key_file = key_path;
}

void ssh_stop(void)
{
	if (ssh)
		await_ssh();
}

/* The end of its input is the end of the command that started it, however that came. */
static void *watch_input(void *server)
{
	while (read(STDIN_FILENO, &(char){ 0 }, 1) > 0)
		continue;
	adv_server_stop(server);
	adv_server_stop(server);
	return NULL;
}

int ssh_serve(uint32_t flags)
{
	char own[HOST_BYTES], key[128] = "", *listen;
	int key_fd = make_key_file(), result;
	struct adv_server *server;
	pthread_t watcher;

	if (sscanf(getenv("SSH_CONNECTION") ?: "", "%*s %*s %255s", own) != 1)
		cli_fail(EXIT_USAGE, "--far-end is for `adverb cp`, which starts it by ssh");
	listen = cli_format("[%s]:0", own);
	require_success(adv_key_write(key_fd));
	require_success(
		adv_server_create(ADV_OPTIONS(adv_server_options, .listen = listen,
					      .key_file = key_path, .pool_bytes = 8 << 20,
					      .clients = 1, .flags = flags | ADV_SERVER_ANY_PATH),
				  &server));
	free(listen);
	if (pread(key_fd, key, sizeof(key) - 1, 0) <= 0 ||
	    pthread_create(&watcher, NULL, watch_input, server))
		cli_fail(EXIT_FAILURE, "cannot set the far end up");
	printf("\n" GREETING "%s %s", adv_server_query(server)->address, key);
	fflush(stdout);
	result = adv_server_run(server);
	if (result)
		cli_note("%s", adv_last_error());
	pthread_cancel(watcher);
	pthread_join(watcher, NULL);
	adv_server_destroy(server);
	return result ? EXIT_FAILURE : EXIT_SUCCESS;
}
