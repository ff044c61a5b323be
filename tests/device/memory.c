/* Memory regions: what can be registered, and how a peer addresses it. */
#include "fixture/fixture.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Together. The requester writes, reads and adds to the responder's `bytes`, known as `remote`. */
static void check_reachable(struct end *end, uint8_t *bytes, struct remote remote, uint32_t length)
{
	tell_all(RESPONDER, remote);
	/* The first round may come before a peer has mapped the memory, and the second after. */
	for (size_t round = 0; round < 2; round++) {
		on(RESPONDER)
			pattern_fill(bytes, length, RESPONDER, round);
		on(REQUESTER) {
			perform(end, READ, .length = length, .remote = &remote);
			check_delivered(end, 0, round, length);
			perform(end, WRITE, .offset = round, .length = length, .remote = &remote);
			if (remote.address % 8 == 0) {
				perform(end, FETCH_ADD, .remote = &remote);
				check_pattern(end->memory->bytes, 8, REQUESTER, round);
				restore(end, 0, 8);
			}
			sleep_us(500);
		}
		on(RESPONDER)
			check_pattern(bytes, length, REQUESTER, round);
	}
}

static void check_registrable(struct end *end, uint8_t *bytes, uint32_t length)
{
	struct ibv_mr *mr = must(ibv_reg_mr(end->pd, bytes, length, FULL_ACCESS));

	check(mr->addr == bytes && mr->length == length && mr->pd == end->pd);
	check_reachable(end, bytes, (struct remote){ (uintptr_t)bytes, mr->rkey }, length);
	check_ok(ibv_dereg_mr(mr));
}

TEST(heap_stack_and_static_memory_can_be_registered, .needs = OWN_PROCESSES)
{
	static uint8_t in_data[5000];
	uint8_t on_stack[5000], *on_heap = must(malloc(5000));

	check_registrable(end, in_data, sizeof(in_data));
	check_registrable(end, on_stack, sizeof(on_stack));
	check_registrable(end, on_heap + 1, 4999);
	free(on_heap);
}

TEST(region_may_start_anywhere_in_a_memfd)
{
	struct region *whole = add_mapping(end, NULL, 16 * PAGE, true);
	uint8_t *tail =
		mmap(NULL, 8 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, whole->memfd, 8 * PAGE);

	check(tail != MAP_FAILED);
	check_registrable(end, tail + PAGE + 24, 5 * PAGE);
	check_zero(whole->bytes, 9 * PAGE + 24);
	check_zero(whole->bytes + 14 * PAGE + 24, 2 * PAGE - 24);
	check_ok(munmap(tail, 8 * PAGE));
}

