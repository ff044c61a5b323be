/* The secret that a server and its clients share. */
#pragma once
#include "base/util.h"

struct key {
	uint8_t bytes[32];
};

/* Starts the ciphers too. With a NULL path the key is all zeros, and proves nothing. */
int key_load(const char *path, struct key *key);

/* Fails with a message that goes on from the file's name. */
int key_parse(const char *text, size_t size, struct key *key);

/* The default key's path if that is set or exists, or else NULL. */
const char *key_find_default(void);

/* Checks enum adv_store_flags. If they demand a key and `*path` is NULL, sets it to the default. */
int key_settle(uint64_t flags, const char **path);
