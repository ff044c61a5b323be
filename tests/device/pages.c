/* Registered memory that the program unmaps, moves, protects or frees. A card keeps the pages. */
#include "fixture/fixture.h"

#include <dlfcn.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#define PAGES 32U
#define LENGTH (PAGES * PAGE)
#define BYSTANDER_BYTE 0xb5
#define CHANGES .needs = OWN_PROCESSES, .memory_bytes = 2 * MIB
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* Another has other ideas of when memory goes back. */
static bool allocator_is_glibc(void)
{
	return !dlsym(RTLD_DEFAULT, "mallctl") && !dlsym(RTLD_DEFAULT, "__sanitizer_get_heap_size");
}

static uint8_t *map_at(void *address, size_t length, int protection, int flags)
{
	void *mapped =
		mmap(address, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	check(mapped != MAP_FAILED);
	return mapped;
}

static void put_bystander(uint8_t *address, size_t length)
{
	memset(map_at(address, length, READ_WRITE, MAP_FIXED), BYSTANDER_BYTE, length);
}

static void check_bystander(const uint8_t *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		check_equal(bytes[i], BYSTANDER_BYTE);
}

/* Together. Registers the bytes, which get the end's pattern. */
static struct remote adopt(struct end *end, struct region *region, void *bytes, size_t length)
{
	*region = (struct region){ bytes, length, .memfd = -1 };
	pattern_fill(bytes, length, end->rank, 0);
	region_register(region, end->pd, FULL_ACCESS | IBV_ACCESS_MW_BIND);
	return swap_regions(end, region);
}

/* Together. The responder's region serves every request, and is left with the requester's pattern.
 */
static void check_serves(struct end *end, const struct region *region, const struct remote *remote,
			 bool has_kept_bytes)
{
	uint32_t length = (uint32_t)region->length;
	struct ibv_sge all = region_sge(region, 0, length), few = region_sge(region, 0, 8);

	on(RESPONDER) {
		receive(end, .id = 1, .sges = &few, .sge_count = 1);
		receive(end, .id = 2, .sges = &all, .sge_count = 1);
	}
	on(REQUESTER) {
		perform(end, READ, .offset = MIB, .length = length, .remote = remote);
		if (has_kept_bytes)
			check_delivered(end, MIB, 0, length);
		perform(end, SEND, .length = 8);
		perform(end, SEND, .offset = 8, .length = length);
		perform(end, FETCH_ADD, .offset = MIB, .remote = remote,
			.remote_offset = length - 8);
		check_pattern(end->memory->bytes + MIB, 8, REQUESTER, length);
		perform(end, WRITE, .length = length, .remote = remote);
		restore(end, MIB, length);
	}
	on(RESPONDER) {
		expect_message(end, 1, 8);
		expect_message(end, 2, length);
		perform(end, WRITE, .sges = &all, .sge_count = 1, .remote_offset = MIB);
	}
	on(REQUESTER) {
		check_pattern(end->memory->bytes + MIB, length, REQUESTER, 0);
		restore(end, MIB, length);
	}
}

TEST(unmapped_region_works_on_and_spares_what_takes_its_address, CHANGES, .over = RELIABLE)
{
	struct region region;
	struct remote remote = adopt(end, &region, map_at(NULL, LENGTH, READ_WRITE, 0), LENGTH);

	warm_up(end); /* so that the device maps nothing of its own into the gap */
	check_ok(munmap(region.bytes, LENGTH));
	put_bystander(region.bytes, LENGTH);
	if (end->queues.transport == RC)
		check_serves(end, &region, &remote, true);
	on(REQUESTER)
		perform(end, WRITE, .length = LENGTH, .remote = &remote);
	check_bystander(region.bytes, LENGTH);
	region_deregister(&region);
}

TEST(part_that_is_left_of_a_region_stays_the_programs, CHANGES)
{
	struct region region;
	struct remote remote = adopt(end, &region, map_at(NULL, LENGTH, READ_WRITE, 0), LENGTH);

	put_bystander(region.bytes + PAGE, PAGE);
	check_serves(end, &region, &remote, true);
	check_bystander(region.bytes + PAGE, PAGE);
	check_pattern(region.bytes, PAGE, REQUESTER, 0);
	check_pattern(region.bytes + 2 * PAGE, LENGTH - 2 * PAGE, REQUESTER, 2 * PAGE);
	region_deregister(&region);
}

TEST(mapping_that_fails_leaves_a_region_its_bytes, CHANGES, .modes = MODE_PLAIN)
{
	check(mmap(end->memory->bytes, LENGTH, READ_WRITE, MAP_SHARED | MAP_FIXED, -1, 0) ==
	      MAP_FAILED);
	check(munmap(end->memory->bytes + 1, LENGTH));
	check_untouched(end, 0, LENGTH);
	check_every_operation(end);
}

TEST(region_follows_its_pages_when_they_are_remapped, CHANGES)
{
	uint8_t *place = map_at(NULL, 2 * LENGTH, PROT_NONE, 0);
	struct region region;
	struct remote remote = adopt(end, &region, map_at(NULL, LENGTH, READ_WRITE, 0), LENGTH);

	check(mremap(region.bytes, LENGTH, 2 * LENGTH, MREMAP_MAYMOVE | MREMAP_FIXED, place) ==
	      place);
	check_serves(end, &region, &remote, true);
	check_pattern(place, LENGTH, REQUESTER, 0);
	region_deregister(&region);
}

static void check_protected(struct end *end, int protection)
{
	struct region *region = add_region(end, LENGTH, FULL_ACCESS);
	struct remote remote = swap_regions(end, region);

	check_ok(mprotect(region->bytes, LENGTH, protection));
	check_serves(end, region, &remote, true);
	check_ok(mprotect(region->bytes, LENGTH, READ_WRITE));
	check_pattern(region->bytes, LENGTH, REQUESTER, 0);
}

TEST(protection_does_not_keep_requests_from_a_region, CHANGES)
{
	check_protected(end, PROT_READ);
	check_protected(end, PROT_NONE);
	check_ok(prctl(PR_SET_DUMPABLE, 0));
	check_protected(end, PROT_NONE);
	check_ok(prctl(PR_SET_DUMPABLE, 1));
}

TEST(other_mappings_of_an_unmapped_region_see_its_writes, CHANGES, .modes = MODE_PLAIN)
{
	int id = shmget(IPC_PRIVATE, LENGTH, 0600);
	uint8_t *first = shmat(id, NULL, 0), *second = shmat(id, NULL, 0);
	struct region region;

	check_ok(shmctl(id, IPC_RMID, NULL));

	struct remote remote = adopt(end, &region, first, LENGTH);

	check_ok(shmdt(first));
	check_serves(end, &region, &remote, true);
	check_pattern(second, LENGTH, REQUESTER, 0);
	region_deregister(&region);
}

TEST(overlapping_regions_and_windows_share_their_unmapped_pages, CHANGES)
{
	struct region region, other;
	struct remote remote = adopt(end, &region, map_at(NULL, LENGTH, READ_WRITE, 0), LENGTH);
	struct remote second = adopt(end, &other, region.bytes, LENGTH);
	struct ibv_mw *window = must(ibv_alloc_mw(end->pd, IBV_MW_TYPE_2));
	struct remote third = { (uintptr_t)region.bytes + PAGE, ibv_inc_rkey(window->rkey) };

	perform(end, BIND, .window = window, .key = third.rkey,
		.binding = { other.mr, third.address, 2 * PAGE, IBV_ACCESS_REMOTE_READ });
	tell_all(RESPONDER, third);
	put_bystander(region.bytes, 2 * PAGE);
	check_serves(end, &region, &remote, true);
	region_deregister(&region);
	on(REQUESTER) {
		perform(end, READ, .offset = MIB, .length = PAGE, .remote = &second);
		perform(end, READ, .offset = MIB + PAGE, .length = 2 * PAGE, .remote = &third);
		check_pattern(end->memory->bytes + MIB, 3 * PAGE, REQUESTER, 0);
	}
	check_ok(ibv_dealloc_mw(window));
	region_deregister(&other);
}

static void check_block(struct end *end, bool reallocates)
{
	uint8_t *block = must(malloc(64 * MIB)), *moved = NULL;
	uint8_t *page = block - (uintptr_t)block % PAGE;
	struct region region;
	struct remote remote = adopt(end, &region, block, LENGTH);

	if (reallocates)
		moved = must(realloc(block, 128 * MIB));
	else
		free(block);
	if (allocator_is_glibc())
		put_bystander(page, LENGTH);
	check_serves(end, &region, &remote, true);
	if (allocator_is_glibc())
		check_bystander(page, LENGTH);
	if (moved)
		check_pattern(moved, LENGTH, end->rank, 0);
	free(moved);
	region_deregister(&region);
}

TEST(block_that_free_or_realloc_unmaps_works_on, CHANGES)
{
	warm_up(end);
	check_block(end, false);
	check_block(end, true);
}

TEST(heap_that_shrinks_under_a_region_raises_no_signal, CHANGES)
{
	if (!allocator_is_glibc() || !mallopt(M_MMAP_THRESHOLD, 16 * MIB))
		skip_test("only for glibc's heap");
	warm_up(end);

	void *volatile room_below = must(malloc(MIB)); /* for the device's own allocations */
	uint8_t *block = must(malloc(8 * MIB));
	struct region region;

	free(room_below);

	struct remote remote = adopt(end, &region, block + 4 * MIB, LENGTH);

	free(block);
	check((uint8_t *)sbrk(0) < region.bytes);
	check_serves(end, &region, &remote, false);
	region_deregister(&region);
}

TEST(pages_that_were_set_aside_go_with_their_region, CHANGES, .ends = 1, .modes = MODE_PLAIN)
{
	size_t before = resident_bytes();

	for (int round = 0; round < 64; round++) {
		struct region region;

		adopt(end, &region, map_at(NULL, MIB, READ_WRITE, 0), MIB);
		check_ok(munmap(region.bytes, MIB / 2));
		check_ok(munmap(region.bytes + MIB / 2, MIB / 2));
		region_deregister(&region);
	}
	check_at_most(resident_bytes(), before + 24 * MIB);
}

/* A region's pages are at home, or away at the same offset, or gone. Guard pages lie around both.
 */
struct estate {
	uint8_t *home, *away;
	uint8_t *page[PAGES]; /* where the program has it, or NULL */
	int protection[PAGES];
};

static void change_pages(struct estate *estate, struct random *random)
{
	uint32_t first = random_up_to(random, PAGES - 1), count = 1, kind = random_up_to(random, 9);
	uint8_t *start = estate->page[first], *other;
	int protection = (int[]){ PROT_NONE, PROT_READ, READ_WRITE }[random_up_to(random, 2)];

	if (!start)
		return;
	while (kind > 3 && first + count < PAGES && !random_one_in(random, 3) &&
	       estate->page[first + count] == start + count * PAGE)
		count++;
	other = (start < estate->away ? estate->away : estate->home) + first * PAGE;
	if (kind <= 3)
		check(mremap(start, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, other) == other);
	else if (kind == 4)
		check_ok(munmap(start, count * PAGE));
	else if (kind > 5)
		check_ok(mprotect(start, count * PAGE, protection));
	if (kind <= 5)
		put_bystander(start, count * PAGE);
	for (uint32_t i = first; i < first + count; i++) {
		estate->page[i] = kind <= 3 ? other : kind <= 5 ? NULL : estate->page[i];
		estate->protection[i] = kind > 5 ? protection : estate->protection[i];
	}
}

static void check_estate(const struct estate *estate, const uint8_t *model)
{
	for (uint32_t i = 0; i < PAGES; i++) {
		uint8_t *places[] = { estate->home + i * PAGE, estate->away + i * PAGE };

		for_each(place, places)
			if (*place != estate->page[i])
				check_bystander(*place, PAGE);
			else if (estate->protection[i])
				check_ok(memcmp(*place, model + i * PAGE, PAGE));
	}
}

TEST(any_changes_under_traffic_lose_no_byte_and_touch_no_other, CHANGES, .seeded = true, .runs = 2)
{
	static uint8_t model[LENGTH];
	struct random traffic = seeded_random(), changes = { random_next(&traffic) };
	uint8_t *arena = map_at(NULL, 2 * LENGTH + 3 * PAGE, PROT_NONE, 0);
	struct estate estate = { arena + PAGE, .away = arena + 2 * PAGE + LENGTH };
	struct region region;

	put_bystander(estate.home, LENGTH);
	put_bystander(estate.away, LENGTH);
	for (uint32_t i = 0; i < PAGES; i++) {
		estate.page[i] = estate.home + i * PAGE;
		estate.protection[i] = READ_WRITE;
	}

	struct remote remote = adopt(end, &region, estate.home, LENGTH);

	warm_up(end);
	pattern_fill(model, LENGTH, RESPONDER, 0);
	for (unsigned int round = 0; round < 12 * config.effort; round++) {
		for (int i = 0; i < 8; i++) {
			uint32_t length = 1 + random_length(&traffic, LENGTH - 1);
			uint32_t at = random_up_to(&traffic, LENGTH - length);
			uint32_t source = random_up_to(&traffic, PAGE);

			pattern_fill(model + at, length, REQUESTER, source);
			if (is(RESPONDER)) {
				change_pages(&estate, &changes);
				sleep_us(random_up_to(&changes, 100));
				continue;
			}
			post(end, WRITE, .offset = source, .length = length, .remote = &remote,
			     .remote_offset = at, .unsignalled = true);
			perform(end, READ, .offset = MIB, .length = LENGTH, .remote = &remote);
			check_ok(memcmp(end->memory->bytes + MIB, model, LENGTH));
		}
		meet();
		on(RESPONDER)
			check_estate(&estate, model);
	}
	region_deregister(&region);
}
