/* Random work requests, good and bad, must do what the model says, at both ends. */
#include "model/model.h"

#define ROUNDS (400 * config.effort)

struct keyring {
	struct ibv_pd *other_pd;
	struct ibv_mr *mrs[KEY_UNKNOWN];
	uint32_t lkeys[KEY_COUNT], peer_rkeys[KEY_COUNT];
};

static void register_keys(struct end *end, struct keyring *keys)
{
	keys->other_pd = must(ibv_alloc_pd(end->context));
	for (enum key key = 0; key < KEY_UNKNOWN; key++) {
		keys->mrs[key] = must(ibv_reg_mr(key == KEY_OTHER_PD ? keys->other_pd : end->pd,
						 end->memory->bytes, key_rules[key].length,
						 key_rules[key].access));
		keys->lkeys[key] = keys->mrs[key]->lkey;
		keys->peer_rkeys[key] = keys->mrs[key]->rkey;
	}
	keys->lkeys[KEY_UNKNOWN] = spoil_key(keys->lkeys[KEY_FULL]);
	keys->peer_rkeys[KEY_UNKNOWN] = spoil_key(keys->peer_rkeys[KEY_FULL]);
	swap_with(end->peer_rank, keys->peer_rkeys, keys->peer_rkeys, sizeof(keys->peer_rkeys));
}

static void deregister_keys(struct keyring *keys)
{
	for_each(mr, keys->mrs)
		check_ok(ibv_dereg_mr(*mr));
	check_ok(ibv_dealloc_pd(keys->other_pd));
}

static void fill_list(const struct end *end, const struct keyring *keys,
		      const struct buffer *buffer, struct ibv_sge *sges)
{
	for (int i = 0; i < buffer->count; i++) {
		const struct piece *piece = &buffer->pieces[i];

		sges[i] = region_sge(end->memory, piece->offset, piece->length);
		sges[i].lkey = keys->lkeys[piece->key];
	}
}

static void post_receives(struct end *end, const struct keyring *keys, const struct script *script)
{
	struct ibv_sge sges[MAX_SGES];

	for (int id = 0; id < script->receive_count; id++) {
		fill_list(end, keys, &script->receives[id], sges);
		receive(end, .id = id, .sges = sges, .sge_count = script->receives[id].count);
	}
}

/* In chains of up to `chain_length`. */
static void post_steps(struct end *end, const struct keyring *keys, const struct script *script,
		       uint32_t chain_length)
{
	struct ibv_sge sges[MAX_STEPS][MAX_SGES];
	struct remote remotes[MAX_STEPS];
	struct work works[MAX_STEPS];
	uint32_t count = script->step_count;

	for (uint32_t id = 0; id < count; id++) {
		const struct step *step = &script->steps[id];

		fill_list(end, keys, &step->local, sges[id]);
		remotes[id] = (struct remote){ end->peer.memory.address + step->remote_offset,
					       keys->peer_rkeys[step->remote_key] };
		works[id] = (struct work){ .opcode = step->opcode,
					   .id = id,
					   .sges = sges[id],
					   .sge_count = step->local.count,
					   .remote = &remotes[id],
					   .flags = step->flags,
					   .unsignalled = true,
					   .immediate = step->immediate,
					   .compare_add = step->compare_add,
					   .swap = step->swap };
	}
	for (uint32_t id = 0; id < count; id += chain_length)
		check_ok(try_post_chain(end, works + id, min_u32(chain_length, count - id)));
}

static void expect_completions(struct end *end, const struct model_end *model)
{
	for (int i = 0; i < model->completion_count; i++) {
		const struct ibv_wc *wanted = &model->completions[i];
		struct ibv_wc wc = expect_status(end, wanted->wr_id, wanted->status);

		if (wc.status != IBV_WC_SUCCESS)
			continue;
		check_equal(wc.opcode, wanted->opcode);
		if (!(wc.opcode & IBV_WC_RECV))
			continue;
		check_equal(wc.byte_len, wanted->byte_len);
		check_equal(wc.wc_flags & IBV_WC_WITH_IMM, wanted->wc_flags);
		if (wanted->wc_flags)
			check_equal(wc.imm_data, wanted->imm_data);
	}
}

