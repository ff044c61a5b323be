/* A plug-in that reaches the device in each way that one can, and prints the device's name. */
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *owner(void);
void run(void);

/* The host has one too. */
const char *owner(void)
{
	return "the plug-in";
}

static __typeof__(ibv_open_device) *volatile open_device = ibv_open_device;

static __typeof__(ibv_close_device) *volatile replaced = ibv_close_device;

static int close_nothing(struct ibv_context *context)
{
	return !context;
}

static __attribute__((constructor)) void replace(void)
{
	replaced = close_nothing;
}

void run(void)
{
	void *handles[] = { RTLD_DEFAULT, dlopen("libibverbs.so.1", RTLD_NOW) };
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !devices[0])
		errx(EXIT_FAILURE, "no device");
	if (!open_device(devices[0]))
		err(EXIT_FAILURE, "cannot open the device through a pointer");
	if (replaced != close_nothing)
		errx(EXIT_FAILURE, "a pointer has lost what the constructor gave it");
	for (int i = 0; i < 2; i++)
		if (dlsym(handles[i], "ibv_open_device") != open_device)
			errx(EXIT_FAILURE, "lookup %d gives another function", i);
	if (access(devices[0]->ibdev_path, R_OK))
		err(EXIT_FAILURE, "cannot see %s", devices[0]->ibdev_path);
	if (!rdma_create_event_channel())
		err(EXIT_FAILURE, "cannot reach the connection manager");
	if (strcmp(ibv_node_type_str(IBV_NODE_CA), "InfiniBand channel adapter") != 0)
		errx(EXIT_FAILURE, "cannot reach the functions that rdma-core keeps");
	printf("%s, by %s\n", ibv_get_device_name(devices[0]), owner());
}
