/* Lending the descriptors of completion channels to peers. */
#include "device/shm/channels.h"

#include "device/core/control.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Descriptors are the program's: beyond a few for each peer, we take an eighth of its limit. */
#define FEW 4U
#define SHARE_OF_LIMIT 8U

static uint32_t borrowed_in_all;

static struct link_channels *channels_of(struct link *link)
{
	if (!link->channels)
		link->channels = calloc(1, sizeof(*link->channels));
	return link->channels;
}

static bool tell(struct link *link, const struct channel *channel, unsigned int fd_count)
{
	return !control_send(link->socket.fd,
			     &(struct control){ .kind = CONTROL_CHANNEL, .id = channel->id },
			     &channel->ibv.fd, fd_count);
}

void channels_lend(struct link *link, const struct channel *channel)
{
	if (link->is_self || !channels_of(link))
		return;

	uint32_t *lent = &link->channels->lent[channel->id % LINK_CHANNELS];

	if (!*lent && tell(link, channel, 1))
		*lent = channel->id;
}

void channels_recall(const struct channel *channel)
{
	for (uint32_t i = 0; i < load_relaxed(&watch_list.count); i++) {
		struct link *link = watch_list.at[i].link;
		uint32_t *lent =
			link->channels ? &link->channels->lent[channel->id % LINK_CHANNELS] : NULL;

		if (lent && *lent == channel->id) {
			*lent = 0;
			tell(link, channel, 0);
		}
	}
}

static void give_back(struct link_channels *channels, uint32_t place)
{
	if (!channels->borrowed[place].id)
		return;
	close(channels->borrowed[place].fd);
	channels->borrowed[place].id = 0;
	channels->borrowed_count--;
	borrowed_in_all--;
}

static bool can_spare_descriptor(const struct link_channels *channels)
{
	struct rlimit limit;

	return channels->borrowed_count < FEW ||
	       (!getrlimit(RLIMIT_NOFILE, &limit) &&
		borrowed_in_all < limit.rlim_cur / SHARE_OF_LIMIT);
}

int channels_borrow(struct link *link, uint32_t id, int fd)
{
	struct link_channels *channels = channels_of(link);
	uint32_t place = id % LINK_CHANNELS;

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

void channels_free(struct link *link)
{
	for (uint32_t place = 0; link->channels && place < LINK_CHANNELS; place++)
		give_back(link->channels, place);
	free(link->channels);
}