TEST(region_may_span_mappings_of_different_kinds)
{
	struct region *region = add_mapping(end, NULL, 4 * PAGE, true);

	/* Pages 0 and 3 of the memfd, a private page, and page 1 of the memfd. */
	check(mmap(region->bytes + PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		   region->memfd, 3 * PAGE) != MAP_FAILED);
	check(mmap(region->bytes + 2 * PAGE, PAGE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	check(mmap(region->bytes + 3 * PAGE, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		   region->memfd, PAGE) != MAP_FAILED);
	check_registrable(end, region->bytes, 2 * PAGE);
	check_registrable(end, region->bytes, 4 * PAGE);
}

TEST(private_mapping_of_a_memfd_is_not_taken_for_the_memfd)
{
	struct region *file = add_mapping(end, NULL, 4 * PAGE, true);
	uint8_t *copy = mmap(NULL, 4 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, file->memfd, 0);

	check(copy != MAP_FAILED);
	check_registrable(end, copy, 4 * PAGE);
	check_zero(file->bytes, 4 * PAGE);
	check_ok(munmap(copy, 4 * PAGE));
}

TEST(descriptor_of_a_memfd_may_be_closed_before_or_after_registration)
{
	struct region *region = add_mapping(end, NULL, 4 * PAGE, true);
	struct region *decoy = add_mapping(end, NULL, 4 * PAGE, true);

	region_register(region, end->pd, FULL_ACCESS);
	/* The number now names another memfd. */
	check_equal(dup3(decoy->memfd, region->memfd, O_CLOEXEC), region->memfd);
	check_reachable(end, region->bytes, region_remote(region), 4 * PAGE);
	region_deregister(region);
	check_registrable(end, region->bytes, 4 * PAGE);
	check_zero(decoy->bytes, 4 * PAGE);
}

TEST(memfd_that_has_grown_is_reached_to_its_new_end)
{
	struct region *region = add_mapping(end, NULL, PAGE, true);
	uint8_t *larger;

	region_register(region, end->pd, FULL_ACCESS);
	check_reachable(end, region->bytes, region_remote(region), PAGE);
	check_ok(ftruncate(region->memfd, 16 * PAGE));
	larger = mmap(NULL, 16 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, region->memfd, 0);
	check(larger != MAP_FAILED);
	check_registrable(end, larger, 16 * PAGE);
	check_ok(munmap(larger, 16 * PAGE));
}

TEST(address_that_is_mapped_anew_reaches_the_new_memory, .needs = OWN_PROCESSES)
{
	struct region *region = add_mapping(end, NULL, 4 * PAGE, true);
	void *address = region->bytes;

	for (int round = 0; round < 4; round++) {
		struct region *next = add_mapping(end, NULL, 4 * PAGE, round != 1);

		check_registrable(end, address, 4 * PAGE);
		check(mremap(next->bytes, 4 * PAGE, 4 * PAGE, MREMAP_MAYMOVE | MREMAP_FIXED,
			     address) == address);
		next->bytes = NULL;
	}
}

TEST(iova_replaces_the_address_at_both_ends)
{
	static const uint64_t iovas[] = { 0, UINT64_C(0xfedc000000000000) };
	struct region *region = add_mapping(end, NULL, DEFAULT_MEMORY, in_mode(MODE_MAPPED));

	for_each(iova, iovas) {
		struct ibv_sge sge = { *iova + 100, 100000, 0 };

		region->mr = must(ibv_reg_mr_iova(end->pd, region->bytes, region->length, *iova,
						  FULL_ACCESS));
		check_reachable(end, region->bytes + 64,
				(struct remote){ *iova + 64, region->mr->rkey }, 50000);
		sge.lkey = region->mr->lkey;
		pattern_fill(region->bytes, region->length, end->rank, 0);
		on(RESPONDER)
			receive(end, .sges = &sge, .sge_count = 1);
		on(REQUESTER)
			perform(end, SEND, .sges = &sge, .sge_count = 1);
		on(RESPONDER) {
			expect_message(end, 0, sge.length);
			check_pattern(region->bytes + 100, sge.length, REQUESTER, 100);
		}
		region_deregister(region);
	}
}

TEST(region_with_an_iova_does_not_answer_to_its_address)
{
	struct region *region = add_mapping(end, NULL, PAGE, in_mode(MODE_MAPPED));
	struct remote remote;

	region->mr = must(ibv_reg_mr_iova(end->pd, region->bytes, PAGE, 0, FULL_ACCESS));
	remote = swap_regions(end, region);
	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_ACCESS_ERR, WRITE, .length = 8, .remote = &remote);
}

TEST(overlapping_regions_live_and_die_apart)
{
	struct region *region = add_region(end, 4 * PAGE, FULL_ACCESS);

	check_reachable(end, region->bytes, region_remote(region), 4 * PAGE);
	check_registrable(end, region->bytes + PAGE, 2 * PAGE);
	check_reachable(end, region->bytes, region_remote(region), 4 * PAGE);
}

TEST(thousands_of_regions_have_keys_of_their_own)
{
	enum { COUNT = 2000 };
	struct ibv_mr *mrs[COUNT];
	uint32_t keys[COUNT];

	for (size_t i = 0; i < COUNT; i++) {
		mrs[i] = must(ibv_reg_mr(end->pd, end->memory->bytes + 8 * i, 8, FULL_ACCESS));
		keys[i] = mrs[i]->rkey;
	}
	tell_all(RESPONDER, keys);
	on(REQUESTER)
		for (size_t i = 0; i < COUNT; i++)
			perform(end, WRITE, .offset = 8 * i, .length = 8,
				.remote = &(struct remote){ end->peer.memory.address + 8 * i,
							    keys[i] });
	on(RESPONDER)
		check_delivered(end, 0, 0, 8 * COUNT);
	for_each(mr, mrs)
		check_ok(ibv_dereg_mr(*mr));
}

TEST(memory_that_is_not_there_cannot_be_registered, .ends = 1)
{
	struct region *region = add_mapping(end, NULL, 3 * PAGE, in_mode(MODE_MAPPED));

	check_ok(mprotect(region->bytes + PAGE, PAGE, PROT_NONE));
	check_refused(ibv_reg_mr(end->pd, region->bytes, 3 * PAGE, 0), EFAULT);
	check_ok(munmap(region->bytes + PAGE, PAGE));
	check_refused(ibv_reg_mr(end->pd, region->bytes, 3 * PAGE, FULL_ACCESS), EFAULT);
	check_refused(ibv_reg_mr(end->pd, region->bytes + 1, PAGE, 0), EFAULT);
	check_refused(ibv_reg_mr(end->pd, NULL, PAGE, 0), EFAULT);
	check(!ibv_reg_mr(end->pd, region->bytes, SIZE_MAX, 0));
}

TEST(read_only_memory_can_be_registered_for_reading_only)
{
	struct region *region = add_region(end, DEFAULT_MEMORY, 0);
	struct remote remote;

	region_deregister(region);
	check_ok(mprotect(region->bytes, region->length, PROT_READ));
	check_refused(ibv_reg_mr(end->pd, region->bytes, PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	region_register(region, end->pd, IBV_ACCESS_REMOTE_READ);
	remote = swap_regions(end, region);
	for (int round = 0; round < 2; round++) {
		perform(end, READ, .length = region->length, .remote = &remote);
		check_delivered(end, 0, 0, region->length);
	}
}

TEST(remote_write_and_atomic_rights_need_local_write, .ends = 1)
{
	check_refused(ibv_reg_mr(end->pd, end->memory->bytes, PAGE, IBV_ACCESS_REMOTE_WRITE),
		      EINVAL);
	check_refused(ibv_reg_mr(end->pd, end->memory->bytes, PAGE, IBV_ACCESS_REMOTE_ATOMIC),
		      EINVAL);
}

TEST(relaxed_ordering_is_accepted)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS | IBV_ACCESS_RELAXED_ORDERING);

	check_reachable(end, region->bytes, region_remote(region), PAGE);
}

/* Together. A request into memory that has gone ends in an error, and both processes live on. */
static void check_survives_the_loss(struct end *end, const struct region *region)
{
	struct end *other = add_queues(end, .transport = RC);
	struct remote remote = swap_regions(end, region);

	on(REQUESTER) {
		post(end, WRITE, .length = region->length, .remote = &remote);
		check(next_completion(end).status != IBV_WC_SUCCESS);
	}
	check_connection(other);
}

/* A card would write to the pinned pages, but the device cannot see a raw system call. */
TEST(write_into_a_region_unmapped_behind_libcs_back_fails_without_a_crash,
     .needs = SHARED_MEMORY | SOFTWARE_DEVICE, .modes = MODE_PLAIN | MODE_ONE_CORE)
{
	struct region *region = add_mapping(end, NULL, 16 * PAGE, false);

	region_register(region, end->pd, FULL_ACCESS);
	check_reachable(end, region->bytes, region_remote(region), region->length);
	/* As good as a hole, and no later mapping can fill it. */
	check(syscall(SYS_mmap, region->bytes + 8 * PAGE, 8 * PAGE, PROT_NONE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != -1);
	check_survives_the_loss(end, region);
}

TEST(memfd_that_shrinks_gives_the_peer_an_error_and_no_signal,
     .needs = SHARED_MEMORY | SOFTWARE_DEVICE, .modes = MODE_PLAIN | MODE_ONE_CORE)
{
	struct region *region = add_mapping(end, NULL, 16 * PAGE, false);

	region->memfd = memfd_create("unsealed", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	check_ok(ftruncate(region->memfd, (off_t)region->length));
	check(mmap(region->bytes, region->length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
		   region->memfd, 0) != MAP_FAILED);
	region_register(region, end->pd, FULL_ACCESS);
	check_reachable(end, region->bytes, region_remote(region), region->length);
	check_ok(ftruncate(region->memfd, 0));
	check_survives_the_loss(end, region);
}

TEST(peer_lets_go_of_a_memfd_once_it_is_deregistered, .needs = OWN_PROCESSES | SOFTWARE_DEVICE,
     .modes = MODE_PLAIN)
{
	enum { ROUNDS = 40 };
	int descriptors;

	warm_up(end);
	descriptors = count_descriptors();
	for (int round = 0; round < ROUNDS; round++) {
		struct region *region = add_mapping(end, NULL, 4 * PAGE, true);

		check_registrable(end, region->bytes, region->length);
		region_unmap(region);
	}
	within_deadline("the peer to unmap")
		if (count_mapped_files("memfd:test-region") < ROUNDS / 4)
			break;
	check_at_most(count_descriptors(), descriptors + ROUNDS / 4);
}

TEST(hundreds_of_memfds_are_all_reached, .modes = MODE_PLAIN | MODE_REFUSED)
{
	struct region *regions[200];
	struct remote remotes[ARRAY_SIZE(regions)];

	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		regions[i] = add_mapping(end, NULL, PAGE, true);
		region_register(regions[i], end->pd, FULL_ACCESS);
		remotes[i] = region_remote(regions[i]);
	}
	tell_all(RESPONDER, remotes);
	for (size_t round = 0; round < 3; round++) {
		on(REQUESTER)
			for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
				perform(end, WRITE, .offset = i + round, .length = PAGE,
					.remote = &remotes[i]);
		on(RESPONDER)
			for (size_t i = 0; i < ARRAY_SIZE(regions); i++)
				check_pattern(regions[i]->bytes, PAGE, REQUESTER, i + round);
	}
}
