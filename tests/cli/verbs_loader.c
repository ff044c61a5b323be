/*
 * usage: verbs-loader LIBRARY dlsym|dlvsym
 * Loads libibverbs at run time, as NCCL does, uses the first device, and prints its name.
 */
#include <dlfcn.h>
#include <err.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LOADED(function) ((__typeof__(function) *)look_up(#function))

static void *library;
static bool by_version;

static void *look_up(const char *name)
{
	void *function = by_version ? dlvsym(library, name, "IBVERBS_1.1") : dlsym(library, name);

	if (!function)
		errx(EXIT_FAILURE, "no %s: %s", name, dlerror());
	return function;
}

int main(int argc, char **argv)
{
	struct ibv_device **devices;
	struct ibv_context *context;
	struct ibv_pd *pd;

	if (argc != 3)
		errx(2, "usage: verbs-loader LIBRARY dlsym|dlvsym");
	by_version = !strcmp(argv[2], "dlvsym");
	library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
	if (!library)
		errx(EXIT_FAILURE, "%s", dlerror());
	devices = LOADED(ibv_get_device_list)(NULL);
	if (!devices || !devices[0]) {
		/* Standard error is left to what the device says. */
		printf("no device list: %s\n", devices ? "it is empty" : strerror(errno));
		return EXIT_FAILURE;
	}
	context = LOADED(ibv_open_device)(devices[0]);
	pd = context ? LOADED(ibv_alloc_pd)(context) : NULL;
	if (!pd || LOADED(ibv_dealloc_pd)(pd) || LOADED(ibv_close_device)(context))
		err(EXIT_FAILURE, "cannot use the device");
	puts(LOADED(ibv_get_device_name)(devices[0]));
	LOADED(ibv_free_device_list)(devices);
	return dlclose(library);
}
