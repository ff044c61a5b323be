/* The message that each thread's last failure left. */
#include "common/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char formatted[ERROR_TEXT_BYTES];
static _Thread_local const char *last_error = "no error";

const char *adv_last_error(void)
{
	return last_error;
}

void error_set_literal(const char *text)
{
	last_error = text;
}

static const char *cure_for(int error)
{
	switch (error) {
	case ENOMEM:
		return " (on a card, check the locked-memory limit: ulimit -l)";
	case EMFILE:
		return " (raise the limit on open files: ulimit -n)";
	default:
		return "";
	}
}

/* Formats aside, since an argument may be the previous message. */
__attribute__((format(printf, 2, 0))) static void set_message(int cause, const char *format,
							      va_list arguments)
{
	char text[ERROR_TEXT_BYTES];
	int saved_errno = errno;
	size_t length;

	vsnprintf(text, sizeof(text), format, arguments);
	length = strlen(text);
	if (cause)
		snprintf(text + length, sizeof(text) - length, ": %s%s", strerror(cause),
			 cure_for(cause));
	memcpy(formatted, text, strlen(text) + 1);
	last_error = formatted;
	errno = saved_errno;
}

void error_set(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	set_message(0, format, arguments);
	va_end(arguments);
}

void error_set_errno(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	set_message(errno, format, arguments);
	va_end(arguments);
}
