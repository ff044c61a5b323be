/* Meets a server over TCP, has each side prove itself, and connects the QPs. */
#include <adverb/server.h>
#include <arpa/inet.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "checkpoint/client/store.h"
#include "checkpoint/format/names.h"
#include "checkpoint/link/tcp.h"
#include "checkpoint/store/files.h"
#include "common/options.h"

#define DEFAULT_POOL_BYTES (8 * MIB)
#define DEFAULT_TIMEOUT_NS (120 * NS_PER_S)
#define REFUSALS_NS NS_PER_S /* for a server that is just starting */

#define FIRST_ANSWER_NS (10 * NS_PER_S) /* so that a firewall is named soon */

/* The engine reposts receives by the quarter, and a whole window of replies must find them. */
#define RECEIVES (WINDOW * 3 / 2)
#define SENDS 32

static int dial(struct adv_store *store, const struct host_port *address)
{
	store->socket = adv_socket_connect(address->host, address->port,
					   min_u64(REFUSALS_NS, store->timeout_ns));
	if (store->socket == -ETIMEDOUT)
		store->socket = adv_socket_connect(address->host, address->port, store->timeout_ns);
	if (store->socket == -ECONNREFUSED)
		return fail(-ECONNREFUSED, "%s; is `adverb serve` listening there?",
			    adv_last_error());
	if (store->socket < 0)
		return store->socket;
	tcp_watch_peer(store->socket, fabric_silence_ns(store->timeout_ns));
	return 0;
}

static int exchange(struct adv_store *store, const void *out, size_t out_bytes, void *in,
		    size_t in_bytes)
{
	int error =
		adv_socket_exchange(store->socket, out, out_bytes, in, in_bytes, store->timeout_ns);

	return error ? fail(error, "cannot greet %s: %s", store->name, adv_last_error()) : 0;
}

static int not_a_server(const struct adv_store *store)
{
	return fail(-EPROTO, "%s does not answer as `adverb serve` does", store->name);
}

static int check_hello(const struct adv_store *store, const struct hello *hello, bool has_key)
{
	if (hello->oldest_version > PROTOCOL_VERSION || hello->newest_version < PROTOCOL_VERSION)
		return fail(-EPROTONOSUPPORT,
			    "%s speaks versions %u to %u of the protocol, and this adverb %d",
			    store->name, hello->oldest_version, hello->newest_version,
			    PROTOCOL_VERSION);
	if (hello->flags & GREETING_KEYED && !has_key)
		return fail(-EACCES,
			    "%s needs a key; give a copy of its key file with --key, or put it in "
			    "'%.200s'",
			    store->name, adv_key_default_path() ?: "$ADVERB_KEY");
	if (!(hello->flags & GREETING_KEYED) && has_key)
		return fail(-EACCES, "%s has no key, so it cannot prove that it has this one",
			    store->name);
	if (!has_key && !tcp_peer_is_own_user(store->socket))
		return fail(-EACCES,
			    "%s is not a server of this user on this host; both need --key",
			    store->name);
	return 0;
}

static int make_lanes(struct adv_store *store, const struct adv_store_options *options,
		      const struct hello *hello, struct lanes *lanes)
{
	bool is_v4 = !memcmp(hello->gid.raw, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12);
	char host[INET6_ADDRSTRLEN];
	int error;

	inet_ntop(is_v4 ? AF_INET : AF_INET6, hello->gid.raw + (is_v4 ? 12 : 0), host,
		  sizeof(host));
	error = fabric_open(
		&store->fabric,
		&(struct fabric_plan){
			.device = options->device,
			.host = hello->flags & GREETING_ETHERNET ? host : NULL,
			.messages = RECEIVES + SENDS,
			.messages_min = RECEIVES + 1,
			.pool_bytes = options->pool_bytes ?: DEFAULT_POOL_BYTES,
			.chunk_access = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		});
	error = error ?: store_make_chunks(store);
	for (size_t i = 0; !error && i < LANES_MAX; i++) {
		error = fabric_add_lane(
			&store->fabric,
			ADV_OPTIONS(adv_qp_options, .name = "store", .context = store,
				    .on_receive = i ? NULL : store_on_reply,
				    .on_error = store_on_error, .send_depth = i ? 2 : WINDOW,
				    .receive_depth = i ? 1 : RECEIVES),
			fabric_silence_ns(store->timeout_ns), &store->lanes[i]);
		if (!error)
			adv_qp_address(store->lanes[i], &lanes->addresses[lanes->count++]);
	}
	return error;
}

static int ping(struct adv_store *store)
{
	uint64_t timeout_ns = store->timeout_ns;
	int error;

	store->timeout_ns = min_u64(timeout_ns, FIRST_ANSWER_NS);
	error = store_call(store, &(struct request){ .op = OP_PING }, NULL, NULL);
	store->timeout_ns = timeout_ns;
	if (error)
		error_set("%s answers by TCP but not by RDMA; compare --device, ADVERB_FABRIC and "
			  "firewalls (TCP from 61441 up, UDP 4791): %s",
			  store->name, adv_last_error());
	return error;
}

