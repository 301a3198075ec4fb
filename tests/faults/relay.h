/* SPDX-License-Identifier: MIT */
/* What the fault relay can do to one connection. */
#ifndef FAULTS_RELAY_H
#define FAULTS_RELAY_H

#define RELAY_STALL_SECONDS 5
#define RELAY_DRIBBLE_SECONDS 8
#define RELAY_IDLE_SECONDS 6

enum relay_fault {
	RELAY_RESET = 'r',
	RELAY_BLACK_HOLE = 'b',
	RELAY_GONE = 'g', /* a black hole, and no new connection gets through */
	RELAY_STALL = 's',
	RELAY_DRIBBLE = '1', /* one byte at a time, for a while */
	RELAY_SLOW = 'l', /* reads slowly from both ends */
	RELAY_DROP_IDLE =
		'i', /* a black hole once nothing has moved for a time */
};

#endif
