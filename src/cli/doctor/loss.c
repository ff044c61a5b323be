/*
 * The caller sends datagrams of the full size, and the listener echoes and counts them. Only a few
 * are unanswered at a time, so no queue at either end overflows, however slow that end is.
 * The listener sends a datagram only in answer to one, and only to where the first came from.
 */
#include "cli/doctor/loss.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "cli/doctor/doctor.h"
#include "cli/message.h"

#define DATAGRAMS 1000U
#define WINDOW_DATAGRAMS 16U /* a stock socket holds twice as many */
#define RECEIVE_DEPTH 128
/* After this, and an answer that shows the listener to be running, the window moves on. */
#define SILENCE_NS (50 * NS_PER_MS)
/* For the last datagrams, which nothing orders before the last count. */
#define STRAGGLER_NS (200 * NS_PER_MS)
/* A card goes back and repeats all that followed a lost packet, and makes little headway from here.
 */
#define FAILING_PERCENT 1

struct counter {
	struct adv_qp *qp;
	struct adv_peer *sender; /* of the first datagram, on the listener */
	uint32_t received;
	bool echoes;
};

static void take_datagram(void *context, const struct adv_message *message)
{
	struct counter *counter = context;
	struct adv_request echo = { .data = message->data, .length = message->length };

	if (counter->received == DATAGRAMS || (counter->echoes && !counter->sender &&
					       adv_peer_from_message(message, &counter->sender)))
		return;
	echo.peer = counter->sender;
	counter->received += !counter->echoes || !adv_post(counter->qp, &echo);
}

static int open_counter(struct adv_engine *engine, struct counter *counter)
{
	return adv_qp_create(engine,
			     ADV_OPTIONS(adv_qp_options, .name = "loss", .transport = ADV_UD,
					 .on_receive = take_datagram, .context = counter,
					 .receive_depth = RECEIVE_DEPTH),
			     &counter->qp);
}

/* -EPROTO, without a message, if the next message has another size. */
static int receive(struct adv_qp *connection, void *data, uint32_t bytes, uint64_t timeout_ns)
{
	const struct adv_message *message;
	int error = adv_receive(connection, &message, timeout_ns);

	if (error)
		return error;
	if (message->length == bytes)
		memcpy(data, message->data, bytes);
	else
		error = -EPROTO;
	adv_buffer_release(message->buffer);
	return error;
}

static int ask_count(struct adv_qp *connection, bool is_last, uint32_t *count, uint64_t timeout_ns)
{
	uint32_t wire = is_last;
	int error = adv_send(connection, &wire, sizeof(wire), 0)
			    ?: receive(connection, &wire, sizeof(wire), timeout_ns);

	*count = be32toh(wire) < DATAGRAMS ? be32toh(wire) : DATAGRAMS;
	return error;
}

static int await_echoes(struct adv_engine *engine, const struct counter *counter, uint32_t count,
			uint64_t wait_ns)
{
	for (uint64_t end_ns = clock_now_ns() + wait_ns, now_ns;
	     counter->received < count && (now_ns = clock_now_ns()) < end_ns;) {
		int handled = adv_engine_wait(engine, end_ns - now_ns);

		if (handled < 0 && handled != -ETIMEDOUT)
			return handled;
	}
	return 0;
}

static int send_datagrams(struct adv_engine *engine, struct adv_qp *connection,
			  struct counter *counter, uint64_t timeout_ns)
{
	static const char payload[4096];
	uint32_t bytes = adv_qp_query(connection)->mtu_bytes, lost = 0, arrived;
	struct adv_address address;
	int error = receive(connection, &address, sizeof(address), timeout_ns)
			    ?: adv_qp_connect(counter->qp, &address);

	for (uint32_t sent = 1; sent <= DATAGRAMS && !error; sent++) {
		uint32_t due = sent - min_u32(sent, lost + WINDOW_DATAGRAMS);

		error = adv_send(counter->qp, payload, bytes, 0)
				?: await_echoes(engine, counter, due, SILENCE_NS);
		if (!error && counter->received < due) {
			error = ask_count(connection, false, &arrived, timeout_ns);
			lost = sent - min_u32(sent, counter->received);
		}
	}
	return error;
}

static void tell_loss(uint32_t arrived, uint32_t returned)
{
	double there = 100.0 * (DATAGRAMS - arrived) / DATAGRAMS;
	double back = returned < arrived ? 100.0 * (arrived - returned) / arrived : 0;

	if (returned == DATAGRAMS)
		doctor_says("loss", HEALTH_OK, cli_format("none of %u packets each way", DATAGRAMS),
			    NULL, NULL);
	else
		doctor_says(
			"loss",
			there > FAILING_PERCENT || back > FAILING_PERCENT ? HEALTH_FAILED
									  : HEALTH_WARNING,
			cli_format(
				"%.1f%% of %u packets on the way there, and %.1f%% on the way back",
				there, DATAGRAMS, back),
			"RC spends its time on retransmissions, and UC and UD lose messages",
			"look for errors in `ethtool -S` and on the switch's ports, and for other "
			"traffic that fills the path");
}

void examine_loss(struct adv_engine *engine, struct adv_qp *connection, uint64_t timeout_ns)
{
	struct counter counter = { 0 };
	uint32_t arrived = 0;
	int error = open_counter(engine, &counter) ?: send_datagrams(engine, connection, &counter, timeout_ns) ?:
		    await_echoes(engine, &counter, DATAGRAMS, STRAGGLER_NS) ?: ask_count(connection, true, &arrived, timeout_ns) ?:
		    await_echoes(engine, &counter, DATAGRAMS, STRAGGLER_NS);

	if (error)
		doctor_says("loss", HEALTH_FAILED,
			    cli_format("the count broke off: %s",
				       error == -EPROTO ? "the peer is no doctor of this release"
							: adv_last_error()),
			    NULL, NULL);
	else
		tell_loss(arrived, counter.received);
	adv_qp_close(counter.qp);
}

int answer_loss(struct adv_engine *engine, struct adv_qp *connection, uint64_t timeout_ns)
{
	struct counter counter = { .echoes = true };
	struct adv_address address;
	uint32_t wire, is_last = false;
	int error = open_counter(engine, &counter);

	if (error)
		return error;
	adv_qp_address(counter.qp, &address);
	error = adv_send(connection, &address, sizeof(address), 0);
	for (uint32_t i = 0; i <= DATAGRAMS && !is_last && !error; i++) {
		if ((error = receive(connection, &is_last, sizeof(is_last), timeout_ns)))
			break;
		wire = htobe32(counter.received);
		error = adv_send(connection, &wire, sizeof(wire), 0);
	}
	adv_peer_release(counter.sender);
	adv_qp_close(counter.qp);
	return error;
}