static int accept_verdict(struct adv_store *store, const struct transcript *transcript)
{
	struct verdict verdict = { 0 };
	int error = 0;

	if (!codec_verdict(decoder(transcript->verdict, VERDICT_BYTES), &verdict))
		return not_a_server(store);
	if (verdict.error)
		return fail(-(int)verdict.error, "%s refused: %s", store->name, verdict.text);
	if (!cipher_is_proven(&store->cipher, transcript))
		return fail(-EACCES, "%s could not prove that it has the key", store->name);
	store->in_memory = verdict.flags & GREETING_IN_MEMORY;
	store->has_any_path = verdict.flags & GREETING_ANY_PATH;
	for (size_t i = 0; !error && i < verdict.lanes.count; i++)
		error = adv_qp_connect(store->lanes[i], &verdict.lanes.addresses[i]);
	return error ?: ping(store);
}

static int greet(struct adv_store *store, struct adv_store_options *options, uint16_t flags,
		 struct key *key)
{
	struct claim claim = { .version = PROTOCOL_VERSION,
			       .timeout_s =
				       (uint32_t)((store->timeout_ns + NS_PER_S - 1) / NS_PER_S) };
	struct transcript transcript = { 0 };
	struct hello hello = { 0 };
	int error = exchange(store, NULL, 0, transcript.hello, HELLO_BYTES);

	if (error)
		return error;
	if (!codec_hello(decoder(transcript.hello, HELLO_BYTES), &hello))
		return not_a_server(store);
	if (hello.flags & GREETING_KEYED && !options->key_file &&
	    (options->key_file = key_find_default()) && (error = key_load(options->key_file, key)))
		return error;
	store->encrypts =
		hello.flags & GREETING_KEYED &&
		(hello.flags & GREETING_ENCRYPT || !(options->flags & ADV_STORE_NO_ENCRYPT));
	if ((error = check_hello(store, &hello, options->key_file)) ||
	    (error = make_lanes(store, options, &hello, &claim.lanes)))
		return error;
	claim.flags = flags | (store->encrypts ? GREETING_ENCRYPT : 0);
	cipher_start(&store->cipher, ROLE_CLIENT, claim.public_key);
	codec_claim(encoder(transcript.claim, CLAIM_BYTES), &claim);
	if (!cipher_agree(&store->cipher, key, hello.public_key, &transcript))
		return not_a_server(store);
	cipher_prove(&store->cipher, &transcript);
	return exchange(store, transcript.claim, CLAIM_BYTES, transcript.verdict, VERDICT_BYTES)
		       ?: accept_verdict(store, &transcript);
}

static void destroy(struct adv_store *store)
{
	/* The socket goes first, so that the server takes what follows for a farewell. */
	close_if_open(store->socket);
	store_free_chunks(store);
	fabric_close(&store->fabric);
	cipher_end(&store->cipher);
	pthread_cond_destroy(&store->news);
	pthread_mutex_destroy(&store->lock);
	free(store);
}

int store_connect(const struct adv_store_options *given, uint16_t claim_flags,
		  struct adv_store **result)
{
	struct adv_store_options options;
	struct host_port address;
	struct adv_store *store;
	struct key key;
	int error;

	if ((error = options_copy(&options, sizeof(options), given)) ||
	    (error = key_settle(options.flags, &options.key_file)) ||
	    (error = timeout_check(options.timeout_ns)) ||
	    (error = host_port_parse(options.server, &address)))
		return error;
	store = calloc(1, sizeof(*store));
	if (!store)
		return fail_no_memory();
	store->socket = -1;
	store->timeout_ns = options.timeout_ns ?: DEFAULT_TIMEOUT_NS;
	snprintf(store->name, sizeof(store->name), strchr(address.host, ':') ? "[%s]:%u" : "%s:%u",
		 address.host, address.port);
	pthread_mutex_init(&store->lock, NULL);
	pthread_cond_init(&store->news, NULL);
	error = key_load(options.key_file, &key)
			?: dial(store, &address) ?: greet(store, &options, claim_flags, &key);
	sodium_memzero(&key, sizeof(key));
	if (error)
		destroy(store);
	else
		*result = store;
	return error;
}

int adv_store_connect(const struct adv_store_options *options, struct adv_store **store)
{
	return store_connect(options, 0, store);
}

int adv_store_close(struct adv_store *store)
{
	if (store && store->checkpoints)
		return fail(-EBUSY, "the store has %u checkpoints open; close them first",
			    store->checkpoints);
	if (store)
		destroy(store);
	return 0;
}
