/* The plan of a cluster's links and the verdict on them, on matrices with planted faults. */
#include <stdlib.h>
#include <string.h>

#include "../random.h"
#include "../seed.h"
#include "../unit.h"
#include "base/util.h"
#include "perf/cluster/pairs.h"

static struct cluster_matrix matrix;
static struct random chance;

static void plan(uint32_t count, enum cluster_pattern pattern)
{
	cluster_free_matrix(&matrix);
	matrix = (struct cluster_matrix){ .figure = PERF_BANDWIDTH, .tolerance = 0.3 };
	assert_int_equal(cluster_make_matrix(&matrix, count), 0);
	for (uint32_t i = 0; i < count; i++)
		assert_true(asprintf(&matrix.hosts[i].name, "n%u", i) > 0);
	assert_int_equal(cluster_plan_links(&matrix, pattern, 0), 0);
	for (size_t i = 0; i < matrix.link_count; i++) {
		matrix.links[i].measurements = 1;
		matrix.links[i].value = 100;
	}
}

/* As a run takes them: a step ends where a host comes up again. */
static uint32_t count_steps(void)
{
	uint32_t step = 1, latest[CLUSTER_HOSTS_MAX] = { 0 };

	for (const struct cluster_link *link = matrix.links;
	     link < matrix.links + matrix.link_count; link++) {
		assert_int_not_equal(link->from, link->to);
		assert_ptr_equal(cluster_link_at(&matrix, link->from, link->to), link);
		assert_non_null(cluster_link_at(&matrix, link->to, link->from));
		step += latest[link->from] == step || latest[link->to] == step;
		latest[link->from] = latest[link->to] = step;
	}
	return step;
}

TEST(all_pairs_take_one_round_less_than_there_are_hosts_each_way)
{
	for (uint32_t count = 2; count <= 70; count++) {
		plan(count, CLUSTER_ALL_PAIRS);
		assert_int_equal(matrix.link_count, count * (count - 1));
		assert_int_equal(count_steps(), 2 * (count - 1 + count % 2));
		plan(count, CLUSTER_RING);
		assert_int_equal(matrix.link_count, count == 2 ? 2 : 2 * count);
		assert_in_range(count_steps(), 2, 6);
	}
}

static void slow_down(uint32_t host, enum cluster_blame blame)
{
	for (struct cluster_link *link = matrix.links; link < matrix.links + matrix.link_count;
	     link++)
		if ((link->from == host && blame != BLAME_RECEIVING) ||
		    (link->to == host && blame != BLAME_SENDING))
			link->value = matrix.figure == PERF_LATENCY ? 300 : 33;
}

static void require_finding(enum cluster_blame blame, uint32_t from, uint32_t to)
{
	for (size_t i = 0; i < matrix.finding_count; i++)
		if (matrix.findings[i].blame == blame && matrix.findings[i].from == from &&
		    matrix.findings[i].to == to)
			return;
	fail_msg("no finding %d about %u and %u among %u hosts", blame, from, to,
		 matrix.host_count);
}

TEST(one_slow_host_is_found_among_three_or_more)
{
	for (uint32_t count = 3; count <= 9; count++)
		for (enum cluster_blame blame = BLAME_HOST; blame <= BLAME_RECEIVING; blame++) {
			plan(count, CLUSTER_ALL_PAIRS);
			matrix.figure = count % 2 ? PERF_LATENCY : PERF_BANDWIDTH;
			slow_down(1, blame);
			assert_int_equal(cluster_judge(&matrix), 0);
			assert_int_equal(matrix.finding_count, 1);
			require_finding(blame, 1, 1);
		}
}

TEST(several_faults_among_noise_are_each_named_once)
{
	for (int turn = 0; turn < 200; turn++) {
		uint32_t count = 10 + random_up_to(&chance, 40),
			 first = random_up_to(&chance, count);
		uint32_t hosts[8];

		plan(count, CLUSTER_ALL_PAIRS);
		for (uint32_t i = 0; i < 8; i++)
			hosts[i] = (first + i) % count;
		for (size_t i = 0; i < matrix.link_count; i++)
			matrix.links[i].value = 85 + random_up_to(&chance, 30);
		slow_down(hosts[0], BLAME_HOST);
		slow_down(hosts[1], BLAME_SENDING);
		slow_down(hosts[2], BLAME_RECEIVING);
		cluster_link_at(&matrix, hosts[3], hosts[4])->value = 10;
		cluster_link_at(&matrix, hosts[5], hosts[6])->error = strdup("cut");
		cluster_link_at(&matrix, hosts[6], hosts[5])->value = 10;
		slow_down(hosts[7], BLAME_HOST);
		matrix.hosts[hosts[7]].error = strdup("is gone");
		assert_int_equal(cluster_judge(&matrix), 0);
		assert_int_equal(matrix.finding_count, 6);
		require_finding(BLAME_HOST, hosts[0], hosts[0]);
		require_finding(BLAME_SENDING, hosts[1], hosts[1]);
		require_finding(BLAME_RECEIVING, hosts[2], hosts[2]);
		require_finding(BLAME_DIRECTION, hosts[3], hosts[4]);
		require_finding(BLAME_LINK, min_u32(hosts[5], hosts[6]),
				max_u32(hosts[5], hosts[6]));
		require_finding(BLAME_DEAD, hosts[7], hosts[7]);
	}
}

TEST(the_map_of_256_hosts_fits_a_terminal_and_keeps_a_single_bad_link)
{
	size_t length;
	char *text;
	FILE *stream = open_memstream(&text, &length);

	plan(256, CLUSTER_ALL_PAIRS);
	matrix.test = strdup("rc_bw");
	cluster_link_at(&matrix, 7, 200)->value = 25;
	assert_int_equal(cluster_judge(&matrix), 0);
	cluster_print_text(stream, &matrix, 80);
	fclose(stream);
	assert_non_null(strstr(text, ".2."));
	assert_non_null(strstr(text, "verdict: the link from n7 to n200 is slow"));
	for (const char *line = text; strncmp(line, "verdict", 7) != 0;
	     line = strchr(line, '\n') + 1)
		assert_in_range(strcspn(line, "\n"), 1, 80);
	free(text);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_pairs_take_one_round_less_than_there_are_hosts_each_way),
		cmocka_unit_test(one_slow_host_is_found_among_three_or_more),
		cmocka_unit_test(several_faults_among_noise_are_each_named_once),
		cmocka_unit_test(the_map_of_256_hosts_fits_a_terminal_and_keeps_a_single_bad_link),
	};

	chance.state = seed_from_arguments(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
