/* Finds the device library and composes the variables that make the loader preload it. */
#include "cli/preload.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/util.h"
#include "cli/message.h"

#define DEVICE_LIBRARY "libadverb-device.so"
#define VERBS_LIBRARY "libibverbs.so"

/* What known runtimes need. docs/cli.md has the same table. */
static const struct need {
	const char *variable, *value;
	enum {
		ADD_TO_LIST,
		/* The user's value stays, and on cards the runtime's own default. */
		DEFAULT_ON_SOFTWARE,
	} how;
} needs[] = {
	/* AddressSanitizer otherwise ends a program in which any library is loaded before its own.
	 */
	{ "ASAN_OPTIONS", "verify_asan_link_order=0", ADD_TO_LIST },
	/* ThreadSanitizer sees the device's copies, but not its locks. It sees neither of a card.
	 */
	{ "TSAN_OPTIONS", "ignore_noninstrumented_modules=1", ADD_TO_LIST },
	/* A strong fence READs with a key that only mlx5 cards have; Open MPI 5's osc ucx then
	   hangs. */
	{ "UCX_FENCE_MODE", "weak", DEFAULT_ON_SOFTWARE },
	/* An older UCX, such as 1.13, would warn of that variable on standard output. */
	{ "UCX_WARN_UNUSED_ENV_VARS", "n", DEFAULT_ON_SOFTWARE },
	/* Open MPI 5's btl ofi would take libfabric's rxd, and hang there. The list is Debian's. */
	{ "OMPI_MCA_btl", "^uct,openib,ofi", DEFAULT_ON_SOFTWARE },
};

/* Also LD_PRELOAD, LD_LIBRARY_PATH, FI_PROVIDER_PATH and the closing NULL. */
static const char *names[SETTING_COUNT + ARRAY_SIZE(needs) + 4];
static size_t name_count;

static const char *value_of(const char *name)
{
	const char *value = getenv(name);

	return value ? value : "";
}

/* Frees `value`. */
static void set_variable(const char *name, char *value)
{
	cli_set_variable(name, value);
	names[name_count++] = name;
}

/* Adds to a colon-separated list, which it replaces. */
static void append(char **list, const char *entry)
{
	char *longer = cli_format("%s%s%s", *list, **list && *entry ? ":" : "", entry);

	free(*list);
	*list = longer;
}

/* PREFIX/lib, for this executable in PREFIX/bin. */
static char *find_library_directory(void)
{
	char executable[PATH_MAX];
	const char *prefix;

	if (!realpath("/proc/self/exe", executable))
		cli_fail(EXIT_FAILURE, "cannot find my own executable (%s); is /proc mounted?",
			 strerror(errno));
	prefix = dirname(dirname(executable));
	return cli_format("%s/lib", strcmp(prefix, "/") != 0 ? prefix : "");
}

/* The loader splits its variables at some characters, expands some words, and knows no quoting. */
static void check_loader_can_name(const char *directory)
{
	static const char *const special[] = { ":", "$ORIGIN", "$LIB", "$PLATFORM", "${" };
	const char *found = strchr(directory, ' ') && strchr(directory, ';') ? ";" : NULL;

	for (size_t i = 0; i < ARRAY_SIZE(special); i++)
		if (strstr(directory, special[i]))
			found = special[i];
	if (found)
		cli_fail(EXIT_FAILURE,
			 "the dynamic loader cannot preload from '%s', because of the '%s'; "
			 "move adverb to a path without it",
			 directory, found);
}

/*
 * The device goes after the user's libraries, so that one which wraps verbs calls still sees them,
 * but before libibverbs itself. It replaces the device of any outer `adverb run`.
 */
static void set_preload(const char *device)
{
	char *old = cli_format("%s", value_of("LD_PRELOAD")), *list = cli_format("%s", ""), *rest;

	for (char *entry = strtok_r(old, ": ", &rest); entry; entry = strtok_r(NULL, ": ", &rest)) {
		const char *slash = strrchr(entry, '/'), *file = slash ? slash + 1 : entry;

		if (!strncmp(file, VERBS_LIBRARY, strlen(VERBS_LIBRARY))) {
			append(&list, device);
			device = "";
		}
		if (strcmp(file, DEVICE_LIBRARY) != 0)
			append(&list, entry);
	}
	append(&list, device);
	set_variable("LD_PRELOAD", list);
	free(old);
}

static void put_first(const char *variable, const char *directory)
{
	const char *old = value_of(variable);
	size_t length = strlen(directory);
	bool is_first = strcspn(old, ":") == length && !strncmp(old, directory, length);
	char *list = cli_format("%s", is_first ? "" : directory);

	append(&list, old);
	set_variable(variable, list);
}

static void meet_need(const struct need *need)
{
	const char *devices = value_of(settings[SETTING_DEVICES].variable);

	if (need->how == DEFAULT_ON_SOFTWARE &&
	    (!strcmp(devices, "cards") || !strcmp(devices, "auto")))
		return;

	char *value = cli_format("%s", value_of(need->variable));

	if (need->how == ADD_TO_LIST ? !strstr(value, need->value) : !*value)
		append(&value, need->value);
	set_variable(need->variable, value);
}

static void set_settings(void)
{
	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		if (setting_value(id))
			set_variable(settings[id].variable, cli_format("%s", setting_value(id)));
		else if (id == SETTING_DEVICES)
			set_variable(settings[id].variable, cli_format("software"));
	}
}

const char *const *preload_set_variables(void)
{
	char *directory = find_library_directory();
	char *device = cli_format("%s/" DEVICE_LIBRARY, directory);
	char *providers = cli_format("%s/libfabric", directory);

	if (access(device, R_OK))
		cli_fail(EXIT_FAILURE, "cannot read '%s' (%s); keep adverb's bin and lib together",
			 device, strerror(errno));
	check_loader_can_name(directory);
	name_count = 0;
	/* A space separates entries in LD_PRELOAD, but not in LD_LIBRARY_PATH. */
	if (strchr(directory, ' ')) {
		set_preload(DEVICE_LIBRARY);
		put_first("LD_LIBRARY_PATH", directory);
	} else {
		set_preload(device);
	}
	put_first("FI_PROVIDER_PATH", providers);
	for (size_t i = 0; i < ARRAY_SIZE(needs); i++)
		meet_need(&needs[i]);
	set_settings();
	free(providers);
	free(device);
	free(directory);
	return names;
}
