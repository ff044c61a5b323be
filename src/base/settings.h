/* The ADVERB_* variables. One table gives the options of `adverb run`, its help, and the checks. */
#pragma once
#include <stdbool.h>

#define FABRIC_NAME_MAX 48

enum setting_id {
	SETTING_DEVICES,
	SETTING_FABRIC,
	SETTING_LINK,
	SETTING_CHECK,
	SETTING_CHECK_LOG,
	SETTING_SUPPRESS,
	SETTING_SUPPRESS_FILE,
	SETTING_ERROR_EXITCODE,
	SETTING_TRACE,
	SETTING_FAULT,
	SETTING_PROFILE,
	SETTING_TIMEOUT_SCALE,
	SETTING_EVENT_SPIN,
	SETTING_PTRACER,
	SETTING_COUNT
};

struct setting {
	const char *variable; /* ADVERB_DEVICES */
	const char *option; /* devices, for --devices */
	const char *placeholder; /* what the help calls the value */
	const char *help;
	const char *expected; /* completes "must be ..." */
	bool (*accepts)(const char *value);
	const char *bare_value; /* if set, the option means this, and takes a value only after = */
};

extern const struct setting settings[SETTING_COUNT];

/* The variable's value, or NULL if it is unset or empty. The value may be invalid. */
const char *setting_value(enum setting_id id);

bool setting_is(enum setting_id id, const char *word);

/* For a setting that takes a whole number: its value, or `otherwise` if it is unset or invalid. */
unsigned int setting_number(enum setting_id id, unsigned int otherwise);

/* The first setting whose variable holds an invalid value, or NULL. */
const struct setting *settings_first_invalid(void);
