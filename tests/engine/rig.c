/* The fixture of the engine's tests. */
#include "rig.h"

#include <stdio.h>
#include <unistd.h>

struct rig rig;

void check_ok(int result, const char *file, int line)
{
	if (result >= 0)
		return;
	print_error("failed with %d: %s\n", result, adv_last_error());
	_fail(file, line);
}

void check_mentions(const char *text, const char *words, const char *file, int line)
{
	if (text && strstr(text, words))
		return;
	print_error("'%s' is not in '%s'\n", words, text ? text : "(null)");
	_fail(file, line);
}

void check_refused(int result, int error, const char *words, const char *file, int line)
{
	if (result != error) {
		print_error("gave %d and not %d; last error: %s\n", result, error,
			    adv_last_error());
		_fail(file, line);
	}
	check_mentions(adv_last_error(), words, file, line);
}

/* One long wait, so that a lost wake-up is a failure and not a delay. */
void run_once(uint64_t deadline_ns, const char *file, int line)
{
	check_ok(adv_engine_wait(rig.engine, PATIENCE), file, line);
	if (clock_now_ns() > deadline_ns) {
		print_error("the condition never came true\n");
		_fail(file, line);
	}
}

void run_for(uint64_t duration_ns)
{
	uint64_t end_ns = clock_now_ns() + duration_ns;

	for (uint64_t now_ns; (now_ns = clock_now_ns()) < end_ns;) {
		int result = adv_engine_wait(rig.engine, end_ns - now_ns);

		if (result != -ETIMEDOUT)
			ok(result);
	}
}

static void count_batch(void *context)
{
	((struct rig *)context)->batches++;
}

static void record_event(void *context, const struct adv_event *event)
{
	struct rig *self = context;

	assert_in_range(event->type, 0, ARRAY_SIZE(self->events) - 1);
	self->events[event->type]++;
	self->last_event = *event;
}

void remake_engine(struct adv_engine_options *options)
{
	ok(adv_engine_destroy(rig.engine));
	rig.engine = NULL;
	options->device = rig.device;
	options->pool = rig.pool;
	options->on_batch_end = options->on_batch_end ?: count_batch;
	options->on_event = record_event;
	options->context = &rig;
	ok(adv_engine_create(options, &rig.engine));
}

int rig_set_up(void **state __attribute__((unused)))
{
	memset(&rig, 0, sizeof(rig));
	ok(adv_device_open(NULL, &rig.device));
	ok(adv_pool_create(rig.device,
			   ADV_OPTIONS(adv_pool_options, .buffers = POOL_BUFFERS,
				       .buffer_bytes = BUFFER_BYTES, .access = ALL_ACCESS),
			   &rig.pool));
	remake_engine(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_EVENT));
	return 0;
}

int rig_tear_down(void **state __attribute__((unused)))
{
	ok(adv_engine_destroy(rig.engine));
	release_kept(&rig.a);
	release_kept(&rig.b);
	assert_int_equal(reported(&rig.a), rig.a.posted);
	assert_int_equal(reported(&rig.b), rig.b.posted);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS);
	ok(adv_pool_destroy(rig.pool));
	ok(adv_device_close(rig.device));
	return 0;
}

void record_message(void *context, const struct adv_message *message)
{
	struct end *end = context;
	uint32_t number = UINT32_MAX;

	assert_in_range(message->length, 0, sizeof(end->last_data));
	memcpy(end->last_data, message->data, message->length);
	memcpy(&number, message->data, min_u32(message->length, sizeof(number)));
	end->disordered += number != end->received;
	end->received++;
	end->last = *message;
	if (end->keeps) {
		adv_buffer_hold(message->buffer);
		end->kept[end->kept_count++] = message->buffer;
	}
}

void record_done(void *context, const struct adv_completion *completion)
{
	struct end *end = context;

	if (!completion->error) {
		assert_int_equal(completion->status, IBV_WC_SUCCESS);
		end->succeeded++;
	} else if (completion->error == -ECANCELED) {
		end->cancelled++;
	} else {
		end->failed++;
		end->last_failure = *completion;
	}
}

static void record_room(void *context, struct adv_qp *qp)
{
	assert_true(adv_qp_query(qp)->send_room > 0);
	((struct end *)context)->rooms++;
}

static void record_error(void *context, struct adv_qp *qp, int error, const char *text)
{
	struct end *end = context;

	assert_ptr_equal(qp, end->qp);
	assert_int_equal(reported(end), end->posted);
	end->errors++;
	end->error = error;
	snprintf(end->error_text, sizeof(end->error_text), "%s", text);
}

void open_end(struct end *end, struct adv_qp_options *options)
{
	if (!(options->flags & ADV_QP_NO_RECEIVES))
		options->on_receive = options->on_receive ?: record_message;
	options->on_room = options->on_room ?: record_room;
	options->on_error = options->on_error ?: record_error;
	options->context = end;
	ok(adv_qp_create(rig.engine, options, &end->qp));
}

void connect_qps(struct adv_qp *one, struct adv_qp *other)
{
	struct adv_address address;

	adv_qp_address(one, &address);
	ok(adv_qp_connect(other, &address));
	adv_qp_address(other, &address);
	ok(adv_qp_connect(one, &address));
}

void open_pair(struct adv_qp_options *a, struct adv_qp_options *b)
{
	struct adv_qp_options a_default = *QP(.name = "a"), b_default = *QP(.name = "b");

	a = a ?: &a_default;
	b = b ?: &b_default;
	b->transport = a->transport;
	open_end(&rig.a, a);
	open_end(&rig.b, b);
	connect_qps(rig.a.qp, rig.b.qp);
}

void close_end(struct end *end)
{
	adv_qp_close(end->qp);
	end->qp = NULL;
}

void release_kept(struct end *end)
{
	while (end->kept_count)
		adv_buffer_release(end->kept[--end->kept_count]);
}

int post_numbered(struct end *end, uint32_t length, uint32_t flags)
{
	uint32_t words[BUFFER_BYTES / sizeof(uint32_t)] = { end->posted };
	int error = adv_post(end->qp, REQUEST(.data = words, .length = length, .flags = flags,
					      .on_done = record_done, .context = end));

	end->posted += !error;
	return error;
}

void stream(struct end *end, uint32_t count, uint32_t length)
{
	for (uint32_t i = 0; i < count; i++) {
		int error;

		run_until((error = post_numbered(end, length, 0)) != -EAGAIN);
		ok(error);
	}
}

/* A WRITE lands after the requests before it. */
void land(struct end *end)
{
	struct adv_buffer *mark = adv_pool_get(rig.pool);
	uint64_t deadline_ns = clock_now_ns() + PATIENCE;

	assert_non_null(mark);
	*(char *)mark->data = 0;
	ok(adv_write(end->qp, "!", 1, (uintptr_t)mark->data, mark->rkey, 0));
	while (*(volatile char *)mark->data != '!') {
		assert_true(clock_now_ns() < deadline_ns);
		usleep(100);
	}
	ok(adv_buffer_release(mark));
}

void need_transport(enum adv_transport transport)
{
	if (transport == ADV_XRC &&
	    !(adv_device_query(rig.device)->limits->device_cap_flags & IBV_DEVICE_XRC))
		skip();
}