/* The completion of a UC WRITE says only that it has left. */
static void await_unacknowledged_writes(const struct end *end, const struct model_end *model)
{
	for (int waited_ms = 0; waited_ms < DEADLINE_MS; waited_ms++, sleep_us(1000))
		if (!memcmp(end->memory->bytes, model->memory, MODEL_MEMORY))
			return;
}

static void check_memory(const struct end *end, struct model_end *model)
{
	const uint8_t *bytes = end->memory->bytes;

	for (int i = 0; model->undefined && i < model->undefined->count; i++) {
		const struct piece *piece = &model->undefined->pieces[i];

		memcpy(model->memory + piece->offset, bytes + piece->offset, piece->length);
	}
	if (!memcmp(bytes, model->memory, MODEL_MEMORY))
		return;
	for (size_t i = 0; i < MODEL_MEMORY; i++)
		if (bytes[i] != model->memory[i])
			fail_test("byte %zu is %#x; the model has %#x", i, bytes[i],
				  model->memory[i]);
}

/* Makes every other compare-and-swap match what the responder's memory first holds. */
static void aim_comparisons(struct script *script, const struct model_end *responder)
{
	for (struct step *step = script->steps; step < script->steps + script->step_count; step++)
		if (step->opcode == COMPARE_SWAP && step->swap % 2 &&
		    step->remote_offset <= MODEL_MEMORY - 8)
			memcpy(&step->compare_add, responder->memory + step->remote_offset, 8);
}

/* Together. Returns whether the connection is fit for another round. */
static bool play_round(struct end *end, const struct keyring *keys, struct model *model, bool roomy,
		       struct random *random)
{
	int requester = (int)random_up_to(random, 1);
	bool requesting = is(requester), responder_polls = random_one_in(random, 2);
	uint32_t chain_length = 1 + random_length(random, MAX_STEPS);
	struct model_end *mine = requesting ? &model->requester : &model->responder;
	struct script script;
	struct ibv_wc wc;

	restore(end, 0, MODEL_MEMORY);
	pattern_fill(model->requester.memory, MODEL_MEMORY, requester, 0);
	pattern_fill(model->responder.memory, MODEL_MEMORY, !requester, 0);
	script_generate(&script, end->queues.transport, roomy, random);
	script.packet_bytes = link_is("wire") ? 128U << end->attr.path_mtu : UINT32_MAX;
	aim_comparisons(&script, &model->responder);
	model_run(model, &script);

	if (!requesting)
		post_receives(end, keys, &script);
	meet();
	if (requesting)
		post_steps(end, keys, &script, chain_length);
	if (requesting || responder_polls)
		expect_completions(end, mine);
	meet();
	if (!requesting && !responder_polls)
		expect_completions(end, mine);
	if (!requesting && model->has_event)
		expect_event(end, model->event, end->receiver);
	await_state(requesting ? end->qp : end->receiver, mine->state);
	check(!poll_once(end, &wc));

	if (script.transport == UC)
		await_unacknowledged_writes(end, mine);
	check_memory(end, mine);
	meet();
	return model->requester.state == IBV_QPS_RTS;
}

TEST(random_requests_do_what_the_model_says, .over = CONNECTED, .seeded = true,
     .memory_bytes = MODEL_MEMORY)
{
	struct model *model = must(malloc(sizeof(*model)));
	struct random random = seeded_random();
	struct end *link = NULL;
	struct keyring keys;
	bool roomy = false;

	register_keys(end, &keys);
	for (unsigned int round = 0; round < ROUNDS; round++) {
		note("round %u", round);
		if (!link) {
			link = add_queues(end, .transport = end->queues.transport,
					  .unconnected = true);
			link->attr.rnr_retry = 1;
			link->attr.min_rnr_timer = 1;
			connect_ends(link);
			roomy = !roomy;
		}
		if (!play_round(link, &keys, model, roomy, &random)) {
			close_queues(link);
			link = NULL;
		}
	}
	deregister_keys(&keys);
	free(model);
}
