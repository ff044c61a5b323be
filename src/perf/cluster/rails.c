/*
 * Matches ports by name, with a host that has many as the model. A host's ports of other names then
 * fill, in their order, the rails that it lacks, so hosts need not name their devices alike.
 */
#include "perf/cluster/rails.h"

#include <stdlib.h>
#include <string.h>

#include "perf/error.h"

static uint32_t port_count(const struct fleet_member *member)
{
	return member->state == MEMBER_DEAD ? 0 : member->hello.port_count;
}

/* `id` may leave out the port. */
static const struct cluster_port *find_port(const struct fleet_member *member, const char *id)
{
	for (uint32_t i = 0; i < port_count(member); i++) {
		const struct cluster_port *port = &member->hello.ports[i];

		if (!strncmp(port->id, id, strlen(id)) && strchr(":", port->id[strlen(id)]))
			return port;
	}
	return NULL;
}

/* A rail needs two hosts, so the model has as many ports as the second richest. Cards come first.
 */
static const struct fleet_member *choose_model(const struct fleet *fleet)
{
	const struct fleet_member *best[2] = { NULL, NULL };
	uint32_t ranks[2] = { 0, 0 };

	for (const struct fleet_member *member = fleet->members;
	     member < fleet->members + fleet->count; member++) {
		uint32_t rank = port_count(member);

		rank += rank && !member->hello.ports->is_software ? CLUSTER_PORTS_MAX : 0;
		if (rank > ranks[0]) {
			best[1] = best[0];
			ranks[1] = ranks[0];
			best[0] = member;
			ranks[0] = rank;
		} else if (rank > ranks[1]) {
			best[1] = member;
			ranks[1] = rank;
		}
	}
	return ranks[0] == ranks[1] ? best[0] : best[1];
}

static void place_ports(const struct fleet_member *member, const struct fleet_member *model,
			struct cluster_rails *rails, uint32_t host)
{
	for (uint32_t i = 0; i < rails->count; i++)
		rails->rails[i].ports[host] = find_port(member, rails->rails[i].name);
	for (uint32_t i = 0; i < port_count(member); i++) {
		const struct cluster_port *port = &member->hello.ports[i];

		for (uint32_t j = 0; j < rails->count && !find_port(model, port->id); j++) {
			const struct cluster_port *like = &model->hello.ports[j];

			if (rails->rails[j].ports[host] || port->is_software != like->is_software ||
			    !*port->address != !*like->address)
				continue;
			rails->rails[j].ports[host] = port;
			break;
		}
	}
}

/* False if it leads nowhere, as a container bridge that has the same address on every host. */
static bool survey_rail(const struct fleet *fleet, struct cluster_rail *rail)
{
	const struct cluster_port *first = NULL;
	uint32_t living = 0, on_rail = 0;
	bool differs = false;

	rail->has_addresses = true;
	for (uint32_t host = 0; host < fleet->count; host++) {
		const struct cluster_port *port = rail->ports[host];

		living += fleet->members[host].state != MEMBER_DEAD;
		if (!port)
			continue;
		on_rail++;
		first = first ?: port;
		differs |= !*port->address || strcmp(port->address, first->address) != 0;
		rail->is_software |= port->is_software;
		rail->has_addresses &= *port->address != '\0';
	}
	rail->is_expected = 2 * on_rail > living;
	return on_rail > 1 && differs;
}

static void match_ports(const struct fleet *fleet, const struct fleet_member *model,
			struct cluster_rails *rails)
{
	uint32_t kept = 0;

	rails->count = port_count(model);
	for (uint32_t i = 0; i < rails->count; i++)
		rails->rails[i] = (struct cluster_rail){ .name = model->hello.ports[i].id,
							 .ports = rails->ports + i * fleet->count };
	for (uint32_t host = 0; host < fleet->count; host++)
		place_ports(&fleet->members[host], model, rails, host);
	for (uint32_t i = 0; i < rails->count; i++)
		if (survey_rail(fleet, &rails->rails[i]))
			rails->rails[kept++] = rails->rails[i];
	rails->count = kept;
	/* A host that is on no rail must not pass for sound. */
	for (uint32_t host = 0; host < fleet->count && kept; host++) {
		uint32_t i = 0;

		while (i < kept && !rails->rails[i].ports[host])
			i++;
		rails->rails->is_expected |= i == kept && fleet->members[host].state != MEMBER_DEAD;
	}
}

int cluster_find_rails(const struct fleet *fleet, const char *const ids[PERF_SIDES],
		       struct cluster_rails *rails)
{
	const struct fleet_member *model = choose_model(fleet);
	struct cluster_rail *only = rails->rails;

	rails->count = 0;
	rails->ports =
		calloc(fleet->count * CLUSTER_PORTS_MAX, sizeof(const struct cluster_port *));
	if (!rails->ports)
		return fail_no_memory();
	if (model && !*ids[PERF_LOCAL] && !*ids[PERF_REMOTE])
		match_ports(fleet, model, rails);
	if (rails->count)
		return 0;
	rails->count = 1;
	*only = (struct cluster_rail){ .ports = rails->ports };
	if (!*ids[PERF_LOCAL] || strcmp(ids[PERF_LOCAL], ids[PERF_REMOTE]) != 0)
		return 0;
	for (uint32_t host = 0; host < fleet->count; host++) {
		only->ports[host] = find_port(&fleet->members[host], ids[PERF_LOCAL]);
		only->name = only->ports[host] ? ids[PERF_LOCAL] : only->name;
	}
	survey_rail(fleet, only);
	only->is_expected = true;
	return 0;
}
