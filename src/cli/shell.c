/* Quotes words for a shell. */
#include "cli/shell.h"

#include <string.h>

#include "cli/message.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789%+,-./:=@_"

char *shell_quote(const char *word)
{
	char *quoted, *at;

	if (*word && !word[strspn(word, PLAIN)])
		return cli_format("%s", word);
	quoted = cli_format("'%*s'", 4 * (int)strlen(word), "");
	for (at = quoted + 1; *word; word++)
		at = stpcpy(at, *word == '\'' ? "'\\''" : (char[]){ *word, '\0' });
	memcpy(at, "'", sizeof("'"));
	return quoted;
}
