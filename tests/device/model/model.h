/*
 * The rules of verbs for one connection, in the simplest form: requests run one at a time, to the
 * end, on two arrays of bytes. It shares nothing with the device.
 */
#pragma once
#include "fixture/fixture.h"

#define MODEL_MEMORY (256 * KIB)
#define MAX_STEPS 24

/* Each end registers its one block of memory once for each of these. */
enum key {
	KEY_FULL,
	KEY_READ_ONLY, /* remote reads, and no writing even locally */
	KEY_LOCAL, /* local writes and nothing remote */
	KEY_FIRST_HALF, /* every right, on half of the block */
	KEY_OTHER_PD,
	KEY_UNKNOWN, /* stands for no registration */
	KEY_COUNT,
};

struct key_rule {
	unsigned int access;
	size_t length;
	bool usable;
};

extern const struct key_rule key_rules[KEY_COUNT];

struct piece {
	enum key key;
	uint32_t offset, length;
};

struct buffer {
	struct piece pieces[4];
	int count;
};

struct step {
	enum ibv_wr_opcode opcode;
	struct buffer local;
	enum key remote_key;
	uint32_t remote_offset;
	unsigned int flags;
	uint32_t immediate;
	uint64_t compare_add, swap;
};

/* What both ends post in one round. The index of a request or a receive is its ID. */
struct script {
	enum transport transport;
	struct step steps[MAX_STEPS];
	struct buffer receives[MAX_STEPS];
	int step_count, receive_count;
	uint32_t packet_bytes; /* a longer message has its immediate in a later packet than its key
				*/
};

struct model_end {
	uint8_t memory[MODEL_MEMORY];
	struct ibv_wc completions[MAX_STEPS];
	int completion_count;
	enum ibv_qp_state state;
	const struct buffer *undefined; /* of a failed request: it may hold anything */
};

struct model {
	struct model_end requester, responder;
	struct buffer written; /* for `responder.undefined` to point to */
	int receives_used;
	bool has_event; /* at the responder */
	enum ibv_event_type event;
};

uint32_t buffer_length(const struct buffer *buffer);
/* The caller has filled both memories. */
void model_run(struct model *model, const struct script *script);

/*
 * A random script; many hold a request or a receive that must fail. With `roomy`, every good
 * receive has a page to spare, as in a program whose buffers are all alike.
 */
void script_generate(struct script *script, enum transport transport, bool roomy,
		     struct random *random);
