/*
 * Names results so that only repeats share a name. A name begins as the test's. Each trait in turn
 * is added to it if that still tells two results of one file apart, and then in every file.
 */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "perf/error.h"
#include "perf/report/run.h"

/* These do not bear on speed, or the device and GID that came of them say it better. */
#define NO_TRAITS                                                                  \
	(PERF_BIT(PERF_MSG_SIZE) | PERF_BIT(PERF_TIME) | PERF_BIT(PERF_TIMEOUT) |  \
	 PERF_BIT(PERF_NO_MSGS) | PERF_BIT(PERF_WARM_UP) | PERF_BIT(PERF_REPEAT) | \
	 PERF_BIT(PERF_ID) | PERF_BIT(PERF_GID) | PERF_BIT(PERF_PORT))
#define TRAITS (ARRAY_SIZE(places) + 2 * PERF_PARAMETERS)
#define VALUE_BYTES 72

struct trait {
	const char *side, *key; /* the key is NULL if it is no trait */
	const char *prefix, *label;
	/* An address may change while the host stays, so it only tells apart within a file. */
	enum { NODE, DEVICE, ADDRESS, PARAMETER } kind;
};

static const struct trait places[] = {
	{ "server", "node", "", "server", NODE },
	{ "client", "node", "", "client", NODE },
	{ "client", "device", "", "device", DEVICE },
	{ "server", "device", "server_", "device", DEVICE },
	{ "client", "port", "", "port", DEVICE },
	{ "server", "port", "server_", "port", DEVICE },
	{ "server", "gid", "server_", "gid", ADDRESS },
	{ "client", "gid", "", "gid", ADDRESS },
	{ "server", "host", "", "host", ADDRESS },
};

static struct trait trait_at(size_t index)
{
	size_t id = (index - ARRAY_SIZE(places)) % PERF_PARAMETERS;
	bool of_server = index >= ARRAY_SIZE(places) + PERF_PARAMETERS;
	const char *key = NO_TRAITS & PERF_BIT(id) ? NULL : perf_parameter_rows[id].key;

	if (index < ARRAY_SIZE(places))
		return places[index];
	return (struct trait){ of_server ? "server" : "client", key, of_server ? "server_" : "",
			       key, PARAMETER };
}

static json_t *value_of(const struct report_entry *entry, const struct trait *trait)
{
	json_t *side = json_object_get(entry->object, trait->side);

	return json_object_get(
		trait->kind == PARAMETER ? json_object_get(side, "parameters") : side, trait->key);
}

static bool are_equal(json_t *a, json_t *b)
{
	return a == b || json_equal(a, b) ||
	       (json_is_number(a) && json_is_number(b) &&
		json_number_value(a) == json_number_value(b));
}

static const char *text_of(json_t *value, char text[VALUE_BYTES])
{
	if (json_is_string(value) || !value)
		return json_string_value(value) ?: "none";
	snprintf(text, VALUE_BYTES, "%.10g", json_number_value(value));
	return text;
}

/* Among equals those that failed come first. */
static int compare_entries(const void *one, const void *other)
{
	const struct report_entry *a = one, *b = other;

	return report_compare(a, b->name, b->bytes)
		       ?: (a->value > b->value) - (a->value < b->value);
}

static const char *test_of(const struct report_entry *entry)
{
	return json_string_value(json_object_get(entry->object, "test"));
}

/*
 * Adds to `tests` those whose results this trait tells apart. A test that failed may not have got
 * as far as learning it, and older files lack some addresses.
 */
static int find_splits(const struct report_run *run, const struct trait *trait, json_t *tests)
{
	const struct report_entry *first = NULL;

	for (const struct report_entry *entry = run->entries; entry < run->entries + run->count;
	     entry++) {
		if ((entry->error || trait->kind == ADDRESS) && !value_of(entry, trait))
			continue;
		if (!first || strcmp(first->name, entry->name) != 0)
			first = entry;
		if (!are_equal(value_of(first, trait), value_of(entry, trait)) &&
		    json_object_set_new(tests, test_of(entry), json_true()))
			return fail_no_memory();
	}
	return 0;
}

static int extend_names(struct report_run *run, const struct trait *trait, json_t *tests)
{
	for (struct report_entry *entry = run->entries; entry < run->entries + run->count;
	     entry++) {
		json_t *value = value_of(entry, trait);
		char text[VALUE_BYTES], *longer;

		if (!value || !json_object_get(tests, test_of(entry)))
			continue;
		if (asprintf(&longer, "%s %s%s=%s", entry->name, trait->prefix, trait->label,
			     text_of(value, text)) < 0)
			return fail_no_memory();
		free(entry->name);
		entry->name = longer;
	}
	qsort(run->entries, run->count, sizeof(*run->entries), compare_entries);
	return 0;
}

/* A test that was run several times counts by its median, or by its failure. */
static void merge_repeats(struct report_run *run)
{
	size_t kept = 0;

	for (size_t first = 0, after = 0; first < run->count; first = after) {
		const struct report_entry *entry = &run->entries[first];
		size_t chosen;

		while (after < run->count &&
		       !report_compare(&run->entries[after], entry->name, entry->bytes))
			after++;
		chosen = entry->error ? first : (first + after - 1) / 2;
		for (size_t i = first; i < after; i++)
			if (i != chosen)
				free(run->entries[i].name);
		run->entries[kept++] = run->entries[chosen];
	}
	run->count = kept;
}

int report_name_entries(struct report_run *runs, size_t count)
{
	int error = 0;

	for (size_t i = 0; i < count; i++)
		qsort(runs[i].entries, runs[i].count, sizeof(*runs->entries), compare_entries);
	for (size_t index = 0; index < TRAITS && !error; index++) {
		const struct trait trait = trait_at(index);
		json_t *tests = json_object();

		for (size_t i = 0; i < count && trait.key && !error; i++)
			error = find_splits(&runs[i], &trait, tests);
		for (size_t i = 0; i < count && json_object_size(tests) && !error; i++)
			error = extend_names(&runs[i], &trait, tests);
		json_decref(tests);
	}
	for (size_t i = 0; i < count && !error; i++)
		merge_repeats(&runs[i]);
	return error;
}

static bool is_within_a_host(const struct report_entry *entry)
{
	return are_equal(value_of(entry, &places[0]), value_of(entry, &places[1]));
}

/* A test within one host is alike whatever that is called, since CI names each runner anew. */
bool report_tell_apart(const struct report_entry *base, const struct report_entry *entry,
		       char *text, size_t size)
{
	for (size_t index = 0; index < TRAITS; index++) {
		const struct trait trait = trait_at(index);
		char was[VALUE_BYTES], is[VALUE_BYTES];

		if (!trait.key || trait.kind == ADDRESS ||
		    (trait.kind == NODE && is_within_a_host(base) && is_within_a_host(entry)) ||
		    are_equal(value_of(base, &trait), value_of(entry, &trait)))
			continue;
		snprintf(text, size, "%s%s %s, not %s", trait.prefix, trait.label,
			 text_of(value_of(entry, &trait), is),
			 text_of(value_of(base, &trait), was));
		return true;
	}
	return false;
}

bool report_same_parameters(json_t *one, json_t *other)
{
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const char *key = perf_parameter_rows[id].key;

		if (!(NO_TRAITS & PERF_BIT(id)) &&
		    !are_equal(json_object_get(one, key), json_object_get(other, key)))
			return false;
	}
	return true;
}
