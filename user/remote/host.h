/* One `ebprof serve`, from preparing it to having its capture. */
#pragma once

#include "remote/peer.h"
#include "remote/probe.h"

enum host_stage {
	HOST_PREPARING,
	HOST_PREPARED,
	HOST_STARTING,
	HOST_RECORDING,
	HOST_FINISHING,
	HOST_SENDING,
	HOST_SENT,
};

struct host {
	struct peer peer;
	enum host_stage stage;
	char *name, *boot_id; /* as it says; NULL until then */
	char *folder_name;
	uint64_t planned_start; /* on its clock */
	unsigned warnings;

	struct clock_probe before, after;
	unsigned probes_left;
	uint64_t probing_time; /* that this round of them has taken */
	uint64_t asked;        /* when the one that is on its way left; or 0 */
};

void host_prepare(struct host *host);
bool host_wants_probe(const struct host *host);
void host_probe(struct host *host);
/* `moment` is on our clock. */
void host_start(struct host *host, uint64_t moment);
void host_stop(struct host *host);
/* Once it is done: drops probes that cannot be true, and a file that is no capture. */
void host_conclude(struct host *host);
void host_free(struct host *host);
