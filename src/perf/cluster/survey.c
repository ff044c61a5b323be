/* Measures the links in steps, in each of which a host has one test, and then the outliers again.
 */
#include "perf/cluster/survey.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/error.h"
#include "perf/output/json.h"

#define MEASUREMENTS_MAX 3
/* Of a host's many bad links, so many are measured again; all, if one of them turns out sound. */
#define SAMPLE_LINKS 3
#define TOLERANCE 0.3
/* A further switch on the way adds that much, and is no fault. */
#define LATENCY_TOLERANCE 0.5
#define SETUP_NS (10 * NS_PER_S)
#define SETUP_NS_PER_BYTE 100

struct seat {
	struct fleet_member *member;
	const struct cluster_port *port;
	uint64_t step; /* the latest that it took part in */
};

struct state {
	const struct cluster_survey *survey;
	struct cluster_matrix *matrix;
	struct seat *seats; /* for each host of the matrix */
	bool is_symmetric, pulls;
	uint64_t step, patience_ns;
	uint32_t *queue; /* indices of links */
	size_t queued;
};

static bool is_dead(struct state *state, uint32_t host)
{
	const struct fleet_member *member = state->seats[host].member;
	char **error = &state->matrix->hosts[host].error;

	if (member->state == MEMBER_DEAD && !*error)
		*error = strdup(member->fate);
	return member->state == MEMBER_DEAD || *error;
}

static const struct seat *seat_of(const struct state *state, const struct cluster_link *link,
				  enum perf_side side)
{
	return &state->seats[(side == PERF_LOCAL) != state->pulls ? link->from : link->to];
}

/* The port's own address takes the control connection and the sockets over that port too. */
static const char *address_of(const struct seat *seat)
{
	const struct fleet_member *member = seat->member;
	const char *at = strrchr(member->name, '@');

	if (seat->port && *seat->port->address)
		return seat->port->address;
	return *member->hello.address ? member->hello.address : at ? at + 1 : member->name;
}

static void start_link(struct state *state, const struct cluster_link *link)
{
	const struct cluster_survey *survey = state->survey;
	const struct seat *server = seat_of(state, link, PERF_REMOTE);
	struct cluster_order order = { .port = server->member->hello.port,
				       .test = survey->test,
				       .demands = survey->demands };

	snprintf(order.server, sizeof(order.server), "%s", address_of(server));
	memcpy(order.secret, server->member->hello.secret, sizeof(order.secret));
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		const struct cluster_port *port = seat_of(state, link, side)->port;

		order.parameters[side] = survey->parameters[side];
		if (port)
			perf_parameter_set_text(&order.parameters[side], PERF_ID, port->id);
	}
	fleet_send(survey->fleet, seat_of(state, link, PERF_LOCAL)->member, &order,
		   state->patience_ns);
}

static int record(struct state *state, struct cluster_link *link, const struct fleet_member *client,
		  const struct fleet_member *server)
{
	const struct cluster_answer *answer = &client->answer;
	bool is_better = state->matrix->figure == PERF_LATENCY ? answer->value < link->value
							       : answer->value > link->value;

	if (!link->measurements++)
		link->first_value = answer->value;
	if (answer->retransmissions >= 0)
		link->retransmissions = answer->retransmissions +
					(link->retransmissions > 0 ? link->retransmissions : 0);
	if (!*answer->error) {
		link->misses_demand =
			answer->misses_demand && (link->value <= 0 || link->misses_demand);
		link->value = is_better || link->value <= 0 ? answer->value : link->value;
		state->matrix->message_bytes = answer->message_bytes;
	} else if (!link->failures++ && asprintf(&link->error, "%s (client %s, server %s)",
						 answer->error, client->name, server->name) < 0) {
		link->error = NULL;
		return fail_no_memory();
	}
	return 0;
}

static int finish_link(struct state *state, struct cluster_link *link)
{
	const struct fleet_member *client = seat_of(state, link, PERF_LOCAL)->member,
				  *server = seat_of(state, link, PERF_REMOTE)->member;
	int error;

	if (is_dead(state, link->from) || is_dead(state, link->to))
		return 0;
	error = record(state, link, client, server);
	if (error || !state->is_symmetric)
		return error;
	return record(state, cluster_link_at(state->matrix, link->to, link->from), client, server);
}

