/* The table of ADVERB_* variables. */
#include "base/settings.h"

#include "base/check_spec.h"
#include "base/fault_spec.h"
#include "base/profile_spec.h"
#include "base/scan.h"

#include <limits.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>

static bool accepts_devices(const char *value)
{
	if (!strcmp(value, "software") || !strcmp(value, "cards") || !strcmp(value, "auto"))
		return true;
	for (;; value++) {
		size_t length = strcspn(value, ",");
		bool is_first = length == strlen("adv0") && !strncmp(value, "adv0", length);
		bool is_roce = length > strlen("adv_") && length < strlen("adv_") + IFNAMSIZ &&
			       !strncmp(value, "adv_", strlen("adv_")) &&
			       strcspn(value, " \t\n/") >= length;

		if (!is_first && !is_roce)
			return false;
		value += length;
		if (!*value)
			return true;
	}
}

static bool accepts_fabric(const char *value)
{
	size_t length = strspn(value, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789._-");

	return length && length <= FABRIC_NAME_MAX && !value[length];
}

static bool accepts_link(const char *value)
{
	return !strcmp(value, "auto") || !strcmp(value, "local") || !strcmp(value, "tcp") ||
	       !strcmp(value, "wire");
}

static bool accepts_check(const char *value)
{
	return !strcmp(value, "on") || !strcmp(value, "all") || !strcmp(value, "off");
}

static bool accepts_path(const char *value)
{
	return *value && strlen(value) < PATH_MAX;
}

static bool accepts_suppressions(const char *value)
{
	struct suppressions *suppressions = calloc(1, sizeof(*suppressions));
	bool is_valid = suppressions && suppressions_parse(value, suppressions);

	free(suppressions);
	return is_valid;
}

static bool accepts_exit_code(const char *value)
{
	uint64_t code;

	return scan_number(&value, 1, UINT8_MAX, &code) && !*value;
}

static bool accepts_fault(const char *value)
{
	struct fault_spec spec;

	return fault_spec_parse(value, &spec);
}

static bool accepts_profile(const char *value)
{
	return profile_spec_parse(value, &(struct card){ 0 });
}

static bool accepts_scale(const char *value)
{
	uint64_t scale;

	return scan_number(&value, 1, 100000, &scale) && !*value;
}

static bool accepts_spin(const char *value)
{
	uint64_t duration_us;

	return scan_number(&value, 0, 100000, &duration_us) && !*value;
}

static bool accepts_ptracer(const char *value)
{
	return !strcmp(value, "peer") || !strcmp(value, "any") || !strcmp(value, "none");
}

const struct setting settings[SETTING_COUNT] = {
	[SETTING_DEVICES] = {
		.variable = "ADVERB_DEVICES",
		.option = "devices",
		.placeholder = "WHICH",
		.help = "software, cards, auto (cards if the host has any), or device names",
		.expected = "software, cards, auto, or a comma-separated list of devices (adv0, adv_eth0)",
		.accepts = accepts_devices,
	},
	[SETTING_FABRIC] = {
		.variable = "ADVERB_FABRIC",
		.option = "fabric",
		.placeholder = "NAME",
		.help = "reach only the processes that give the same name",
		.expected = "1 to 48 letters, digits, dots, dashes or underscores",
		.accepts = accepts_fabric,
	},
	[SETTING_LINK] = {
		.variable = "ADVERB_LINK",
		.option = "link",
		.placeholder = "WHICH",
		.help = "auto; local to open no port; tcp, or wire for RoCEv2, even within a host",
		.expected = "auto, local, tcp or wire",
		.accepts = accepts_link,
	},
	[SETTING_CHECK] = {
		.variable = "ADVERB_CHECK",
		.option = "check",
		.placeholder = "",
		.help = "explain failures and find misuse; --check=all also shows notes",
		.expected = "on, all or off",
		.accepts = accepts_check,
		.bare_value = "on",
	},
	[SETTING_CHECK_LOG] = {
		.variable = "ADVERB_CHECK_LOG",
		.option = "check-log",
		.placeholder = "FILE",
		.help = "check, and also append the findings to FILE as lines of JSON",
		.expected = "the name of a file",
		.accepts = accepts_path,
	},
	[SETTING_SUPPRESS] = {
		.variable = "ADVERB_SUPPRESS",
		.option = "suppress",
		.placeholder = "LIST",
		.help = "leave out findings, as in leak or any:libfoo.so*",
		.expected = "a comma-separated list of up to 1000 of KIND and KIND:PATTERN, where KIND is "
			    "any or the word in a finding's brackets, and PATTERN matches a function, "
			    "file or library in its stack",
		.accepts = accepts_suppressions,
	},
	[SETTING_SUPPRESS_FILE] = {
		.variable = "ADVERB_SUPPRESS_FILE",
		.option = "suppress-file",
		.placeholder = "FILE",
		.help = "also leave out the findings that FILE lists, one on a line",
		.expected = "the name of a file",
		.accepts = accepts_path,
	},
	[SETTING_ERROR_EXITCODE] = {
		.variable = "ADVERB_ERROR_EXITCODE",
		.option = "error-exitcode",
		.placeholder = "N",
		.help = "check, and exit with N if an error was found",
		.expected = "a whole number from 1 to 255",
		.accepts = accepts_exit_code,
	},
	[SETTING_TRACE] = {
		.variable = "ADVERB_TRACE",
		.option = "trace",
		.placeholder = "FILE",
		.help = "write the traffic to FILE as pcapng, for Wireshark",
		.expected = "the name of a file",
		.accepts = accepts_path,
	},
	[SETTING_FAULT] = {
		.variable = "ADVERB_FAULT",
		.option = "fault",
		.placeholder = "LIST",
		.help = "break things on purpose, as in drop=1%,fail=ibv_reg_mr@3,seed=7",
		.expected = "a comma-separated list of drop=N%, duplicate=N%, reorder=N%, corrupt=N%, "
			    "delay=TIME, lag=TIME (each at most 10s), memlock=SIZE, seed=N, none, and up "
			    "to 16 of fail=VERB[:ERRNO], request=STATUS, rnr=TIME, fatal=qp, fatal=device "
			    "and port-down=TIME, which may end in @N, @N+, @N% or @TIME; a TIME is as 5us, "
			    "5ms or 5s, and a SIZE as 64K, 8M or 1G",
		.accepts = accepts_fault,
	},
	[SETTING_PROFILE] = {
		.variable = "ADVERB_PROFILE",
		.option = "profile",
		.placeholder = "LIST",
		.help = "take another card's limits, as in e810, minimal or inline=0,no-xrc",
		.expected = "a comma-separated list of cards (connectx-roce, e810, efa, erdma, fastlinq, "
			    "netxtreme, siw, minimal), limits (inline=N, sge=N, depth=N, cqe=N, reads=N, "
			    "mtu=256 to 4096, gid=0 to 16), gaps (no-atomics, no-rc, no-uc, no-xrc, no-srq, "
			    "no-timestamps, no-windows, no-resize-cq, no-last-wqe, no-reset) and habits "
			    "(arp, gid-only, iwarp, signal-all)",
		.accepts = accepts_profile,
	},
	[SETTING_TIMEOUT_SCALE] = {
		.variable = "ADVERB_TIMEOUT_SCALE",
		.option = "timeout-scale",
		.placeholder = "N",
		.help = "wait N times as long for a silent peer, as one in a debugger",
		.expected = "a whole number from 1 to 100000",
		.accepts = accepts_scale,
	},
	[SETTING_EVENT_SPIN] = {
		.variable = "ADVERB_EVENT_SPIN_US",
		.option = "event-spin-us",
		.placeholder = "N",
		.help = "microseconds that a wait for a completion event may spin; 200",
		.expected = "a whole number from 0 to 100000",
		.accepts = accepts_spin,
	},
	[SETTING_PTRACER] = {
		.variable = "ADVERB_PTRACER",
		.option = "ptracer",
		.placeholder = "WHO",
		.help = "under Yama, who may copy directly: the first peer, any or none",
		.expected = "peer, any or none",
		.accepts = accepts_ptracer,
	},
};

const char *setting_value(enum setting_id id)
{
	const char *value = getenv(settings[id].variable);

	return value && *value ? value : NULL;
}

bool setting_is(enum setting_id id, const char *word)
{
	return !strcmp(setting_value(id) ?: "", word);
}

unsigned int setting_number(enum setting_id id, unsigned int otherwise)
{
	const char *value = setting_value(id);

	return value && settings[id].accepts(value) ? (unsigned int)strtoul(value, NULL, 10)
						    : otherwise;
}

const struct setting *settings_first_invalid(void)
{
	for (enum setting_id id = 0; id < SETTING_COUNT; id++) {
		const char *value = setting_value(id);

		if (value && !settings[id].accepts(value))
			return &settings[id];
	}
	return NULL;
}
