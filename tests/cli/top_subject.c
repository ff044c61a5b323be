/*
 * A process for `adverb top` to look at. It does a known amount of work, prints "ready" and sleeps.
 *
 * usage: top-subject engine|verbs|damaged
 */
#include <adverb/engine.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/stats.h"

#define AWKWARD_TEXT "a\"b\\c\n\033[2J\xff"

static void check(int result)
{
	if (result < 0)
		errx(EXIT_FAILURE, "%s", adv_last_error());
}

/* Sends itself 7 messages of 10 bytes and keeps them, which leaves a debt of 6. */
static void use_engine(void)
{
	const struct adv_message *message;
	struct adv_address address;
	struct adv_engine *engine;
	struct adv_pool *pool;
	struct adv_qp *qp;

	check(adv_engine_create(NULL, &engine));
	check(adv_pool_create(adv_engine_device(engine),
			      ADV_OPTIONS(adv_pool_options, .name = "few", .buffers = 9), &pool));
	check(adv_qp_create(
		engine,
		ADV_OPTIONS(adv_qp_options, .name = AWKWARD_TEXT, .pool = pool, .receive_depth = 8),
		&qp));
	adv_qp_address(qp, &address);
	check(adv_qp_connect(qp, &address));
	for (int i = 0; i < 7; i++) {
		check(adv_send(qp, "0123456789", 10, 0));
		check(adv_receive(qp, &message, 20 * ADV_SECOND));
	}
}

/* Polls an empty CQ 5 times. */
static void use_verbs(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;
	struct ibv_cq *cq = context ? ibv_create_cq(context, 1, NULL, NULL, 0) : NULL;
	struct ibv_wc completion;

	if (!cq)
		err(EXIT_FAILURE, "cannot create a CQ");
	for (int i = 0; i < 5; i++)
		ibv_poll_cq(cq, 1, &completion);
}

static void make_segment(size_t size, unsigned int seals, uint32_t version)
{
	int fd = memfd_create(STATS_MEMFD_NAME, MFD_ALLOW_SEALING);
	struct stats_segment *segment;

	if (fd < 0 || ftruncate(fd, (off_t)size) || fcntl(fd, F_ADD_SEALS, seals) || dup(fd) < 0)
		err(EXIT_FAILURE, "cannot make a segment");
	segment = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (segment == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map a segment");
	segment->magic = STATS_MAGIC;
	segment->version = version;
	segment->record_bytes = sizeof(struct stats_record);
	segment->used = UINT32_MAX;
	memset(segment->records, 0xff, 2 * sizeof(struct stats_record));
	segment->records[0].kind = STATS_QP;
}

/* One that is too short, one of another version, one that may shrink, and one full of rubbish. */
static void make_damaged_segments(void)
{
	make_segment(4 * KIB, F_SEAL_SHRINK, STATS_VERSION);
	make_segment(sizeof(struct stats_segment), F_SEAL_SHRINK, STATS_VERSION + 1);
	make_segment(sizeof(struct stats_segment), 0, STATS_VERSION);
	make_segment(sizeof(struct stats_segment), F_SEAL_SHRINK, STATS_VERSION);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: top-subject engine|verbs|damaged");
	prctl(PR_SET_NAME, AWKWARD_TEXT);
	if (!strcmp(argv[1], "engine"))
		use_engine();
	else if (!strcmp(argv[1], "verbs"))
		use_verbs();
	else
		make_damaged_segments();
	puts("ready");
	fflush(stdout);
	sleep(120);
	_exit(EXIT_SUCCESS);
}
