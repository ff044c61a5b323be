/* The calls of libc that reach the view, and that its files agree with the verbs. */
#include "../unit.h"
#include "base/clock.h"
#include "station.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEVICE "/sys/class/infiniband/adv0"
#define PORT DEVICE "/ports/1"

#define assert_fails(call, error)               \
	do {                                    \
		assert_int_equal(call, -1);     \
		assert_int_equal(errno, error); \
	} while (0)

static struct station station;

static const char *line_of(const char *path)
{
	static char line[128];
	FILE *file = fopen(path, "re");

	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	fclose(file);
	return line;
}

static uint64_t number_in(const char *path)
{
	return strtoull(line_of(path), NULL, 0);
}

TEST(files_agree_with_the_verbs)
{
	uint64_t guid = be64toh(ibv_get_device_guid(station.context->device));
	struct ibv_port_attr port;
	char expected[32];

	snprintf(expected, sizeof(expected), "%04x:%04x:%04x:%04x\n", (uint16_t)(guid >> 48),
		 (uint16_t)(guid >> 32), (uint16_t)(guid >> 16), (uint16_t)guid);
	assert_string_equal(line_of(DEVICE "/node_guid"), expected);
	assert_string_equal(line_of(PORT "/gids/0") + strlen("fec0:0000:0000:0000:"), expected);
	assert_int_equal(ibv_query_port(station.context, 2, &port), 0);
	assert_int_equal(number_in(DEVICE "/ports/2/lid"), port.lid);
	assert_int_equal(number_in(DEVICE "/ports/2/lid_mask_count"), port.lmc);
	assert_string_equal(station.context->device->ibdev_path, DEVICE);
}

TEST(counters_count_the_traffic_of_their_port)
{
	struct ibv_qp *qp = station_create_qp(&station, 4);
	uint64_t deadline_ns = clock_now_ns() + 60 * NS_PER_S;
	enum ibv_wc_opcode opcode = IBV_WC_SEND;

	station_connect(&station, qp, qp->qp_num);
	station_send(&station, qp, 400);
	while (!station_poll(&station, &opcode) || opcode != IBV_WC_RECV)
		assert_true(clock_now_ns() < deadline_ns);
	assert_int_equal(number_in(PORT "/counters/port_xmit_data"), 100);
	assert_int_equal(number_in(PORT "/counters/port_rcv_data"), 100);
	assert_int_equal(number_in(PORT "/counters/port_xmit_packets"), 1);
	assert_int_equal(number_in(DEVICE "/ports/2/counters/port_xmit_data"), 0);
	assert_int_equal(ibv_destroy_qp(qp), 0);
}

TEST(paths_are_relative_to_an_open_directory)
{
	int directory = open(PORT, O_RDONLY | O_DIRECTORY);
	int file = openat(directory, "../2/./link_layer", O_RDONLY);
	struct stat by_path, by_descriptor;
	char text[32] = "";

	assert_int_equal(read(file, text, sizeof(text) - 1), strlen("InfiniBand\n"));
	assert_string_equal(text, "InfiniBand\n");
	assert_int_equal(write(file, text, 1), -1);
	assert_int_equal(fstat(directory, &by_descriptor), 0);
	assert_int_equal(fstatat(directory, "gids/..", &by_path, 0), 0);
	assert_true(S_ISDIR(by_descriptor.st_mode));
	assert_int_equal(by_path.st_ino, by_descriptor.st_ino);
	close(file);
	close(directory);
}

TEST(a_path_may_leave_the_view_and_come_back)
{
	struct stat status;
	char path[PATH_MAX];

	assert_string_equal(realpath(DEVICE "/../../infiniband/adv0/./ports/2/../1/", path), PORT);
	assert_int_equal(stat(DEVICE "/../../infiniband/", &status), 0);
	assert_true(S_ISDIR(status.st_mode));
	assert_fails(stat(DEVICE "/../../infiniband/adv1", &status), ENOENT);
}

