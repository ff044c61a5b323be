/* Reads how often a port has had to send a packet again. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/stats_scan.h"
#include "perf/flow.h"

/* Each driver has its own names. Some count a loss once, however many packets it repeats. */
static const char *const hardware_counters[] = {
	"local_ack_timeout_err", "packet_seq_err",    "roce_adp_retrans", /* mlx5 */
	"to_retransmits",	 "seq_err_naks_rcvd", /* bnxt_re */
	"RetransSegs", /* irdma */
	"ip4RetransSegs",	 "ip6RetransSegs", /* cxgb4 */
	"retrans_pkts", /* efa */
	"completer_retry_err", /* rxe */
};

struct sum {
	uint64_t count;
	bool is_known;
};

static void add_own_qps(void *context, const struct stats_sighting *sighting)
{
	const struct stats_segment *segment = sighting->segment;
	uint32_t used = segment ? min_u32(atomic_load(&segment->used), STATS_CAPACITY) : 0;
	struct sum *sum = context;

	for (uint32_t i = 0; i < used; i++) {
		const struct stats_record *record = &segment->records[i];

		if (atomic_load(&record->kind) == STATS_QP && record->source == STATS_FROM_DEVICE) {
			sum->count += stats_get(record, STATS_QP_RETRIES);
			sum->is_known = true;
		}
	}
}

static void add_hardware_counters(const struct perf_place *place, struct sum *sum)
{
	for (size_t i = 0; i < ARRAY_SIZE(hardware_counters); i++) {
		char path[256], text[32];

		snprintf(path, sizeof(path), "/sys/class/infiniband/%s/ports/%u/hw_counters/%s",
			 place->device, place->port, hardware_counters[i]);
		file_read_text(path, text, sizeof(text));
		sum->count += strtoull(text, NULL, 10);
		sum->is_known |= *text != '\0';
	}
}

/* A device that counts for each QP, as `adverb top` shows, leaves other programs' traffic out. */
bool perf_flow_count_port_retransmissions(const struct perf_flow *flow, uint64_t *count)
{
	struct sum sum = { 0 };

	if (!flow->is_first || flow->test->flags & PERF_UNRELIABLE)
		return false;
	stats_scan_process(getpid(), add_own_qps, &sum);
	if (!sum.is_known)
		add_hardware_counters(&flow->place, &sum);
	*count += sum.count;
	return sum.is_known;
}
