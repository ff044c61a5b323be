/*
 * A UD receive is exactly as large as the message.
 *
 * Finding: [no-grh-room] has 100 bytes, and a datagram of 100 needs 40 more
 */
#include "kit.h"

int main(void)
{
	struct end a, b;

	pair_open(&a, &b, (struct plan){ .type = IBV_QPT_UD });
	post_receive(&b, MISTAKE ? 100 : 140);
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_SEND, 100)));
	require(MISTAKE || !next_completion(&b).status);
	pair_close(&a, &b);
	return 0;
}