TEST(a_file_closes_on_exec_only_if_asked_to)
{
	int kept = open(PORT "/state", O_RDONLY),
	    closed = open(PORT "/state", O_RDONLY | O_CLOEXEC);

	assert_int_equal(fcntl(kept, F_GETFD), 0);
	assert_int_equal(fcntl(closed, F_GETFD), FD_CLOEXEC);
	close(kept);
	close(closed);
}

TEST(a_limit_on_file_sizes_gives_an_error_and_no_signal)
{
	struct rlimit before;

	assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 0, before.rlim_max }), 0);

	int fd = open(PORT "/state", O_RDONLY), error = errno;

	assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
	assert_int_equal(fd, -1);
	assert_int_equal(error, EFBIG);
}

TEST(directories_are_listed_in_every_way)
{
	DIR *directory = opendir(DEVICE "/ports");
	struct dirent **entries;
	glob_t found;

	assert_non_null(directory);
	for (int pass = 0; pass < 2; pass++, rewinddir(directory)) {
		int count = 0;

		while (readdir(directory))
			count++;
		assert_int_equal(count, 4);
	}
	closedir(directory);
	assert_int_equal(scandir(DEVICE "/ports", &entries, NULL, alphasort), 4);
	assert_string_equal(entries[3]->d_name, "2");
	assert_int_equal(entries[3]->d_type, DT_DIR);
	for (int i = 0; i < 4; i++)
		free(entries[i]);
	free(entries);
	assert_int_equal(glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, 2);
	assert_string_equal(found.gl_pathv[0], PORT "/state");
	globfree(&found);
}

TEST(mistakes_get_the_errors_of_sysfs)
{
	char path[2 * PATH_MAX] = DEVICE "/";
	struct stat status;

	assert_fails(open(DEVICE "/ports/3/state", O_RDONLY), ENOENT);
	assert_fails(open(PORT "/state/more", O_RDONLY), ENOTDIR);
	assert_fails(open(PORT "/state", O_RDONLY | O_DIRECTORY), ENOTDIR);
	assert_fails(open(PORT "/state", O_WRONLY), EACCES);
	assert_fails(open(PORT, O_RDWR), EISDIR);
	assert_fails(access(PORT "/state", W_OK), EACCES);
	assert_fails(readlink(DEVICE, path, 1), EINVAL);
	assert_fails(stat("/sys/class/infiniband/adv_lo", &status), ENOENT);
	memset(path + strlen(path), 'x', PATH_MAX);
	assert_fails(stat(path, &status), ENAMETOOLONG);
}

TEST(a_device_has_a_node_with_no_driver_behind_it)
{
	char path[PATH_MAX];
	struct stat status;

	snprintf(path, sizeof(path), "/dev/infiniband/%s", station.context->device->dev_name);
	assert_int_equal(stat(path, &status), 0);
	assert_true(S_ISCHR(status.st_mode));
	assert_int_equal(access(path, R_OK | W_OK), 0);
	assert_fails(open(path, O_RDWR), ENODEV);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_agree_with_the_verbs),
		cmocka_unit_test(counters_count_the_traffic_of_their_port),
		cmocka_unit_test(paths_are_relative_to_an_open_directory),
		cmocka_unit_test(a_path_may_leave_the_view_and_come_back),
		cmocka_unit_test(a_file_closes_on_exec_only_if_asked_to),
		cmocka_unit_test(a_limit_on_file_sizes_gives_an_error_and_no_signal),
		cmocka_unit_test(directories_are_listed_in_every_way),
		cmocka_unit_test(mistakes_get_the_errors_of_sysfs),
		cmocka_unit_test(a_device_has_a_node_with_no_driver_behind_it),
	};
	char fabric[64];

	snprintf(fabric, sizeof(fabric), "view-%d-%" PRIu64, getpid(), clock_now_ns());
	setenv("ADVERB_FABRIC", fabric, 1);
	station_open(&station, 16);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
