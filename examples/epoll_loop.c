/* The engine inside a program's own epoll loop, beside a socket that tells when to stop. */
#include <sys/epoll.h>

#include "example.h"

#define MESSAGES 5

static void send_and_leave(int fd)
{
	const struct adv_message *receipt;
	struct adv_engine *engine;
	struct adv_qp *qp;

	check(adv_engine_create(NULL, &engine));
	check(adv_qp_create(engine, NULL, &qp));
	check(adv_qp_connect_socket(qp, fd, TIMEOUT));
	for (int i = 0; i < MESSAGES; i++) {
		check(adv_send(qp, "tick", 4, 0));
		check(adv_receive(qp, &receipt, TIMEOUT));
		adv_buffer_release(receipt->buffer);
	}
	meet(fd);
	check(adv_engine_destroy(engine));
}

static void count(void *total, const struct adv_message *message)
{
	++*(int *)total;
	check(adv_send(message->qp, NULL, 0, 0));
}

static void watch(int epoll_fd, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	check_system(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

int main(void)
{
	int fd = start_child(send_and_leave), total = 0;
	int epoll_fd = check_system(epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
	struct adv_engine *engine;
	struct epoll_event event;
	struct adv_qp *qp;

	check(adv_engine_create(NULL, &engine));
	check(adv_qp_create(engine,
			    ADV_OPTIONS(adv_qp_options, .on_receive = count, .context = &total,
					.reply_room = 1),
			    &qp));
	check(adv_qp_connect_socket(qp, fd, TIMEOUT));
	watch(epoll_fd, check(adv_engine_fd(engine)));
	watch(epoll_fd, fd);
	/* One poll each time it is readable is the whole contract: the engine does the arming. */
	while (check_system(epoll_wait(epoll_fd, &event, 1, TIMEOUT / ADV_MILLISECOND),
			    "epoll_wait") &&
	       event.data.fd != fd)
		check(adv_engine_poll(engine));
	printf("%d messages\n", total);
	meet(fd);
	check(adv_engine_destroy(engine));
	return finish();
}
