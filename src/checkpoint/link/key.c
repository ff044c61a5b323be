/* Writes and reads key files: a prefix with the version, 64 digits of key, and 8 of check. */
#include "checkpoint/link/key.h"

#include <adverb/server.h>
#include <ctype.h>
#include <fcntl.h>
#include <gcrypt.h>
#include <limits.h>
#include <pthread.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "checkpoint/format/bounds.h"
#include "checkpoint/store/files.h"
#include "common/options.h"

#define FAMILY "adverb-key-"
#define PREFIX FAMILY "1-"
#define CHECK_BYTES 4
#define KEY_FILE_BYTES_MAX 4096

struct checked_key {
	struct key key;
	uint8_t check[CHECK_BYTES];
};

static void start_gcrypt(void)
{
	gcry_check_version(NULL);
}

static int start_ciphers(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, start_gcrypt);
	return sodium_init() < 0 ? fail(-EIO, "libsodium cannot start") : 0;
}

static void compute_check(const struct key *key, uint8_t check[CHECK_BYTES])
{
	uint8_t hash[crypto_generichash_BYTES];

	crypto_generichash(hash, sizeof(hash), key->bytes, sizeof(key->bytes), NULL, 0);
	memcpy(check, hash, CHECK_BYTES);
}

/*
 * Keeps visible ASCII, less quotes and comments. That undoes what pasting adds: spaces of any kind,
 * line ends, a byte-order mark, UTF-16. The check digits catch whatever it gets wrong.
 */
static void strip(const char *text, size_t size, char *kept)
{
	bool in_comment = false;

	for (size_t i = 0; i < size; i++) {
		uint8_t byte = (uint8_t)text[i];

		in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
		if (!in_comment && byte > ' ' && byte < 0x7f && !strchr("\"'`", byte))
			*kept++ = (char)tolower(byte);
	}
	*kept = '\0';
}

static int decode(const char *text, struct checked_key *decoded)
{
	const char *digits = text + strlen(PREFIX);
	uint8_t check[CHECK_BYTES];
	size_t size;

	if (strncmp(text, FAMILY, strlen(FAMILY)) != 0)
		return fail(-EINVAL,
			    "does not begin with " PREFIX "; make one with `adverb keygen`");
	if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
		return fail(-EINVAL, "has a version that adverb " ADVERB_VERSION " does not know");
	if (strstr(digits, FAMILY))
		return fail(-EINVAL, "holds more than one key; keep the server's");
	if (!sodium_hex2bin((uint8_t *)decoded, sizeof(*decoded), digits, strlen(digits), NULL,
			    &size, NULL) &&
	    size == sizeof(*decoded)) {
		compute_check(&decoded->key, check);
		if (!memcmp(check, decoded->check, sizeof(check)))
			return 0;
	}
	return fail(-EINVAL, "is cut short, mistyped or followed by other text; copy it again");
}

int key_parse(const char *text, size_t size, struct key *key)
{
	char kept[KEY_FILE_BYTES_MAX + 1] = "";
	struct checked_key decoded;
	int error;

	if (size > KEY_FILE_BYTES_MAX)
		return fail(-EINVAL, "is too long to be a key; make one with `adverb keygen`");
	strip(text, size, kept);
	error = decode(kept, &decoded);
	if (!error)
		*key = decoded.key;
	sodium_memzero(kept, sizeof(kept));
	sodium_memzero(&decoded, sizeof(decoded));
	return error;
}

int key_load(const char *path, struct key *key)
{
	char text[KEY_FILE_BYTES_MAX + 1];
	int fd, error = start_ciphers();
	ssize_t size;

	*key = (struct key){ 0 };
	if (error || !path)
		return error;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	size = fd < 0 ? -1 : read_fully(fd, text, sizeof(text), AT_POSITION);
	if (size < 0)
		error = fail_errno("cannot read the key file " PATH_FORMAT, path);
	else if ((error = key_parse(text, (size_t)size, key)))
		error_set("the key file " PATH_FORMAT " %s", path, adv_last_error());
	close_if_open(fd);
	sodium_memzero(text, sizeof(text));
	return error;
}

static const char *variable(const char *name)
{
	const char *value = secure_getenv(name);

	return value && *value ? value : NULL;
}

/* Not _Thread_local: libfabric loads this library late, when little static TLS is left. */
static pthread_key_t own_path;

static void make_own_path(void)
{
	pthread_key_create(&own_path, free);
}

const char *adv_key_default_path(void)
{
	const char *config = variable("XDG_CONFIG_HOME"), *home = variable("HOME");
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	char *path;

	if (variable("ADVERB_KEY") || (!config && !home))
		return variable("ADVERB_KEY");
	pthread_once(&once, make_own_path);
	path = pthread_getspecific(own_path) ?: malloc(PATH_MAX);
	if (!path || pthread_setspecific(own_path, path)) {
		free(path);
		return NULL;
	}
	snprintf(path, PATH_MAX, "%s%s/adverb/key", config ?: home, config ? "" : "/.config");
	return path;
}

const char *key_find_default(void)
{
	const char *path = adv_key_default_path();

	return path && (variable("ADVERB_KEY") || !access(path, F_OK)) ? path : NULL;
}

int key_settle(uint64_t flags, const char **path)
{
	if (flags & ADV_STORE_ENCRYPT && !(*path = *path ?: key_find_default()))
		return fail(-EINVAL, "encryption needs a key; make one with `adverb keygen`");
	if (flags & ADV_STORE_ENCRYPT && flags & ADV_STORE_NO_ENCRYPT)
		return fail(-EINVAL, "encryption is both demanded and declined");
	return option_check_flags(flags, "flags", ADV_STORE_ENCRYPT | ADV_STORE_NO_ENCRYPT);
}

int adv_key_write(int fd)
{
	struct checked_key fresh;
	char line[sizeof(PREFIX) + 2 * sizeof(fresh)] = PREFIX;
	int error = start_ciphers();

	if (error)
		return error;
	randombytes_buf(&fresh.key, sizeof(fresh.key));
	compute_check(&fresh.key, fresh.check);
	sodium_bin2hex(line + strlen(PREFIX), 2 * sizeof(fresh) + 1, (const uint8_t *)&fresh,
		       sizeof(fresh));
	line[sizeof(line) - 1] = '\n';
	if (write_fully(fd, line, sizeof(line), AT_POSITION))
		error = fail_errno("cannot write the key");
	sodium_memzero(line, sizeof(line));
	sodium_memzero(&fresh, sizeof(fresh));
	return error;
}

int adv_key_generate(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), error;

	if (fd < 0 && errno == EEXIST)
		return fail(-EEXIST, PATH_FORMAT " exists; remove it first, or name another file",
			    path);
	if (fd < 0)
		return fail_errno("cannot make " PATH_FORMAT, path);
	error = adv_key_write(fd);
	if (!error && fsync(fd))
		error = fail_errno("cannot write " PATH_FORMAT, path);
	if (error)
		unlink(path);
	close(fd);
	return error;
}