/* A step takes links from the queue until one of their hosts comes up again, or it has `width`. */
static int run_queue(struct state *state, size_t width, const char *what)
{
	struct cluster_matrix *matrix = state->matrix;
	int error = 0;

	for (size_t first = 0, end = 0; first < state->queued && !error;) {
		fleet_tell(state->survey->fleet, "%s%s%s: %s, %zu of %zu done", matrix->test,
			   matrix->device ? " on " : "", matrix->device ?: "", what, first,
			   state->queued);
		for (state->step++; end < state->queued && end - first < width; end++) {
			const struct cluster_link *link = &matrix->links[state->queue[end]];
			struct seat *from = &state->seats[link->from],
				    *to = &state->seats[link->to];

			if (from->step == state->step || to->step == state->step)
				break;
			from->step = to->step = state->step;
			if (!is_dead(state, link->from) && !is_dead(state, link->to))
				start_link(state, link);
		}
		fleet_await(state->survey->fleet);
		for (; first < end && !error; first++)
			error = finish_link(state, &matrix->links[state->queue[first]]);
	}
	for (uint32_t host = 0; host < matrix->host_count; host++)
		is_dead(state, host);
	return error ?: cluster_judge(matrix);
}

/* Of a round trip only the link that was planned first is measured. */
static bool is_mirror(const struct state *state, const struct cluster_link *link)
{
	return state->is_symmetric && cluster_link_at(state->matrix, link->to, link->from) < link;
}

static int measure_new_links(struct state *state, size_t first, const char *what)
{
	const struct cluster_matrix *matrix = state->matrix;

	free(state->queue);
	state->queue = calloc(matrix->link_count + 1, sizeof(*state->queue));
	if (!state->queue)
		return fail_no_memory();
	state->queued = 0;
	for (size_t i = first; i < matrix->link_count; i++)
		if (!is_mirror(state, &matrix->links[i]))
			state->queue[state->queued++] = (uint32_t)i;
	return run_queue(state, SIZE_MAX, what);
}

/* Sets how many bad links each host may still have measured again as sender and as receiver. */
static void limit_to_samples(const struct cluster_matrix *matrix, uint32_t (*quotas)[2])
{
	bool blames_all = false;

	memset(quotas, 0xff, matrix->host_count * sizeof(*quotas));
	for (const struct cluster_finding *finding = matrix->findings;
	     finding < matrix->findings + matrix->finding_count; finding++) {
		blames_all |= finding->blame == BLAME_ALL;
		if (finding->blame == BLAME_HOST || finding->blame == BLAME_SENDING)
			quotas[finding->from][0] = SAMPLE_LINKS;
		if (finding->blame == BLAME_HOST || finding->blame == BLAME_RECEIVING)
			quotas[finding->from][1] = SAMPLE_LINKS;
	}
	for (uint32_t host = 0; blames_all && host < matrix->host_count; host++)
		quotas[host][0] = host ? 0 : SAMPLE_LINKS;
	for (const struct cluster_link *link = matrix->links;
	     link < matrix->links + matrix->link_count; link++)
		if (cluster_link_counts(matrix, link) && link->measurements > 1 &&
		    !link->is_outlier)
			quotas[link->from][0] = quotas[link->to][1] = UINT32_MAX;
}

/* Alone if they are few, so that a link is not blamed for what shared a switch's uplink with it. */
static int measure_outliers_again(struct state *state)
{
	const struct cluster_matrix *matrix = state->matrix;
	uint32_t quotas[CLUSTER_HOSTS_MAX][2];
	int error = 0;

	do {
		limit_to_samples(matrix, quotas);
		state->queued = 0;
		for (size_t i = 0; i < matrix->link_count; i++) {
			const struct cluster_link *link = &matrix->links[i];
			uint32_t *sending = &quotas[link->from][0],
				 *receiving = &quotas[link->to][1];

			if (!link->is_outlier || is_mirror(state, link) || !*sending || !*receiving)
				continue;
			--*sending;
			--*receiving;
			if (link->measurements < MEASUREMENTS_MAX)
				state->queue[state->queued++] = (uint32_t)i;
		}
	} while (state->queued &&
		 !(error = run_queue(state, state->queued / (2 * matrix->host_count) + 1,
				     "measuring outliers again")));
	return error;
}

