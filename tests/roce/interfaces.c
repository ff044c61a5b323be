/* A device follows its network interface. Runs on the host of tests/shell/within.sh. */
#include "../unit.h"

#include <infiniband/verbs.h>
#include <poll.h>
#include <stdlib.h>

#define DEADLINE_MS 10000
#define ip(arguments) assert_int_equal(system("ip " arguments), 0)

static struct ibv_context *context;

static int open_interface(__attribute__((unused)) void **state)
{
	struct ibv_device **devices;

	assert_non_null(getenv("ADVERB_TEST_HOST"));
	ip("link add flip type veth peer name flop");
	if (!system("test -d /proc/sys/net/ipv6"))
		ip("link set flip addrgenmode none");
	ip("address add 198.51.100.1/24 dev flip && ip link set flop up && ip link set flip up");
	assert_int_equal(system("timeout 10 sh -c 'until ip link show flip | grep -q \"state UP\"; "
				"do sleep 0.02; done'"),
			 0);
	devices = ibv_get_device_list(NULL);
	for (size_t i = 0; devices[i]; i++)
		if (!strcmp(ibv_get_device_name(devices[i]), "adv_flip"))
			context = ibv_open_device(devices[i]);
	ibv_free_device_list(devices);
	return !context;
}

static void expect(enum ibv_event_type type)
{
	struct pollfd watch = { .fd = context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	assert_int_equal(poll(&watch, 1, DEADLINE_MS), 1);
	assert_int_equal(ibv_get_async_event(context, &event), 0);
	ibv_ack_async_event(&event);
	assert_int_equal(event.event_type, type);
	assert_int_equal(event.element.port_num, 1);
}

static struct ibv_port_attr port(void)
{
	struct ibv_port_attr attributes;

	assert_int_equal(ibv_query_port(context, 1, &attributes), 0);
	return attributes;
}

static uint8_t last_byte_of_gid(int index)
{
	union ibv_gid gid;

	assert_int_equal(ibv_query_gid(context, 1, index, &gid), 0);
	return gid.raw[15];
}

TEST(the_port_goes_down_and_up_with_the_interface_and_takes_its_mtu)
{
	assert_int_equal(port().active_mtu, IBV_MTU_1024);
	ip("link set flip down");
	expect(IBV_EVENT_PORT_ERR);
	assert_int_equal(port().state, IBV_PORT_DOWN);
	ip("link set flip mtu 9000 up");
	expect(IBV_EVENT_PORT_ACTIVE);
	assert_int_equal(port().state, IBV_PORT_ACTIVE);
	assert_int_equal(port().active_mtu, IBV_MTU_4096);
}

TEST(an_address_keeps_its_index_while_others_come_and_go)
{
	ip("address add 203.0.113.7/24 dev flip");
	expect(IBV_EVENT_GID_CHANGE);
	ip("address delete 198.51.100.1/24 dev flip");
	expect(IBV_EVENT_GID_CHANGE);
	assert_int_equal(last_byte_of_gid(0), 0);
	assert_int_equal(last_byte_of_gid(1), 7);
}

TEST(a_lost_carrier_takes_the_port_down)
{
	ip("link set flop down");
	expect(IBV_EVENT_PORT_ERR);
}

TEST(a_device_outlives_its_interface)
{
	ip("link delete flip");
	expect(IBV_EVENT_GID_CHANGE);
	assert_int_equal(port().state, IBV_PORT_DOWN);
	assert_int_equal(ibv_close_device(context), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_port_goes_down_and_up_with_the_interface_and_takes_its_mtu),
		cmocka_unit_test(an_address_keeps_its_index_while_others_come_and_go),
		cmocka_unit_test(a_lost_carrier_takes_the_port_down),
		cmocka_unit_test(a_device_outlives_its_interface),
	};

	return cmocka_run_group_tests(tests, open_interface, NULL);
}
