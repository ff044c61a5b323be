/* An event channel's descriptor, and ids that move between channels. */
#include "rig.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READERS 4

static struct rdma_cm_id *cause_event(void)
{
	struct rdma_cm_id *id = make_id(client_channel, RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address(HERE, PORT), DEADLINE_MS));
	return id;
}

TEST(it_is_a_character_device_that_closes_on_exec)
{
	struct stat status;

	assert_ok(fstat(client_channel->fd, &status));
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(fcntl(client_channel->fd, F_GETFD), FD_CLOEXEC);
}

TEST(it_is_readable_exactly_while_events_wait)
{
	assert_false(is_readable(client_channel->fd, 0));
	for (int i = 0; i < 50; i++)
		cause_event();
	for (int i = 0; i < 50; i++)
		expect(client_channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_false(is_readable(client_channel->fd, 0));
}

TEST(each_event_is_an_edge_for_epoll)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	assert_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, client_channel->fd, &event));
	for (int i = 0; i < 3; i++) {
		assert_int_equal(epoll_wait(epoll, &event, 1, 0), 0);
		cause_event();
		assert_int_equal(epoll_wait(epoll, &event, 1, DEADLINE_MS), 1);
	}
	close(epoll);
}

TEST(a_nonblocking_channel_does_not_wait)
{
	struct rdma_cm_event *event;

	assert_ok(fcntl(client_channel->fd, F_SETFL, O_NONBLOCK));
	assert_fails(rdma_get_cm_event(client_channel, &event), EAGAIN);
	cause_event();
	expect(client_channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static atomic_int finished, reader_tid;

/* Returns errno. */
static void *read_event(void *channel)
{
	struct rdma_cm_event *event;

	reader_tid = gettid();

	intptr_t error = rdma_get_cm_event(channel, &event) ? errno : rdma_ack_cm_event(event);

	finished++;
	return (void *)error;
}

static pthread_t start_reader(struct rdma_event_channel *channel)
{
	pthread_t thread;

	finished = 0;
	reader_tid = 0;
	assert_int_equal(pthread_create(&thread, NULL, read_event, channel), 0);
	return thread;
}

/* Not by an address, which librdmacm copies into the id both here and in the reader. */
static void cause_event_for_reader(void)
{
	struct rdma_cm_id *id = make_id(server_channel, RDMA_PS_TCP);

	assert_ok(rdma_resolve_addr(id, NULL, address(HERE, PORT), DEADLINE_MS));
	expect(server_channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_ok(rdma_migrate_id(id, client_channel));
	assert_ok(rdma_resolve_route(id, DEADLINE_MS));
}

static intptr_t result_of(pthread_t thread)
{
	void *result;

	assert_int_equal(pthread_join(thread, &result), 0);
	return (intptr_t)result;
}

static void do_nothing(int signal_number)
{
	(void)signal_number;
}

static void pester(pthread_t thread, int flags, int times)
{
	struct sigaction action = { .sa_handler = do_nothing, .sa_flags = flags };

	assert_ok(sigaction(SIGUSR1, &action, NULL));
	for (; times && !finished; times--) {
		pthread_kill(thread, SIGUSR1);
		usleep(1000);
	}
}

TEST(a_signal_interrupts_the_wait)
{
	pthread_t reader = start_reader(client_channel);

	pester(reader, 0, DEADLINE_MS);
	assert_int_equal(result_of(reader), EINTR);
}

TEST(a_restarting_signal_does_not)
{
	pthread_t reader = start_reader(client_channel);

	pester(reader, SA_RESTART, 20);
	cause_event_for_reader();
	assert_int_equal(result_of(reader), 0);
}

TEST(every_waiting_thread_gets_an_event)
{
	pthread_t readers[READERS];

	for (int i = 0; i < READERS; i++)
		readers[i] = start_reader(client_channel);
	usleep(10000);
	for (int i = 0; i < READERS; i++)
		cause_event_for_reader();
	for (int i = 0; i < READERS; i++)
		assert_int_equal(result_of(readers[i]), 0);
}

static bool reader_is_blocked(void)
{
	char path[64], text[32] = "";

	snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", reader_tid);

	FILE *file = fopen(path, "re");

	if (!file)
		return false;

	bool blocked = fgets(text, sizeof(text), file) && strtol(text, NULL, 10) == SYS_recvfrom;

	fclose(file);
	return blocked;
}

/* A byte sent through a duplicate stands for an event that was withdrawn before the reader ran. */
static void close_under_a_reader(bool reuse_number)
{
#ifdef __SANITIZE_THREAD__
	skip(); /* it reports the race that is the subject here */
#endif
	struct rdma_event_channel *channel = rdma_create_event_channel(), *next = NULL;
	struct rdma_cm_event *event;

	assert_non_null(channel);

	struct rdma_event_channel closed = *channel;
	int duplicate = dup(channel->fd);
	pthread_t reader = start_reader(&closed);

	for (int waited_ms = 0; !reader_is_blocked(); waited_ms++) {
		assert_true(waited_ms < DEADLINE_MS);
		usleep(1000);
	}
	rdma_destroy_event_channel(channel);
	assert_fails(rdma_get_cm_event(&closed, &event), EBADF);
	if (reuse_number) {
		next = rdma_create_event_channel();
		assert_non_null(next);
		assert_int_equal(next->fd, closed.fd);
		assert_ok(rdma_resolve_addr(make_id(next, RDMA_PS_TCP), NULL, address(HERE, PORT),
					    DEADLINE_MS));
	}
	assert_int_equal(send(duplicate, "", 1, 0), 1);
	pester(reader, 0, DEADLINE_MS);
	assert_int_equal(result_of(reader), EINTR);
	close(duplicate);
	if (next) {
		destroy_id(expect(next, RDMA_CM_EVENT_ADDR_RESOLVED, 0).event.id);
		rdma_destroy_event_channel(next);
	}
}

TEST(a_wait_outlasts_the_closing_of_its_channel)
{
	close_under_a_reader(false);
}

TEST(a_wait_takes_no_event_of_the_next_channel_with_its_number)
{
	close_under_a_reader(true);
}

TEST(destroying_an_id_withdraws_its_events)
{
	struct rdma_cm_id *id = cause_event();

	assert_true(is_readable(client_channel->fd, DEADLINE_MS));
	destroy_id(id);
	assert_false(is_readable(client_channel->fd, 0));
}

TEST(an_id_migrates_with_its_events)
{
	struct rdma_cm_id *id = cause_event();

	assert_true(is_readable(client_channel->fd, DEADLINE_MS));
	assert_ok(rdma_migrate_id(id, server_channel));
	assert_false(is_readable(client_channel->fd, 0));
	assert_ptr_equal(expect(server_channel, RDMA_CM_EVENT_ADDR_RESOLVED, 0).event.id, id);
	assert_ok(rdma_migrate_id(id, NULL));
	assert_ok(rdma_resolve_route(id, DEADLINE_MS));
	assert_int_equal(id->event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

TEST(a_listener_migrates_with_its_unread_requests)
{
	struct rdma_cm_id *listener = make_listener(RDMA_PS_TCP, HERE, PORT);

	assert_ok(rdma_connect(make_client(RDMA_PS_TCP, HERE, PORT), NULL));
	assert_true(is_readable(server_channel->fd, DEADLINE_MS));
	assert_ok(rdma_migrate_id(listener, client_channel));
	assert_ok(rdma_reject(expect(client_channel, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id,
			      NULL, 0));
}

TEST(a_descriptor_that_takes_a_channels_place_is_left_alone)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	char text[16] = "";
	int ends[2];

	assert_non_null(channel);
	assert_ok(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
	assert_ok(dup2(ends[1], channel->fd));
	assert_int_equal(write(channel->fd, "not a command", 13), 13);
	assert_int_equal(recv(ends[0], text, sizeof(text), MSG_DONTWAIT), 13);
	assert_string_equal(text, "not a command");
	rdma_destroy_event_channel(channel);
	close(ends[0]);
	close(ends[1]);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(it_is_a_character_device_that_closes_on_exec),
		CASE(it_is_readable_exactly_while_events_wait),
		CASE(each_event_is_an_edge_for_epoll),
		CASE(a_nonblocking_channel_does_not_wait),
		CASE(a_signal_interrupts_the_wait),
		CASE(a_restarting_signal_does_not),
		CASE(every_waiting_thread_gets_an_event),
		CASE(a_wait_outlasts_the_closing_of_its_channel),
		CASE(a_wait_takes_no_event_of_the_next_channel_with_its_number),
		CASE(destroying_an_id_withdraws_its_events),
		CASE(an_id_migrates_with_its_events),
		CASE(a_listener_migrates_with_its_unread_requests),
		CASE(a_descriptor_that_takes_a_channels_place_is_left_alone),
	};

	rig_start(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
