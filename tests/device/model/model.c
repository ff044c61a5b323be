/* Predicts the completions, memory and states that a script leads to. */
#include "model.h"

const struct key_rule key_rules[KEY_COUNT] = {
	[KEY_FULL] = { FULL_ACCESS, MODEL_MEMORY, true },
	[KEY_READ_ONLY] = { IBV_ACCESS_REMOTE_READ, MODEL_MEMORY, true },
	[KEY_LOCAL] = { IBV_ACCESS_LOCAL_WRITE, MODEL_MEMORY, true },
	[KEY_FIRST_HALF] = { FULL_ACCESS, MODEL_MEMORY / 2, true },
	[KEY_OTHER_PD] = { FULL_ACCESS, MODEL_MEMORY, false },
	[KEY_UNKNOWN] = { FULL_ACCESS, MODEL_MEMORY, false },
};

uint32_t buffer_length(const struct buffer *buffer)
{
	uint32_t length = 0;

	for (int i = 0; i < buffer->count; i++)
		length += buffer->pieces[i].length;
	return length;
}

static bool piece_allows(struct piece piece, unsigned int access)
{
	const struct key_rule *rule = &key_rules[piece.key];

	return rule->usable && (rule->access & access) == access &&
	       (size_t)piece.offset + piece.length <= rule->length;
}

static bool buffer_allows(const struct buffer *buffer, unsigned int access)
{
	for (int i = 0; i < buffer->count; i++)
		if (!piece_allows(buffer->pieces[i], access))
			return false;
	return true;
}

static void gather(const struct model_end *end, const struct buffer *buffer, uint8_t *bytes)
{
	for (int i = 0; i < buffer->count; bytes += buffer->pieces[i++].length)
		memcpy(bytes, end->memory + buffer->pieces[i].offset, buffer->pieces[i].length);
}

static void scatter(struct model_end *end, const struct buffer *buffer, const uint8_t *bytes,
		    uint32_t length)
{
	for (int i = 0; i < buffer->count; i++) {
		uint32_t part = min_u32(length, buffer->pieces[i].length);

		memcpy(end->memory + buffer->pieces[i].offset, bytes, part);
		bytes += part;
		length -= part;
	}
}

static struct ibv_wc *complete(struct model_end *end, int id, enum ibv_wc_status status)
{
	struct ibv_wc *wc = &end->completions[end->completion_count++];

	*wc = (struct ibv_wc){ .wr_id = id, .status = status };
	return wc;
}

static void complete_receive(struct model *model, const struct step *step)
{
	struct ibv_wc *wc = complete(&model->responder, model->receives_used++, IBV_WC_SUCCESS);

	wc->opcode = step->opcode == WRITE_IMM ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->byte_len = buffer_length(&step->local);
	if (step->opcode != SEND) {
		wc->wc_flags = IBV_WC_WITH_IMM;
		wc->imm_data = htobe32(step->immediate);
	}
}

/* On the wire, a receive that runs past its region is found out by the packet that gets there. */
static bool begins_to_fill(const struct buffer *receive)
{
	struct piece first_byte = { receive->pieces[0].key, receive->pieces[0].offset, 1 };

	return on_the_wire() && piece_allows(first_byte, IBV_ACCESS_LOCAL_WRITE);
}

static enum ibv_wc_status run_send(struct model *model, const struct script *script,
				   const struct step *step)
{
	const struct buffer *receive = &script->receives[model->receives_used];
	uint32_t length = buffer_length(&step->local);
	bool writable = buffer_allows(receive, IBV_ACCESS_LOCAL_WRITE);
	uint8_t *message;

	if (!writable || length > buffer_length(receive)) {
		complete(&model->responder, model->receives_used++,
			 writable ? IBV_WC_LOC_LEN_ERR : IBV_WC_LOC_PROT_ERR);
		model->responder.undefined = writable || begins_to_fill(receive) ? receive : NULL;
		model->responder.state = IBV_QPS_ERR;
		return writable ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
	}
	message = must(malloc(length + 1));
	gather(&model->requester, &step->local, message);
	scatter(&model->responder, receive, message, length);
	free(message);
	complete_receive(model, step);
	return IBV_WC_SUCCESS;
}

static enum ibv_wc_status refuse(struct model *model, const struct script *script,
				 enum ibv_wc_status status, enum ibv_event_type event)
{
	if (script->transport == UC)
		return IBV_WC_SUCCESS;
	model->responder.state = IBV_QPS_ERR;
	model->has_event = true;
	model->event = event;
	return status;
}

static bool can_fetch(const struct step *step)
{
	return buffer_allows(&step->local, IBV_ACCESS_LOCAL_WRITE);
}

