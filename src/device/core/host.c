/* This host's place in the network. */
#include "device/core/host.h"

#include "base/file.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

static uint32_t number_of(const struct sockaddr *address)
{
	return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr);
}

/* The default routes come first, the best at their head: a line of "NAME\t00000000\t...". */
static const char *default_interface(char *routes, size_t size)
{
	file_read_text("/proc/thread-self/net/route", routes, size);

	char *line = strchr(routes, '\n'), *tab = line ? strchr(line, '\t') : NULL;

	if (!tab || strncmp(tab, "\t00000000\t", strlen("\t00000000\t")) != 0)
		return "";
	*tab = '\0';
	return line + 1;
}

uint32_t host_address(uint32_t *mask)
{
	char routes[256];
	const char *preferred = default_interface(routes, sizeof(routes));
	struct ifaddrs *entries;
	uint32_t address = 0;

	if (getifaddrs(&entries))
		return 0;
	for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
		bool is_preferred = !strcmp(entry->ifa_name, preferred);

		if (!entry->ifa_addr || entry->ifa_addr->sa_family != AF_INET ||
		    (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP ||
		    (address && !is_preferred))
			continue;
		address = number_of(entry->ifa_addr);
		*mask = number_of(entry->ifa_netmask);
		if (is_preferred)
			break;
	}
	freeifaddrs(entries);
	return address;
}
