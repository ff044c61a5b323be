/* Reads results, and finds them again. */
#include "perf/report/run.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "perf/error.h"
#include "perf/output/json.h"

#define FILE_BYTES_MAX (1024 * MIB)
#define NAME_BYTES_MAX 200

struct source {
	FILE *file;
	size_t length;
	bool is_binary;
};

static size_t read_more(void *buffer, size_t size, void *context)
{
	static const char mark[] = "\xef\xbb\xbf";
	struct source *source = context;
	size_t got = source->length > FILE_BYTES_MAX ? 0 : fread(buffer, 1, size, source->file);

	if (!source->length && got >= strlen(mark) && !memcmp(buffer, mark, strlen(mark)))
		memset(buffer, ' ', strlen(mark));
	source->is_binary |= !source->length && memchr(buffer, 0, min_u64(got, 4));
	source->length += got;
	return got;
}

static int load(const char *path, json_t **json)
{
	struct source source = { .file = fopen(path, "re") };
	json_error_t fault;
	int error = 0;

	if (!source.file)
		return fail_errno("cannot read %s", path);
	*json = json_load_callback(read_more, &source, 0, &fault);
	if (ferror(source.file))
		error = fail_errno("cannot read %s", path);
	else if (source.length > FILE_BYTES_MAX)
		error = fail(-EFBIG, "%s is larger than 1 GiB; split it", path);
	else if (source.is_binary)
		error = fail(-EINVAL, "%s is not UTF-8 text; save it so, and not as UTF-16", path);
	else if (!*json)
		error = fail(-EINVAL,
			     "%s, line %d: %s; it must be the output of `adverb perf --json`", path,
			     fault.line, fault.text);
	fclose(source.file);
	return error;
}

static const char *test_of(json_t *object)
{
	return json_string_value(json_object_get(object, "test"));
}

/* Returns what is wrong with the object, or NULL. */
static const char *read_entry(json_t *object, struct report_entry *entry)
{
	json_t *version = json_object_get(object, "version");

	*entry = (struct report_entry){
		.object = object,
		.error = json_string_value(json_object_get(object, "error")),
		.bytes = json_number_value(json_object_get(object, "msg_size")),
	};
	if (version && json_number_value(version) != PERF_JSON_VERSION)
		return "has a version that this adverb does not know; use a newer one";
	if (!test_of(object) || strlen(test_of(object)) > NAME_BYTES_MAX)
		return "names no test, and so is not from `adverb perf --json`";
	for (enum perf_figure kind = PERF_LATENCY; kind <= PERF_RATE && !entry->error; kind++) {
		json_t *value = json_object_get(object, perf_figure_keys[kind]);

		if (!value)
			continue;
		entry->figure = kind;
		entry->value = json_number_value(value);
		if (!perf_is_plausible(entry->value))
			return "has a figure that is not a plausible number";
		break;
	}
	if (entry->figure ? entry->bytes < 1 || !perf_is_plausible(entry->bytes)
			  : entry->bytes && !entry->error)
		return "lacks its size or its figure";
	return NULL;
}

static int read_result(json_t *object, struct report_run *run)
{
	struct report_entry *entry = &run->entries[run->count];
	struct cluster_matrix *matrices;
	const char *fault;

	run->software |= json_is_true(json_object_get(object, "software_device"));
	if (json_number_value(json_object_get(object, "version")) == CLUSTER_JSON_VERSION) {
		matrices = reallocarray(run->matrices, run->matrix_count + 1, sizeof(*matrices));
		if (!matrices)
			return fail_no_memory();
		run->matrices = matrices;
		return cluster_read_json(object, &matrices[run->matrix_count++]);
	}
	if ((fault = read_entry(object, entry)))
		return fail(-EINVAL, "%s", fault);
	if (!entry->figure && !entry->error)
		return 0;
	run->count++;
	entry->name = strdup(test_of(object));
	return entry->name ? 0 : fail_no_memory();
}

int report_read_run(const char *path, struct report_run *run)
{
	json_t *object;
	size_t index;
	int error;

	*run = (struct report_run){ .path = path };
	if ((error = load(path, &run->json)))
		return error;
	run->entries = calloc(json_array_size(run->json) + 1, sizeof(*run->entries));
	if (!run->entries)
		return fail_no_memory();
	json_array_foreach(run->json, index, object) {
		if ((error = read_result(object, run)))
			return fail(error, "%s: result %zu %s", path, index + 1, perf_last_error());
		/* The matrix has all that is needed of them. */
		json_object_del(object, "links");
	}
	if (run->count || run->matrix_count)
		return 0;
	return fail(-EINVAL,
		    "%s holds no measurement; it must be the output of `adverb perf --json`", path);
}

void report_free_run(struct report_run *run)
{
	for (size_t i = 0; i < run->count; i++)
		free(run->entries[i].name);
	for (size_t i = 0; i < run->matrix_count; i++)
		cluster_free_matrix(&run->matrices[i]);
	free(run->matrices);
	free(run->entries);
	json_decref(run->json);
}

int report_compare(const struct report_entry *entry, const char *name, double bytes)
{
	return strverscmp(entry->name, name) ?: (entry->bytes > bytes) - (entry->bytes < bytes);
}

/* The first entry that does not come before that name and size, or NULL. */
static const struct report_entry *find(const struct report_run *run, const char *name, double bytes)
{
	size_t low = 0, high = run->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (report_compare(&run->entries[middle], name, bytes) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low < run->count ? &run->entries[low] : NULL;
}

const struct report_entry *report_seek(const struct report_run *run, const char *name, double bytes)
{
	const struct report_entry *found = find(run, name, bytes);

	return found && !strcmp(found->name, name) ? found : NULL;
}

const struct report_entry *report_next(const struct report_run *run,
				       const struct report_entry *entry)
{
	if (!entry)
		return run->count ? run->entries : NULL;
	return find(run, entry->name, nextafter(entry->bytes, INFINITY));
}

const struct report_entry *report_match(const struct report_run *run,
					const struct report_entry *entry)
{
	const struct report_entry *found = report_seek(run, entry->name, entry->bytes);

	return found && found->bytes == entry->bytes ? found : NULL;
}
