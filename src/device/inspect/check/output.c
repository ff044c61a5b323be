/* Findings in words and as JSON. Each is one write, so that processes do not mix theirs. */
#include "base/settings.h"
#include "device/inspect/check/finding.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOG_VERSION 1
#define MAX_NAME_BYTES 400U
#define MAX_SHOWN_FRAMES 24U

static char *log_path;

/* Under the checker's lock. The limits above and on findings keep everything within it. */
static struct {
	size_t length;
	uint32_t frames;
	char bytes[192 * KIB];
} out;

static __attribute__((format(printf, 1, 2))) void put(const char *format, ...)
{
	size_t room = sizeof(out.bytes) - out.length;
	va_list values;

	va_start(values, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): it has just been started */
	uint64_t length = (uint64_t)vsnprintf(out.bytes + out.length, room, format, values);

	out.length += min_u64(length, room - 1);
	va_end(values);
}

/* Names come from files, and must not reach a terminal as commands. */
static void put_name(const char *name)
{
	for (size_t i = 0; name[i] && i < MAX_NAME_BYTES; i++) {
		unsigned char byte = (unsigned char)name[i];

		put(byte < ' ' || byte > '~' ? "\\x%02x" : "%c", byte);
	}
}

/* How many bytes the character at `text` has, or 0 if it is not UTF-8. */
static size_t utf8_bytes(const unsigned char *text)
{
	size_t bytes = *text < 0xc2   ? 0
		       : *text < 0xe0 ? 2
		       : *text < 0xf0 ? 3
		       : *text < 0xf5 ? 4
				      : 0;
	unsigned int least = *text == 0xe0 ? 0xa0 : *text == 0xf0 ? 0x90 : 0x80;
	unsigned int most = *text == 0xed ? 0x9f : *text == 0xf4 ? 0x8f : 0xbf;

	for (size_t i = 1; i < bytes; i++, least = 0x80, most = 0xbf)
		if (text[i] < least || text[i] > most)
			return 0;
	return bytes;
}

static void put_member(const char *key, const char *value, size_t most_bytes)
{
	const unsigned char *at = (const unsigned char *)value;

	if (!value)
		return;
	put(",\"%s\":\"", key);
	while (*at && (size_t)((const char *)at - value) < most_bytes) {
		size_t bytes = utf8_bytes(at);

		if (bytes)
			put("%.*s", (int)bytes, at);
		else if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
			put("\\u%04x", *at < 0x80 ? *at : 0xfffd);
		else
			put("%c", *at);
		at += bytes ?: 1;
	}
	put("\"");
}

static void flush_to(int fd)
{
	for (size_t done = 0; done < out.length;) {
		ssize_t written = write(fd, out.bytes + done, out.length - done);

		if (written < 0 && errno != EINTR)
			break;
		done += written < 0 ? 0 : (size_t)written;
	}
	out.length = out.frames = 0;
}

static void begin_line(void)
{
	put("adverb[%d]: ", getpid());
}

/* It is opened each time, since a program may close descriptors that are not its own. */
static void flush_to_log(void)
{
	int fd = open(log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);

	if (fd >= 0) {
		flush_to(fd);
		close(fd);
		return;
	}
	out.length = 0;
	begin_line();
	put("cannot write the log (%m): ");
	put_name(log_path);
	put("\n");
	flush_to(STDERR_FILENO);
}

static bool put_frame(const struct frame *frame, void *unused)
{
	(void)unused;
	put(out.frames ? "    by " : "    at ");
	put_name(frame->function ?: "?");
	put(" (");
	put_name(basename(frame->file ?: frame->module ?: "?"));
	if (frame->file)
		put(":%d)\n", frame->line);
	else
		put("+%#" PRIxPTR ")\n", frame->offset);
	return ++out.frames == MAX_SHOWN_FRAMES;
}

static bool put_json_frame(const struct frame *frame, void *unused)
{
	(void)unused;
	put("%s{\"offset\":%" PRIuPTR, out.frames ? "," : "", frame->offset);
	put_member("module", frame->module, MAX_NAME_BYTES);
	put_member("function", frame->function, MAX_NAME_BYTES);
	put_member("file", frame->file, MAX_NAME_BYTES);
	put(frame->file ? ",\"line\":%d}" : "}", frame->line);
	return ++out.frames == MAX_SHOWN_FRAMES;
}

static void begin_record(const char *type)
{
	put("{\"version\":%d,\"type\":\"%s\",\"pid\":%d", LOG_VERSION, type, getpid());
	put_member("program", program_invocation_short_name, MAX_NAME_BYTES);
}

static const char *level_of(const struct finding *finding)
{
	return finding->kind < FIRST_NOTE ? "error" : "note";
}

void output_finding(const struct finding *finding)
{
	begin_line();
	put("%s %u [%s]: %s\n", level_of(finding), finding->number, finding_names[finding->kind],
	    finding->message);
	stack_visit(finding->stack, put_frame, NULL);
	flush_to(STDERR_FILENO);
	if (!log_path)
		return;
	begin_record("finding");
	put(",\"number\":%u,\"level\":\"%s\",\"kind\":\"%s\"", finding->number, level_of(finding),
	    finding_names[finding->kind]);
	put_member("message", finding->message, sizeof(finding->message));
	put(",\"stack\":[");
	stack_visit(finding->stack, put_json_frame, NULL);
	put("]}\n");
	flush_to_log();
}

#define for_each_finding(finding, findings)                                                     \
	for (struct finding * (finding) = container_of((findings)->next, struct finding, link); \
	     &(finding)->link != (findings);                                                    \
	     (finding) = container_of((finding)->link.next, struct finding, link))

void output_summary(struct list *findings, uint64_t uncounted)
{
	uint32_t errors = 0, notes = 0, suppressed = 0;

	for_each_finding(finding, findings) {
		errors += finding->fate == FINDING_SHOWN && finding->kind < FIRST_NOTE;
		notes += finding->fate == FINDING_SHOWN && finding->kind >= FIRST_NOTE;
		suppressed += finding->fate == FINDING_SUPPRESSED;
		if (finding->fate != FINDING_SHOWN || finding->count == 1)
			continue;
		begin_line();
		put("%s %u [%s] came %" PRIu64 " times\n", level_of(finding), finding->number,
		    finding_names[finding->kind], finding->count);
	}
	if (errors || notes) {
		begin_line();
		put("%u error%s, %u note%s, %u suppressed", errors, errors == 1 ? "" : "s", notes,
		    notes == 1 ? "" : "s", suppressed);
		put(uncounted ? ", and %" PRIu64 " more that were not kept\n" : "\n", uncounted);
	}
	flush_to(STDERR_FILENO);
	if (!log_path)
		return;
	begin_record("summary");
	put(",\"errors\":%u,\"notes\":%u,\"suppressed\":%u,\"not_kept\":%" PRIu64 ",\"counts\":{",
	    errors, notes, suppressed, uncounted);
	for_each_finding(finding, findings)
		if (finding->fate == FINDING_SHOWN)
			put("%s\"%u\":%" PRIu64, out.frames++ ? "," : "", finding->number,
			    finding->count);
	put("}}\n");
	flush_to_log();
}

void output_configure(void)
{
	const char *path = setting_value(SETTING_CHECK_LOG);

	log_path = path ? strdup(path) : NULL;
}
