/* Words for a shell. */
#pragma once

/* The word, in quotes if a shell would take it for anything else. The caller frees it. */
char *shell_quote(const char *word);
