/* Lending the descriptors of completion channels to peers. */
#include "device/shm/channels.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Descriptors are the program's: beyond a few for each peer, we take an eighth of its limit. */
#define FEW 4U
#define SHARE_OF_LIMIT 8U

static uint32_t borrowed_in_all;

static struct peer_channels *channels_of(struct peer *peer)
{
	if (!peer->channels)
		peer->channels = calloc(1, sizeof(*peer->channels));
	return peer->channels;
}

static bool tell(struct peer *peer, const struct channel *channel, unsigned int fd_count)
{
	return !control_send(peer->socket.fd,
			     &(struct control){ .kind = CONTROL_CHANNEL, .id = channel->id },
			     &channel->ibv.fd, fd_count);
}

static const struct channel *channel_at(uint32_t cq_index)
{
	const struct cq *cq = cq_index < MAX_CQ ? table_get(&node.cqs, cq_index) : NULL;

	return cq && cq->ibv.channel ? to_channel(cq->ibv.channel) : NULL;
}

void channels_lend(struct peer *peer, uint32_t cq_index)
{
	const struct channel *channel = channel_at(cq_index);

	if (!channel || !channels_of(peer))
		return;

	uint32_t *lent = &peer->channels->lent[channel->id % PEER_CHANNELS];

	if (!*lent && tell(peer, channel, 1))
		*lent = channel->id;
}

int channels_borrowed(const struct peer *peer, uint32_t cq_index)
{
	if (peer->is_self)
		return channel_at(cq_index) ? channel_at(cq_index)->ibv.fd : -1;

	uint32_t id = peer->tables->cqs[cq_index % MAX_CQ].channel;

	return id && peer->channels && peer->channels->borrowed[id % PEER_CHANNELS].id == id
		       ? peer->channels->borrowed[id % PEER_CHANNELS].fd
		       : -1;
}

void channels_recall(const struct channel *channel)
{
	for_each_peer(peer) {
		uint32_t *lent =
			peer->channels ? &peer->channels->lent[channel->id % PEER_CHANNELS] : NULL;

		if (lent && *lent == channel->id) {
			*lent = 0;
			tell(peer, channel, 0);
		}
	}
}

static void give_back(struct peer_channels *channels, uint32_t place)
{
	if (!channels->borrowed[place].id)
		return;
	close(channels->borrowed[place].fd);
	channels->borrowed[place].id = 0;
	channels->borrowed_count--;
	borrowed_in_all--;
}

static bool can_spare_descriptor(const struct peer_channels *channels)
{
	struct rlimit limit;

	return channels->borrowed_count < FEW ||
	       (!getrlimit(RLIMIT_NOFILE, &limit) &&
		borrowed_in_all < limit.rlim_cur / SHARE_OF_LIMIT);
}

int channels_borrow(struct peer *peer, uint32_t id, int fd)
{
	struct peer_channels *channels = channels_of(peer);
	uint32_t place = id % PEER_CHANNELS;

	if (!channels)
		return fd;
	give_back(channels, place);
	if (!id || fd < 0 || !can_spare_descriptor(channels))
		return fd;
	channels->borrowed[place].id = id;
	channels->borrowed[place].fd = fd;
	channels->borrowed_count++;
	borrowed_in_all++;
	return -1;
}

void channels_free(struct peer *peer)
{
	for (uint32_t place = 0; peer->channels && place < PEER_CHANNELS; place++)
		give_back(peer->channels, place);
	free(peer->channels);
}
