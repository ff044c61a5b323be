/* A seeded network of endpoints' protocols, in place of verbs and the clock. */
#pragma once
#include "endpoint/protocol/protocol.h"

#define STEP_NS (100 * NS_PER_US)
#define require(condition) ((condition) ? (void)0 : network_give_up(__FILE__, __LINE__, #condition))

_Noreturn void network_give_up(const char *file, int line, const char *condition);

/* One endpoint. */
struct port {
	struct protocol protocol;
	struct results results;
	struct index regions;
	uint32_t number, life;
	uint64_t cut_until_ns; /* nothing gets in or out */
	bool stopped; /* nor does it run, and its peers can tell */
	uint8_t packet[4096];
};

struct network {
	/* Set by the test. Chances are in percent. */
	uint32_t loss, duplication, reordering, port_full, lane_trouble, sleep;
	struct protocol_config config;
	void (*meddle)(uint8_t *bytes, uint32_t *length); /* with each packet on its way */

	struct port *ports;
	uint32_t count;
	uint64_t now_ns, seed;
	uint64_t routes, pins; /* that are open */
};

extern struct network network;

void network_open(uint32_t count);
void network_close(void);
uint32_t network_random(uint32_t bound);
struct adv_address network_address(const struct port *port);

/* Ends a life without a word to any peer, and begins the next at the same QP. */
void network_restart(struct port *port);
void network_step(void);
