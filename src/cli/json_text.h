/* The JSON that the commands print, with names that need not be UTF-8. */
#pragma once
#include <jansson.h>

/* If `text` is not UTF-8, `key` gets a likeness of it, and KEY_hex its exact bytes. */
void json_set_text(json_t *object, const char *key, const char *text);

/* Prints it on standard output, and frees it. */
void json_print(json_t *value);
