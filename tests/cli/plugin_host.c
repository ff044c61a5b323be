/*
 * usage: plugin-host PLUGIN [deep]
 * Runs a plug-in, with RTLD_DEEPBIND if asked to. It does not link libibverbs itself.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

const char *owner(void);

const char *owner(void)
{
	return "the host";
}

int main(int argc, char **argv)
{
	void *plugin = dlopen(argv[1], RTLD_LAZY | (argc > 2 ? RTLD_DEEPBIND : 0));
	void (*run)(void) = plugin ? dlsym(plugin, "run") : NULL;
	const char *error = dlerror();

	if (!run || error)
		errx(EXIT_FAILURE, "%s", error);
	run();
	return dlclose(plugin);
}
