/* Copies statistics segments. Nothing in a segment is trusted. */
#include "cli/top/sample.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/stats_scan.h"
#include "cli/message.h"

const char *top_source_name(enum stats_source source)
{
	return source == STATS_FROM_ENGINE ? "engine" : "device";
}

/* The bytes may change meanwhile, so each is read once. */
static void copy_as_text(char *text, const volatile char *bytes, size_t size)
{
	size_t length = 0;

	for (char byte; length < size && (byte = bytes[length]); length++)
		text[length] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
	while (length && text[length - 1] == ' ')
		length--;
	text[length] = '\0';
}

static void read_command(struct top_object *object)
{
	char path[64], bytes[STATS_LABEL_BYTES];
	ssize_t length = 0;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/comm", object->pid);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		length = read(fd, bytes, sizeof(bytes));
		close(fd);
	}
	/* Without its newline. */
	copy_as_text(object->command, bytes, length > 0 ? (size_t)length - 1 : 0);
}

static bool find_network_name(ino_t network, char text[TOP_TEXT_BYTES])
{
	DIR *names = opendir("/run/netns");
	const struct dirent *entry = NULL;
	struct stat status;

	while (names && (entry = readdir(names)) &&
	       (*entry->d_name == '.' || fstatat(dirfd(names), entry->d_name, &status, 0) ||
		status.st_ino != network))
		;
	if (entry)
		copy_as_text(text, entry->d_name, STATS_LABEL_BYTES);
	if (names)
		closedir(names);
	return entry;
}

/* 0 if it cannot be read. */
static ino_t network_of(pid_t pid)
{
	struct stat status;
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
	return stat(path, &status) ? 0 : status.st_ino;
}

static void read_network(struct top_sample *sample, struct top_object *object)
{
	ino_t network = network_of(object->pid);

	sample->has_other_networks |= network && network != network_of(getpid());
	if (!find_network_name(network, object->network_name))
		snprintf(object->network_name, sizeof(object->network_name), "%llu",
			 (unsigned long long)network);
}

static void append(struct top_sample *sample, const struct top_object *object)
{
	if (sample->count == sample->capacity) {
		size_t capacity = max_u64(64, 2 * sample->capacity);
		struct top_object *objects =
			reallocarray(sample->objects, capacity, sizeof(*objects));

		if (!objects)
			cli_fail(EXIT_FAILURE, "out of memory");
		sample->objects = objects;
		sample->capacity = capacity;
	}
	sample->objects[sample->count++] = *object;
}

/* False if the record is unused, or was closed or used anew while it was being read. */
static bool read_record(const struct stats_record *record, struct top_object *object)
{
	object->serial = atomic_load(&record->serial);
	object->kind = atomic_load(&record->kind);
	if (object->kind == STATS_UNUSED || object->kind >= STATS_KINDS)
		return false;
	object->source = record->source ? STATS_FROM_DEVICE : STATS_FROM_ENGINE;
	object->id = record->id;
	copy_as_text(object->name, record->label, sizeof(record->label));
	copy_as_text(object->link, record->link, sizeof(record->link));
	copy_as_text(object->peer, record->peer, sizeof(record->peer));
	for (unsigned int counter = 0; counter < STATS_COUNTERS; counter++)
		object->values[counter] = atomic_load(&record->counters[counter]);
	return atomic_load(&record->kind) == object->kind &&
	       atomic_load(&record->serial) == object->serial;
}

static void read_records(void *context, const struct stats_sighting *sighting)
{
	const struct stats_segment *segment = sighting->segment;
	struct top_object object = { .pid = sighting->pid, .segment = sighting->inode };
	struct top_sample *sample = context;

	if (!segment) {
		sample->unreadable++;
		return;
	}

	uint32_t used = min_u32(atomic_load(&segment->used), STATS_CAPACITY);

	read_command(&object);
	read_network(sample, &object);
	sample->unlisted += atomic_load(&segment->unlisted);
	for (uint32_t i = 0; i < used; i++)
		if (read_record(&segment->records[i], &object))
			append(sample, &object);
}

static int compare_objects(const void *left, const void *right)
{
	const struct top_object *a = left, *b = right;
	const uint64_t keys[][2] = {
		{ (uint64_t)a->pid, (uint64_t)b->pid },
		{ a->source, b->source },
		{ a->kind, b->kind },
		{ a->id, b->id },
		{ a->segment, b->segment },
		{ a->serial, b->serial },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i][0] != keys[i][1])
			return keys[i][0] < keys[i][1] ? -1 : 1;
	return 0;
}

/* An object that `before` lacks is new, and so has counted from zero. */
static void derive_rates(struct top_sample *sample, const struct top_sample *before)
{
	sample->seconds = (double)(sample->time_ns - before->time_ns) / 1e9;
	for (size_t i = 0; i < sample->count; i++) {
		struct top_object *object = &sample->objects[i];
		const struct top_object *old =
			before->count ? bsearch(object, before->objects, before->count,
						sizeof(*object), compare_objects)
				      : NULL;

		for (size_t counter = 0; counter < STATS_COUNTERS; counter++) {
			uint64_t now = object->values[counter];
			uint64_t then = old ? min_u64(old->values[counter], now) : 0;

			object->rates[counter] = (double)(now - then) / sample->seconds;
		}
	}
}

void top_sample_renew(struct top_sample *sample, pid_t only_pid)
{
	struct top_sample fresh = { .time_ns = clock_now_ns() };

	if (!only_pid && !stats_scan_all(read_records, &fresh))
		cli_fail(EXIT_FAILURE, "cannot read /proc: %s", strerror(errno));
	if (only_pid && !stats_scan_process(only_pid, read_records, &fresh) && !sample->time_ns)
		cli_fail(EXIT_FAILURE, "cannot inspect process %d: %s", only_pid,
			 errno == ENOENT ? "there is none" : "run this as its user, or as root");
	if (fresh.count)
		qsort(fresh.objects, fresh.count, sizeof(*fresh.objects), compare_objects);
	if (sample->time_ns)
		derive_rates(&fresh, sample);
	top_sample_free(sample);
	*sample = fresh;
}

void top_sample_free(struct top_sample *sample)
{
	free(sample->objects);
}

size_t top_group_end(const struct top_sample *sample, size_t first)
{
	const struct top_object *leader = &sample->objects[first];
	size_t end = first;

	while (end < sample->count && sample->objects[end].pid == leader->pid &&
	       sample->objects[end].source == leader->source)
		end++;
	return end;
}