static void run_atomic(struct model *model, const struct step *step, uint8_t *word)
{
	uint64_t old, new;

	memcpy(&old, word, sizeof(old));
	if (step->opcode == FETCH_ADD)
		new = old + step->compare_add;
	else
		new = old == step->compare_add ? step->swap : old;
	memcpy(word, &new, sizeof(new));
	if (can_fetch(step))
		scatter(&model->requester, &step->local, (const uint8_t *)&old, sizeof(old));
}

static enum ibv_wc_status run_one_sided(struct model *model, const struct script *script,
					const struct step *step)
{
	struct piece remote = { step->remote_key, step->remote_offset,
				buffer_length(&step->local) };
	uint8_t *target = model->responder.memory + min_u32(remote.offset, MODEL_MEMORY);

	if (is_atomic(step->opcode) && remote.offset % 8)
		return refuse(model, script, IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
	if (remote.length && !piece_allows(remote, remote_access_for(step->opcode))) {
		if (step->opcode != WRITE_IMM || script->transport != RC ||
		    remote.length > script->packet_bytes)
			return refuse(model, script, IBV_WC_REM_ACCESS_ERR,
				      IBV_EVENT_QP_ACCESS_ERR);
		complete(&model->responder, model->receives_used++, IBV_WC_LOC_ACCESS_ERR);
		model->responder.state = IBV_QPS_ERR;
		return IBV_WC_REM_ACCESS_ERR;
	}

	if (is_atomic(step->opcode))
		run_atomic(model, step, target);
	else if (step->opcode == READ && can_fetch(step))
		scatter(&model->requester, &step->local, target, remote.length);
	else if (step->opcode != READ)
		gather(&model->requester, &step->local, target);
	if (step->opcode == WRITE_IMM)
		complete_receive(model, step);
	return fetches(step->opcode) && !can_fetch(step) ? IBV_WC_LOC_PROT_ERR : IBV_WC_SUCCESS;
}

static enum ibv_wc_status run_step(struct model *model, const struct script *script,
				   const struct step *step)
{
	if (!(step->flags & IBV_SEND_INLINE) && !fetches(step->opcode) &&
	    !buffer_allows(&step->local, 0))
		return IBV_WC_LOC_PROT_ERR;
	if (takes_a_receive(step->opcode) && model->receives_used == script->receive_count)
		return script->transport == UC ? IBV_WC_SUCCESS : IBV_WC_RNR_RETRY_EXC_ERR;
	if (step->opcode == SEND || step->opcode == SEND_IMM)
		return run_send(model, script, step);
	return run_one_sided(model, script, step);
}

/*
 * Verbs leaves the memory of a failed request undefined, and only shared memory is held to more. A
 * long READ is asked for in parts, and a WRITE's need of a receive shows in its last packet.
 */
static void allow_for_packets(struct model *model, const struct step *step,
			      enum ibv_wc_status status)
{
	if (step->opcode == READ && status == IBV_WC_REM_ACCESS_ERR && can_fetch(step))
		model->requester.undefined = &step->local;
	if (step->opcode == WRITE_IMM && status == IBV_WC_RNR_RETRY_EXC_ERR) {
		model->written = (struct buffer){
			{ { KEY_FULL, step->remote_offset, buffer_length(&step->local) } }, 1
		};
		model->responder.undefined = &model->written;
	}
}

static void begin(struct model_end *end)
{
	end->completion_count = 0;
	end->state = IBV_QPS_RTS;
	end->undefined = NULL;
}

void model_run(struct model *model, const struct script *script)
{
	begin(&model->requester);
	begin(&model->responder);
	model->receives_used = 0;
	model->has_event = false;

	for (int id = 0; id < script->step_count; id++) {
		const struct step *step = &script->steps[id];
		enum ibv_wc_status status = model->requester.state == IBV_QPS_RTS
						    ? run_step(model, script, step)
						    : IBV_WC_WR_FLUSH_ERR;

		if (on_the_wire())
			allow_for_packets(model, step, status);
		if (status != IBV_WC_SUCCESS)
			model->requester.state =
				script->transport == UC ? IBV_QPS_SQE : IBV_QPS_ERR;
		if (status != IBV_WC_SUCCESS || step->flags & IBV_SEND_SIGNALED)
			complete(&model->requester, id, status)->opcode =
				completion_opcode(step->opcode);
	}
	/* The receives of an SRQ outlive a queue pair. */
	if (model->responder.state == IBV_QPS_ERR && script->transport != XRC)
		while (model->receives_used < script->receive_count)
			complete(&model->responder, model->receives_used++, IBV_WC_WR_FLUSH_ERR);
}
