/* Messages just below, at and above each length where the device changes how it moves them. */
#include "fixture/fixture.h"

#include <sys/mman.h>

#define MEMORY (8 * MIB + PAGE)
#define STREAM_DEPTH 256

static const uint32_t thresholds[] = { 32,	  2 * KIB,   4 * KIB, 16 * KIB, 32 * KIB,
				       128 * KIB, 512 * KIB, 2 * MIB, 8 * MIB };

static void sweep(struct end *end, enum ibv_wr_opcode opcode)
{
	for_each(threshold, thresholds) {
		/* UC has no window, so it loses what does not fit in the receiver's socket. */
		if (link_is("wire") && end->queues.transport == UC && *threshold > 512 * KIB)
			break;
		for (uint32_t length = *threshold - 1; length <= *threshold + 1; length++) {
			transfer(end, opcode, 0, 64, length, false);
			transfer(end, opcode, 5, 3, length, true);
		}
	}
}

TEST(send_of_any_size_arrives_whole, .over = CONNECTED, .memory_bytes = MEMORY)
{
	sweep(end, SEND);
}

TEST(write_of_any_size_arrives_whole, .memory_bytes = MEMORY)
{
	sweep(end, WRITE);
}

TEST(write_with_immediate_of_any_size_arrives_whole, .over = RC | UC, .memory_bytes = MEMORY)
{
	sweep(end, WRITE_IMM);
}

TEST(read_of_any_size_arrives_whole, .memory_bytes = MEMORY)
{
	sweep(end, READ);
}

TEST(every_short_length_arrives_whole, .over = RC | UD)
{
	for (uint32_t length = 0; length <= 200; length++) {
		transfer(end, SEND, length % 7, length % 5, length, true);
		if (end->queues.transport == RC) {
			transfer(end, WRITE, length % 5, length % 7, length, false);
			transfer(end, READ, length % 5, length % 7, length, false);
		}
	}
}

TEST(queue_of_large_messages_outlasts_a_sleeping_receiver, .over = CONNECTED,
     .memory_bytes = MEMORY)
{
	static const uint32_t lengths[] = { 4 * KIB, 16 * KIB - 1, 100 * KIB, 256 * KIB };
	const size_t slot = 256 * KIB;

	on(RESPONDER)
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			receive(end, .id = i, .offset = i * slot, .length = slot);
	on(REQUESTER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			post(end, SEND, .id = i, .offset = i, .length = lengths[i % 4]);
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			expect_success(end, i);
	}
	on(RESPONDER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++) {
			expect_message(end, i, lengths[i % 4]);
			check_copied(end, i * slot, i, lengths[i % 4]);
		}
	}
}

#define LONGEST (2048 * MIB) /* a page more than one cross-memory call can move */
#define CHUNK (16 * MIB)

/* Checks the first and the last chunk of the message. */
static void move_longest_message(struct end *end, struct region *region, enum ibv_wr_opcode opcode)
{
	const size_t chunks[] = { 0, LONGEST - CHUNK };
	struct remote remote = swap_regions(end, region);
	struct ibv_sge sge = region_sge(region, 0, LONGEST);
	int source = opcode == READ ? RESPONDER : REQUESTER;

	note("opcode %d", opcode);
	for_each(chunk, chunks)
		pattern_fill(region->bytes + *chunk, CHUNK, end->rank, *chunk);
	if (is(RESPONDER) && opcode == SEND)
		receive(end, .sges = &sge, .sge_count = 1);
	on(REQUESTER)
		perform(end, opcode, .sges = &sge, .sge_count = 1, .remote = &remote);
	if (is(RESPONDER) && opcode == SEND)
		expect_message(end, 0, LONGEST);
	for_each(chunk, chunks)
		check_pattern(region->bytes + *chunk, CHUNK, source, *chunk);
}

static void move_longest_messages(struct end *end, struct region *region)
{
	region_register(region, end->pd, FULL_ACCESS);
	move_longest_message(end, region, SEND);
	move_longest_message(end, region, WRITE);
	move_longest_message(end, region, READ);
}

/* All chunks but the first and the last are the same pages, which saves memory and time. */
TEST(message_of_two_gibibytes_arrives_whole, .modes = MODE_PLAIN | MODE_REFUSED)
{
	struct region *region = add_mapping(end, NULL, LONGEST, true);

	for (size_t offset = 2 * CHUNK; offset < LONGEST - CHUNK; offset += CHUNK)
		check(mmap(region->bytes + offset, CHUNK, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_FIXED, region->memfd, CHUNK) != MAP_FAILED);
	move_longest_messages(end, region);
}

TEST(message_of_two_gibibytes_of_distinct_pages_arrives_whole, .needs = SOAK,
     .modes = MODE_PLAIN | MODE_MAPPED)
{
	if (proc_number("/proc/meminfo", "MemAvailable", 10) * KIB < 3 * LONGEST)
		skip_for_lack("too little free memory");
	meet();
	move_longest_messages(end, add_mapping(end, NULL, LONGEST, in_mode(MODE_MAPPED)));
}

TEST(message_beyond_two_gibibytes_is_a_length_error, .memory_bytes = MIB)
{
	struct region *region = add_mapping(end, NULL, 129 * MIB, false);
	struct ibv_sge sges[MAX_SGES];

	on(REQUESTER) {
		region_register(region, end->pd, 0);
		for_each(sge, sges)
			*sge = region_sge(region, 0, region->length);
		/* A card may refuse the request or fail it. */
		if (try_post(end, WRITE, .sges = sges, .sge_count = MAX_SGES) != EINVAL)
			expect_status(end, 0, IBV_WC_LOC_LEN_ERR);
	}
	on(RESPONDER)
		check_untouched(end, 0, end->memory->length);
}

/* The device tries its other ways once 16 MiB of one size have passed, for 3 MiB each. */
static void stream(struct end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	const size_t count = min_u64(STREAM_DEPTH, 4 * MIB / length);

	for (size_t round = 0; round * count * length < 32 * MIB; round++) {
		on(RESPONDER)
			for (size_t i = 0; opcode == SEND && i < count; i++)
				receive(end, .id = i, .offset = i * length, .length = length);
		on(REQUESTER) {
			for (size_t i = 0; i < count; i++)
				post(end, opcode, .id = i, .offset = round + i, .length = length,
				     .remote_offset = i * length);
			for (size_t i = 0; i < count; i++)
				expect_success(end, i);
		}
		on(RESPONDER) {
			for (size_t i = 0; i < count; i++) {
				if (opcode == SEND)
					expect_message(end, i, length);
				check_copied(end, i * length, round + i, length);
			}
		}
	}
}

TEST(long_stream_arrives_whole_by_every_way, .memory_bytes = MEMORY, .queues.depth = STREAM_DEPTH,
     .modes = MODE_PLAIN | MODE_MAPPED)
{
	stream(end, SEND, 4001);
	stream(end, SEND, 40001);
	stream(end, SEND, 400001);
	stream(end, WRITE, 40001);
}
