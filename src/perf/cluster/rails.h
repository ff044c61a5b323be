/* Which port of each host is measured against which port of the others. */
#pragma once
#include "perf/cluster/fleet.h"

/* At most one port of each host. */
struct cluster_rail {
	const char *name; /* NULL if each side is left to choose; then every host is on it */
	const struct cluster_port *
		*ports; /* with a name: for each member, or NULL where it has none */
	bool is_expected; /* of every host, so that its lack is a finding */
	bool is_software, has_addresses;
};

struct cluster_rails {
	struct cluster_rail rails[CLUSTER_PORTS_MAX];
	uint32_t count; /* at least 1 */
	const struct cluster_port **ports;
};

/* `ids` are the options of the client and the server, and may be empty. Free `ports` afterwards. */
int cluster_find_rails(const struct fleet *fleet, const char *const ids[PERF_SIDES],
		       struct cluster_rails *rails);
