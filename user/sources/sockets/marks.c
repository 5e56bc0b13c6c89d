#include "sources/sockets/marks.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "base/clock.h"
#include "base/units.h"
#include "bpf/sockets_watch.h"
#include "record/readings.h"
#include "sockets.skel.h"

/* For each second. */
#define BUDGET 30000
/* In a first reading. */
#define HEAVY_BYTES (8 * MIB)
/* One segment in 16. The others would seldom have won a slot. */
#define HIGH_HASHES (UINT64_MAX / 16 * 15)

void marks_prepare(struct marks *marks, struct recorder *recorder, struct sockets_bpf *bpf)
{
	*marks = (struct marks){ recorder, bpf };
	bpf_program__set_autoattach(bpf->progs.on_segment_sent, false);
	bpf_program__set_autoattach(bpf->progs.on_segment_received, false);
	recorder_describe(recorder, "kernel: listens to net_dev_queue, tcp_probe in bursts, if the "
				    "target has TCP traffic with another host");
}

void marks_notice(struct marks *marks, const struct flow *reading)
{
	struct in6_addr peer;

	memcpy(&peer, reading->ends.peer.address, sizeof(peer));

	bool is_local = memcmp(&peer, reading->ends.local.address, sizeof(peer)) == 0 ||
			(IN6_IS_ADDR_V4MAPPED(&peer) && peer.s6_addr[12] == IN_LOOPBACKNET);

	if (reading->protocol == FLOW_TCP && !is_local && !marks->next_burst)
		marks->first_bytes +=
			reading->counts[FLOW_SENT_BYTES] + reading->counts[FLOW_RECEIVED_BYTES];
}

static void attach(struct marks *marks)
{
	const struct bpf_program *programs[] = { marks->bpf->progs.on_segment_sent,
						 marks->bpf->progs.on_segment_received };

	for (size_t i = 0; i < ARRAY_SIZE(programs) && !marks->failed; i++) {
		marks->links[i] = marks->links[i] ?: bpf_program__attach(programs[i]);
		marks->failed = !marks->links[i];
	}
	if (!marks->failed)
		return;
	recorder_note(marks->recorder, SOURCE_ID_SOCKETS,
		      "TCP segments cannot be timed, so a merge cannot align clocks by them: %s",
		      strerror(errno));
	marks_stop(marks);
}

/*
 * Under heavy traffic a burst is short, and is of use only if the peer's is at the same time. So
 * every other one begins on a whole second, which serves if the wall clocks agree. The rest begin
 * at random, which sooner or later serves if they do not.
 */
static uint64_t burst_after(uint64_t time)
{
	struct clock_snapshot now = clock_take_snapshot();
	uint64_t lead = now.unix_ns - now.boot_ns;
	uint64_t second = (time + lead + NS_PER_MS) / NS_PER_S + 1;

	return second * NS_PER_S - lead + (second % 2 ? now.ticks * 2654435761U % NS_PER_S : 0);
}

void marks_tick(struct marks *marks, uint64_t now)
{
	volatile struct marking *marking = &marks->bpf->bss->marking;
	bool is_spent = marking->budget <= 0;

	marks_save(marks, now);
	if (!marks->first_bytes || marks->failed)
		return;
	if (now + HOST_INTERVAL < marks->next_burst) {
		if (is_spent)
			marks_stop(marks);
		return;
	}

	/* Whether looking up every packet would have spent the budget. */
	bool is_heavy = marking->lowest_hash
				? marking->budget < BUDGET - BUDGET / MARKING_COST_OF_LOOK
			: marking->burst ? is_spent
					 : marks->first_bytes > HEAVY_BYTES;

	marking->burst++;
	marking->lowest_hash = is_heavy ? HIGH_HASHES : 0;
	marking->opens = is_spent ? marks->next_burst : 0;
	marking->budget = BUDGET;
	marks->next_burst = burst_after(marks->next_burst > now ? marks->next_burst : now);
	attach(marks);
}

/* Returns how many it has put into `taken`. */
static uint32_t empty_slots(volatile struct mark_slot *slots, struct mark *taken)
{
	uint32_t count = 0;

	for (volatile struct mark_slot *slot = slots; slot < slots + MARK_SLOTS; slot++) {
		if (!slot->merit)
			continue;
		taken[count] = (struct mark){ slot->mark.id, slot->mark.time };
		count += slot->check == (taken[count].id ^ taken[count].time);
		slot->merit = 0;
	}
	return count;
}

void marks_save(struct marks *marks, uint64_t now)
{
	struct marking *marking = &marks->bpf->bss->marking;
	struct marks_record record = { { SOURCE_ID_SOCKETS, SOCKETS_MARKS, .time = now } };
	struct mark taken[MARK_SIDES * MARK_SLOTS];

	record.sent = empty_slots(marking->slots[MARK_SENT], taken);
	record.received = empty_slots(marking->slots[MARK_RECEIVED], taken + record.sent);
	if (record.sent + record.received)
		recorder_write(marks->recorder, &record.header, sizeof(record), taken,
			       (record.sent + record.received) * sizeof(*taken));
}

void marks_stop(struct marks *marks)
{
	for (size_t i = 0; i < ARRAY_SIZE(marks->links); i++) {
		bpf_link__destroy(marks->links[i]);
		marks->links[i] = NULL;
	}
}
