/* `adverb devices`: lists the ports of the RDMA devices, by plain verbs. */
#include <arpa/inet.h>
#include <endian.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"

static const char *state_name(enum ibv_port_state state)
{
	static const char *const names[] = {
		[IBV_PORT_NOP] = "unknown",   [IBV_PORT_DOWN] = "down",
		[IBV_PORT_INIT] = "init",     [IBV_PORT_ARMED] = "armed",
		[IBV_PORT_ACTIVE] = "active", [IBV_PORT_ACTIVE_DEFER] = "deferred",
	};

	return names[(size_t)state < ARRAY_SIZE(names) ? state : IBV_PORT_NOP];
}

static int describe_port(struct ibv_context *context, uint8_t number, json_t *ports)
{
	char gid_text[INET6_ADDRSTRLEN], guid_text[sizeof("0123456789abcdef")];
	struct ibv_port_attr port;
	union ibv_gid gid;
	int error = ibv_query_port(context, number, &port);

	if (error)
		return error;
	/* An Ethernet port with no address has no GID. */
	if (ibv_query_gid(context, number, 0, &gid))
		memset(&gid, 0, sizeof(gid));
	inet_ntop(AF_INET6, gid.raw, gid_text, sizeof(gid_text));
	snprintf(guid_text, sizeof(guid_text), "%016llx",
		 (unsigned long long)be64toh(ibv_get_device_guid(context->device)));
	if (json_array_append_new(
		    ports, json_pack("{ss si ss ss si si ss ss}", "device",
				     ibv_get_device_name(context->device), "port", number, "state",
				     state_name(port.state), "link_layer",
				     port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet"
										: "InfiniBand",
				     "mtu_bytes", 128 << port.active_mtu, "lid", port.lid, "gid",
				     gid_text, "node_guid", guid_text)))
		return ENOMEM;
	return 0;
}

static int describe_device(struct ibv_device *device, json_t *ports)
{
	struct ibv_context *context = ibv_open_device(device);
	struct ibv_device_attr attributes;
	int error;

	if (!context)
		return errno;
	error = ibv_query_device(context, &attributes);
	for (int number = 1; !error && number <= attributes.phys_port_cnt; number++)
		error = describe_port(context, (uint8_t)number, ports);
	ibv_close_device(context);
	return error;
}

/* One device that cannot be opened does not hide the others. */
static int describe_devices(json_t *ports)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	int exit_code = EXIT_SUCCESS;

	/* rdma-core's word for a kernel without RDMA, and so for no cards. */
	if (!devices && errno == ENOSYS)
		return EXIT_SUCCESS;
	if (!devices)
		cli_fail(EXIT_FAILURE, "cannot list the RDMA devices: %s", strerror(errno));
	for (struct ibv_device **device = devices; *device; device++) {
		int error = describe_device(*device, ports);

		if (error) {
			cli_note("cannot query %s: %s", ibv_get_device_name(*device),
				 strerror(error));
			exit_code = EXIT_FAILURE;
		}
	}
	ibv_free_device_list(devices);
	return exit_code;
}

static const char *text_of(const json_t *port, const char *key)
{
	return json_string_value(json_object_get(port, key));
}

static int number_of(const json_t *port, const char *key)
{
	return (int)json_integer_value(json_object_get(port, key));
}

static void print_table(const json_t *ports)
{
	const json_t *port;
	size_t i;

	printf("%-12s %4s  %-8s %-10s %5s %6s  %s\n", "DEVICE", "PORT", "STATE", "LINK", "MTU",
	       "LID", "GID");
	json_array_foreach(ports, i, port)
		printf("%-12s %4d  %-8s %-10s %5d %6d  %s\n", text_of(port, "device"),
		       number_of(port, "port"), text_of(port, "state"), text_of(port, "link_layer"),
		       number_of(port, "mtu_bytes"), number_of(port, "lid"), text_of(port, "gid"));
}

int devices_main(int argc __attribute__((unused)), char **argv)
{
	const char *as_json = NULL;
	const struct own_option option = { "json", NULL, "print an array of objects", &as_json };
	const struct usage usage = {
		.description = "Lists each port of each RDMA device. --devices defaults to auto.",
		.options = &option,
		.option_count = 1,
	};
	json_t *ports;
	int exit_code;

	options_parse(&usage, argv);
	ports = json_array();
	exit_code = describe_devices(ports);
	if (as_json) {
		json_print(json_incref(ports));
	} else if (json_array_size(ports)) {
		print_table(ports);
	} else if (exit_code == EXIT_SUCCESS) {
		cli_note("no RDMA card found; --devices software lists the software device");
	}
	json_decref(ports);
	return exit_code;
}