static bool is_on(const struct cluster_survey *survey, uint32_t member)
{
	const struct cluster_rail *rail = survey->rail;

	return !rail->name || rail->is_expected || rail->ports[member] ||
	       survey->fleet->members[member].state == MEMBER_DEAD;
}

static int seat_host(struct state *state, uint32_t host, uint32_t index)
{
	const struct cluster_rail *rail = state->survey->rail;
	struct fleet_member *member = &state->survey->fleet->members[index];
	const struct cluster_port *port = rail->name ? rail->ports[index] : NULL;
	struct cluster_host *entry = &state->matrix->hosts[host];

	state->seats[host] = (struct seat){ member, port, 0 };
	*entry = (struct cluster_host){ .name = strdup(member->name),
					.node = *member->hello.node ? strdup(member->hello.node)
								    : NULL,
					.device = port ? strdup(port->id) : NULL };
	if (!is_dead(state, host) && rail->name && !port &&
	    asprintf(&entry->error, "has no active port like %s; run `adverb doctor` there",
		     rail->name) < 0) {
		entry->error = NULL;
		return fail_no_memory();
	}
	return entry->name ? 0 : fail_no_memory();
}

static int plan(struct state *state)
{
	const struct cluster_survey *survey = state->survey;
	uint32_t count = 0, hub = UINT32_MAX;
	int error;

	for (uint32_t i = 0; i < survey->fleet->count; i++)
		count += is_on(survey, i);
	error = cluster_make_matrix(state->matrix, count);
	for (uint32_t i = 0, host = 0; i < survey->fleet->count && !error; i++) {
		if (!is_on(survey, i))
			continue;
		hub = i == survey->hub ? host : hub;
		error = seat_host(state, host++, i);
	}
	return error ?: cluster_plan_links(state->matrix, survey->pattern, hub);
}

static int measure(struct state *state)
{
	struct cluster_matrix *matrix = state->matrix;
	size_t planned = matrix->link_count;
	int error = measure_new_links(state, 0, "measuring") ?: measure_outliers_again(state)
			    ?: cluster_plan_cross_checks(matrix);

	if (error || matrix->link_count == planned)
		return error;
	return measure_new_links(state, planned, "trying suspects with other hosts")
		       ?: measure_outliers_again(state);
}

int cluster_run_survey(const struct cluster_survey *survey, struct cluster_matrix *matrix)
{
	const struct perf_test *test = survey->test;
	struct perf_parameters settled = survey->parameters[PERF_LOCAL];
	struct state state = {
		.survey = survey,
		.matrix = matrix,
		.seats = calloc(survey->fleet->count, sizeof(*state.seats)),
		.is_symmetric = test->figure == PERF_LATENCY || test->flags & PERF_BOTH_WAYS,
		.pulls = !(test->flags & PERF_PULLS) != !settled.flip,
	};
	int error;

	perf_settle_parameters(test, &settled);
	/* A client gives up by itself long before this, unless it hangs. */
	state.patience_ns = SETUP_NS + 3 * settled.timeout_ns +
			    max_u64(settled.msg_size, settled.load_size) * SETUP_NS_PER_BYTE;
	*matrix = (struct cluster_matrix){
		.test = strdup(test->name),
		.device = survey->rail->name ? strdup(survey->rail->name) : NULL,
		.figure = test->figure,
		.message_bytes = settled.msg_size ?: test->default_bytes,
		.parameters = perf_parameters_to_json(&settled),
		.is_software = survey->rail->is_software && test->uses & PERF_BIT(PERF_ID),
		.tolerance = survey->tolerance > 0	    ? survey->tolerance
			     : test->figure == PERF_LATENCY ? LATENCY_TOLERANCE
							    : TOLERANCE,
	};
	error = !state.seats || !matrix->test || !matrix->parameters ? fail_no_memory()
								     : plan(&state) ?: measure(&state);
	free(state.queue);
	free(state.seats);
	return error;
}
