/* Expands lists of hosts, as pdsh, Slurm and MPI's host files write them. */
#include "cli/perf/host_list.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/scan.h"
#include "base/util.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "perf/cluster/matrix.h"

#define SEPARATORS ",; \t\r\n"
#define NAME_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-@:%"
#define FILE_BYTES_MAX (4 * MIB)
/* With repeats, which a host file has for each slot. */
#define MENTIONS_MAX (256 * CLUSTER_HOSTS_MAX)

struct reader {
	struct host_list *list;
	json_t *seen;
	uint32_t mentions;
	const char *source; /* for messages */
	bool is_file;
};

static bool is_ipv6(const char *name)
{
	return strchr(name, ':') != strrchr(name, ':');
}

static void add_name(struct reader *reader, char *name)
{
	struct host_list *list = reader->list;
	char *colon = is_ipv6(name) ? NULL : strchr(name, ':');

	/* MPICH's count of slots. */
	if (colon && reader->is_file && !colon[1 + strspn(colon + 1, "0123456789")])
		*colon = '\0';
	else if (colon)
		cli_fail(EXIT_USAGE,
			 "%s: '%s' has a port; give the far ends' as --listen_port, and ssh's as "
			 "--launcher 'ssh -p PORT'",
			 reader->source, name);
	if (!*name || *name == '-' || name[strspn(name, NAME_BYTES)])
		cli_fail(EXIT_USAGE, "%s: '%s' is not a host's name", reader->source, name);
	if (++reader->mentions <= MENTIONS_MAX && json_object_get(reader->seen, name))
		return;
	if (list->count == CLUSTER_HOSTS_MAX || reader->mentions > MENTIONS_MAX)
		cli_fail(EXIT_USAGE, "%s names more than %d hosts; test them in parts",
			 reader->source, CLUSTER_HOSTS_MAX);
	json_object_set_new(reader->seen, name, json_true());
	list->names[list->count++] = cli_format("%s", name);
}

/* `name` holds `length` bytes so far, and `rest` is what is left of the word. */
static void expand(struct reader *reader, char name[HOST_BYTES], size_t length, const char *rest,
		   const char *word)
{
	size_t plain = strcspn(rest, "[");
	const char *after = strchr(rest + plain, ']');

	if (length + plain + 24 >= HOST_BYTES)
		cli_fail(EXIT_USAGE, "%s: '%.40s...' is too long a name", reader->source, word);
	length += (size_t)sprintf(name + length, "%.*s", (int)plain, rest);
	if (!rest[plain]) {
		add_name(reader, name);
		return;
	}
	for (rest += plain; rest != after;) {
		uint64_t first = 0, last;
		bool valid;
		int width;

		rest++;
		scan_space(&rest);
		width = (int)strspn(rest, "0123456789");
		valid = after && scan_number(&rest, 0, UINT32_MAX, &first);
		last = first;
		valid = valid &&
			(!scan_word(&rest, "-") || scan_number(&rest, first, UINT32_MAX, &last));
		scan_space(&rest);
		if (!valid || width > 20 || (*rest != ',' && rest != after))
			cli_fail(EXIT_USAGE, "%s: '%s' has no range such as [01-16,20]",
				 reader->source, word);
		for (; first <= last; first++)
			expand(reader, name,
			       length + (size_t)sprintf(name + length, "%0*" PRIu64, width, first),
			       after + 1, word);
	}
}

static void read_word(struct reader *reader, char *word)
{
	char name[HOST_BYTES];

	/* As Open MPI's "slots=4". */
	if (reader->is_file && strchr(word, '='))
		return;
	if (*word == '[' && is_ipv6(word) && word[strlen(word) - 1] == ']') {
		word[strlen(word) - 1] = '\0';
		word++;
	}
	expand(reader, name, 0, word, word);
}

static void read_words(struct reader *reader, char *text)
{
	while (*(text += strspn(text, SEPARATORS))) {
		char *word = text, end;

		if (*text == '#') {
			text += strcspn(text, "\r\n");
			continue;
		}
		while (*(text += strcspn(text, SEPARATORS "#[")) == '[')
			text += strcspn(text, "]\r\n");
		end = *text;
		*text = '\0';
		read_word(reader, word);
		*text = end;
	}
}

static char *read_file(const char *path)
{
	FILE *file = fopen(path, "re");
	char *text = calloc(1, FILE_BYTES_MAX + 1);
	size_t length = file && text ? fread(text, 1, FILE_BYTES_MAX, file) : 0;

	if (!file || !text || ferror(file))
		cli_fail(EXIT_USAGE,
			 "--hosts needs two hosts, or a file of them, and cannot read %s: %s", path,
			 strerror(errno));
	fclose(file);
	if (memchr(text, 0, length))
		cli_fail(EXIT_USAGE, "%s is not UTF-8 text; save it so, and not as UTF-16", path);
	if (length == FILE_BYTES_MAX)
		cli_fail(EXIT_USAGE, "%s is too large for a list of hosts", path);
	if (!strncmp(text, "\xef\xbb\xbf", 3))
		memset(text, ' ', 3);
	return text;
}

void host_list_read(const char *text, struct host_list *list)
{
	struct reader reader = { .list = list, .seen = json_object(), .source = "--hosts" };
	struct stat status;
	char *words;

	*list = (struct host_list){ .names = calloc(CLUSTER_HOSTS_MAX, sizeof(*list->names)) };
	if (!list->names)
		cli_fail(EXIT_FAILURE, "out of memory");
	if (!strcmp(text, "slurm")) {
		text = getenv(reader.source = "SLURM_JOB_NODELIST");
		if (!text)
			cli_fail(EXIT_USAGE,
				 "--hosts slurm needs an allocation; run it under salloc "
				 "or sbatch");
	} else if (!strpbrk(text, SEPARATORS "[") || !stat(text, &status)) {
		/* One name alone makes no pair, so it is a file's. */
		reader.source = text;
		reader.is_file = true;
	}
	words = reader.is_file ? read_file(text) : cli_format("%s", text);
	read_words(&reader, words);
	free(words);
	json_decref(reader.seen);
	if (list->count < 2)
		cli_fail(EXIT_USAGE, "%s names fewer than two hosts", reader.source);
}

uint32_t host_list_find(const struct host_list *list, const char *name)
{
	uint32_t index = 0;

	while (index < list->count && strcmp(list->names[index], name) != 0)
		index++;
	return index;
}

void host_list_free(struct host_list *list)
{
	while (list->count)
		free(list->names[--list->count]);
	free(list->names);
}
