/* The slot table of the shared port, and its filter. */
#include "device/roce/steering.h"

#include "device/core/mad.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <sys/socket.h>

/* Offsets in the UDP payload: the BTH, a DETH, the MAD's header, and then its message. */
enum { AT_QP_NUM = 4, AT_ATTRIBUTE = 36, AT_MESSAGE = 44, AT_REMOTE_ID = 48, AT_SERVICE = 56 };
enum { ATTRIBUTE_REQ = 0x10, ATTRIBUTE_SIDR_REQ = 0x17, ATTRIBUTE_SIDR_REP = 0x18 };

static struct flock slot_lock(uint32_t index)
{
	return (struct flock){ .l_type = F_WRLCK, .l_start = index, .l_len = 1 };
}

static void drop_listeners(struct slot *slot)
{
	for (uint32_t i = 0; i < PORT_LISTENERS; i++) {
		uint64_t entry = atomic_load(&slot->table->listeners[i]);

		if ((uint32_t)entry == slot->index + 1)
			atomic_compare_exchange_strong(&slot->table->listeners[i], &entry, 0);
	}
}

bool slot_take(struct slot *slot, uint32_t node_number)
{
	for (slot->index = 0; slot->index < PORT_SLOTS; slot->index++) {
		struct flock lock = slot_lock(slot->index);

		if (fcntl(slot->table_fd, F_SETLK, &lock))
			continue;
		drop_listeners(slot);
		atomic_store(&slot->table->nodes[slot->index], node_number);
		return true;
	}
	return false;
}

void slot_give_up(struct slot *slot)
{
	drop_listeners(slot);
	atomic_store(&slot->table->nodes[slot->index], 0);
	slot_steer(slot);
}

static bool is_occupied(const struct slot *slot, uint32_t index)
{
	struct flock lock = slot_lock(index);

	return index < PORT_SLOTS && atomic_load(&slot->table->nodes[index]) &&
	       (index == slot->index ||
		(!fcntl(slot->table_fd, F_GETLK, &lock) && lock.l_type != F_UNLCK));
}

int slot_listen(struct slot *slot, uint32_t service, bool wanted)
{
	uint64_t mine = (uint64_t)service << 32 | (slot->index + 1);

	for (uint32_t i = 0; i < PORT_LISTENERS; i++) {
		_Atomic uint64_t *place = &slot->table->listeners[i];
		uint64_t entry = atomic_load(place);

		if (wanted ? entry && is_occupied(slot, (uint32_t)entry - 1) : entry != mine)
			continue;
		if (atomic_compare_exchange_strong(place, &entry, wanted ? mine : 0))
			return slot_steer(slot);
	}
	return wanted ? ENOMEM : 0;
}

static struct sock_filter *add_case(struct sock_filter *at, uint32_t value, uint32_t slot)
{
	*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1);
	*at++ = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, slot);
	return at;
}

/* Leaves the packet's node in the accumulator, or jumps to the listeners with its service there. */
enum { TO_LISTENERS = 15 };
static const struct sock_filter classify[] = {
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT_QP_NUM),
	BPF_STMT(BPF_ALU | BPF_AND | BPF_K, NUMBER_MASK),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MAD_QP, 2, 0),
	BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, INDEX_BITS),
	BPF_STMT(BPF_JMP | BPF_JA, 11),
	BPF_STMT(BPF_LD | BPF_H | BPF_ABS, AT_ATTRIBUTE),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_REQ, 7, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_SIDR_REQ, 6, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ATTRIBUTE_SIDR_REP, 0, 2),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT_MESSAGE),
	BPF_STMT(BPF_JMP | BPF_JA, 1),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT_REMOTE_ID),
	BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, MAD_ID_NODE_SHIFT),
	BPF_STMT(BPF_JMP | BPF_JA, 2),
	BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT_SERVICE),
	[TO_LISTENERS] = BPF_STMT(BPF_JMP | BPF_JA, 0),
};

static unsigned short compile(const struct slot *slot, struct sock_filter *program)
{
	struct sock_filter *at = mempcpy(program, classify, sizeof(classify));
	bool occupied[PORT_SLOTS];
	/* What is for nobody goes to some living member, which can refuse a connection. */
	struct sock_filter otherwise = BPF_STMT(BPF_RET | BPF_K, slot->index);

	for (uint32_t i = 0; i < PORT_SLOTS; i++) {
		occupied[i] = is_occupied(slot, i);
		if (!occupied[i])
			continue;
		at = add_case(at, atomic_load(&slot->table->nodes[i]), i);
		if (!atomic_load(&slot->table->nodes[slot->index]))
			otherwise.k = i;
	}
	*at++ = otherwise;
	program[TO_LISTENERS].k = (uint32_t)(at - program) - TO_LISTENERS - 1;
	for (uint32_t i = 0; i < PORT_LISTENERS; i++) {
		uint64_t entry = atomic_load(&slot->table->listeners[i]);
		uint32_t index = (uint32_t)entry - 1;

		if (index < PORT_SLOTS && occupied[index])
			at = add_case(at, (uint32_t)(entry >> 32), index);
	}
	*at++ = otherwise;
	return (unsigned short)(at - program);
}

/* Members do this at the same time; whoever finds afterwards that it was overtaken does it again.
 */
int slot_steer(const struct slot *slot)
{
	struct sock_filter
		program[ARRAY_SIZE(classify) + 2 * (size_t)(PORT_SLOTS + PORT_LISTENERS + 1)];
	uint32_t changes = atomic_fetch_add(&slot->table->changes, 1) + 1, compiled;

	do {
		struct sock_fprog filter = { compile(slot, program), program };

		compiled = changes;
		if (setsockopt(slot->socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &filter,
			       sizeof(filter)))
			return errno;
		changes = atomic_load(&slot->table->changes);
	} while (changes != compiled);
	return 0;
}
