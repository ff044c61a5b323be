/* Reading ADVERB_FAULT. */
#include "base/fault_spec.h"

#include "base/clock.h"
#include "base/scan.h"
#include "base/util.h"
#include "base/verb_names.h"

#include <string.h>

#define MAX_DELAY_NS (10 * NS_PER_S)
#define MAX_TIME_NS (1000000 * NS_PER_S)

static const struct unit percent[] = { { "%", FAULT_CERTAIN / 100 }, { 0 } };

static bool read_chance(const char **text, uint32_t *chance)
{
	uint64_t amount = 0;
	bool valid = scan_amount(text, percent, FAULT_CERTAIN, &amount);

	*chance = (uint32_t)amount;
	return valid;
}

static bool read_verb(const char **text, struct fault_rule *rule)
{
	rule->verb = scan_name(text, "any") ? FAULT_ANY_VERB : 0;
	while (rule->verb < VERB_COUNT && !scan_name(text, verbs[rule->verb].name) &&
	       !scan_name(text, verbs[rule->verb].name + strlen("ibv_")))
		rule->verb++;
	if (rule->verb == VERB_COUNT)
		return false;
	if (!scan_word(text, ":"))
		return true;
	for (rule->error = 1; rule->error < ERROR_COUNT; rule->error++)
		if (error_name(rule->error) && scan_name(text, error_name(rule->error)))
			return true;
	return false;
}

static bool read_status(const char **text, struct fault_rule *rule)
{
	uint64_t number;

	scan_word(text, "IBV_WC_");
	for (rule->error = 1; rule->error < STATUS_COUNT; rule->error++)
		if (scan_name(text, status_names[rule->error]))
			return true;
	if (!scan_number(text, 1, STATUS_COUNT - 1, &number))
		return false;
	rule->error = (uint8_t)number;
	return true;
}

static bool read_moment(const char **text, struct fault_rule *rule)
{
	char unit = (*text)[strspn(*text, "0123456789. ")];

	if (unit == '%') {
		rule->moment = FAULT_BY_CHANCE;
		return scan_amount(text, percent, FAULT_CERTAIN, &rule->when);
	}
	if (unit && !strchr("+,\t\r\n", unit)) {
		rule->moment = FAULT_AT_TIME;
		return scan_amount(text, time_units, MAX_TIME_NS, &rule->when);
	}
	if (!scan_number(text, 1, UINT64_MAX, &rule->when))
		return false;
	rule->moment = scan_word(text, "+") ? FAULT_FROM_COUNT : FAULT_AT_COUNT;
	return true;
}

static bool read_effect(const char **text, struct fault_rule *rule)
{
	if (scan_word(text, "fail=")) {
		rule->kind = FAULT_CALL;
		return read_verb(text, rule);
	}
	if (scan_word(text, "request=")) {
		rule->kind = FAULT_REQUEST;
		return read_status(text, rule);
	}
	if (scan_word(text, "fatal=")) {
		rule->kind = **text == 'q' ? FAULT_FATAL_QP : FAULT_FATAL_DEVICE;
		return scan_word(text, rule->kind == FAULT_FATAL_QP ? "qp" : "device");
	}
	rule->kind = **text == 'r' ? FAULT_RNR : FAULT_PORT_DOWN;
	return scan_word(text, rule->kind == FAULT_RNR ? "rnr=" : "port-down=") &&
	       scan_amount(text, time_units, MAX_TIME_NS, &rule->duration_ns);
}

static bool read_rule(const char **text, struct fault_spec *spec)
{
	struct fault_rule rule = { .moment = FAULT_AT_TIME };

	if (spec->rule_count == MAX_FAULT_RULES || !read_effect(text, &rule) ||
	    (scan_word(text, "@") && !read_moment(text, &rule)))
		return false;
	spec->rules[spec->rule_count++] = rule;
	return true;
}

static bool read_item(const char **text, void *result)
{
	struct fault_spec *spec = result;

	if (scan_word(text, "drop="))
		return read_chance(text, &spec->drop);
	if (scan_word(text, "duplicate="))
		return read_chance(text, &spec->duplicate);
	if (scan_word(text, "reorder="))
		return read_chance(text, &spec->reorder);
	if (scan_word(text, "corrupt="))
		return read_chance(text, &spec->corrupt);
	if (scan_word(text, "delay="))
		return scan_amount(text, time_units, MAX_DELAY_NS, &spec->delay_ns);
	if (scan_word(text, "lag="))
		return scan_amount(text, time_units, MAX_DELAY_NS, &spec->lag_ns);
	if (scan_word(text, "memlock=")) {
		spec->has_memlock = true;
		return scan_amount(text, size_units, UINT64_MAX, &spec->memlock_bytes);
	}
	if (scan_word(text, "seed=")) {
		spec->has_seed = true;
		return scan_number(text, 0, UINT64_MAX, &spec->seed);
	}
	return scan_word(text, "none") || read_rule(text, spec);
}

bool fault_spec_parse(const char *text, struct fault_spec *spec)
{
	*spec = (struct fault_spec){ 0 };
	return strlen(text) <= MAX_FAULT_TEXT && scan_list(text, read_item, spec);
}
