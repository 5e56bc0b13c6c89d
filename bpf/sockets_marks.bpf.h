/*
 * Notes when a few TCP segments left or arrived, so that a merge can bound the hosts' clocks. Of a
 * connection's segments each end keeps those with the highest hash, so both keep the same ones
 * without knowing each other's time. ebprof gives a budget, and detaches these once it is spent.
 */
#pragma once

#include <bpf/bpf_endian.h>

#include "bpf/sockets_tracked.bpf.h"

#define LOOPBACK_INDEX 1
#define FLAGS_FIN_SYN_RST 7
#define SLOTS_OF_FLOW 4
#define ONE_PAYS_FOR 128
/* Sequence numbers come round again, but both ends count the connection's bytes. */
#define BITS_OF_LAP 30
#define BYTES_TO_MILESTONE 65536

struct marking marking;

struct segment_header {
	__be32 ports, sequence, acknowledged;
	__u8 length; /* in its upper half, in words */
	__u8 flags;
	__be16 window;
};

struct segment {
	__u32 sequence, acknowledged;
	/*
	 * Offloads cut and join data differently at each end. So a segment that holds a milestone,
	 * a byte with a round number, is known by that and not by its first, and is preferred.
	 */
	__u32 known_by;
	bool has_data, has_milestone;
};

static __always_inline __u64 scramble(__u64 value)
{
	value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
	value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
	return value ^ value >> 32;
}

/* A few packets pay for all, since a write for each would pass its cache line from CPU to CPU. */
static __always_inline void pay(int cost)
{
	if (bpf_get_prandom_u32() % ONE_PAYS_FOR == 0)
		__sync_fetch_and_add(&marking.budget, -(__s64)cost * ONE_PAYS_FOR);
}

static __always_inline bool is_in_burst(void)
{
	if (marking.budget <= 0 || (marking.opens && bpf_ktime_get_boot_ns() < marking.opens))
		return false;
	if (marking.opens)
		marking.opens = 0;
	pay(1);
	return true;
}

/* The look-up is the dear part, so under heavy traffic most segments are not given one. */
static __always_inline struct tracked *find_marked(const struct sock *sk, __u64 hash)
{
	if (hash < marking.lowest_hash)
		return NULL;
	pay(MARKING_COST_OF_LOOK - 1);

	struct tracked *entry = find_tcp(sk);

	return entry && !entry->is_on_loopback && is_held(entry) ? entry : NULL;
}

/* `length` is from the header on. */
static __always_inline bool read_segment(struct segment *segment, const void *at, __u32 length)
{
	struct segment_header header;

	if (bpf_probe_read_kernel(&header, sizeof(header), at) || header.flags & FLAGS_FIN_SYN_RST)
		return false;

	__u32 sequence = bpf_ntohl(header.sequence), ahead = -sequence % BYTES_TO_MILESTONE;
	__u32 header_length = (header.length >> 4) * 4U;
	bool has_milestone = length > header_length + ahead;

	*segment = (struct segment){ sequence, bpf_ntohl(header.acknowledged),
				     has_milestone ? sequence + ahead : sequence,
				     length > header_length, has_milestone };
	return true;
}

static __always_inline __u64 hash_segment(const struct segment *segment)
{
	return scramble(scramble((__u64)segment->known_by << 32 | segment->acknowledged) +
			segment->has_data);
}

static __always_inline __u64 merit_of(const struct segment *segment, __u64 hash)
{
	return (__u64)segment->has_milestone << 63 | hash >> 1;
}

static __always_inline struct mark_slot *slot_for(const struct tracked *entry, __u64 hash,
						  enum mark_side side)
{
	__u64 place = entry->flow.id * SLOTS_OF_FLOW + hash % SLOTS_OF_FLOW;

	/* Linux 6.1 loses the bound unless the remainder is taken last. */
	barrier_var(place);
	return &marking.slots[side][place % MARK_SLOTS];
}

/* `ours` and `theirs` are the segment's places in what this end sends, and in what it receives. */
static __always_inline void take_slot(struct mark_slot *slot, __u64 merit,
				      const struct tcp_sock *tcp, __u32 ours, __u32 theirs)
{
	__u64 time = bpf_ktime_get_boot_ns();
	__u64 sent = BPF_CORE_READ(tcp, bytes_acked) + (__s32)(ours - BPF_CORE_READ(tcp, snd_una));
	__u64 received =
		BPF_CORE_READ(tcp, bytes_received) + (__s32)(theirs - BPF_CORE_READ(tcp, rcv_nxt));
	__u64 id = scramble(merit + (sent >> BITS_OF_LAP) + (received >> BITS_OF_LAP));

	*slot = (struct mark_slot){ merit, { id, time }, id ^ time };
}

/*
 * Only a segment's first sending may be noted, since that may be the one that arrives. This runs
 * within the sender's call, before snd_nxt moves past new data. A bare acknowledgement is the first
 * of its kind if one that was seen earlier in this burst acknowledged less.
 */
SEC("tp_btf/net_dev_queue")
int BPF_PROG(on_segment_sent, const struct sk_buff___segment *skb)
{
	if (!is_in_burst())
		return 0;

	const struct tcp_sock *tcp = (const void *)BPF_CORE_READ(skb, sk);
	const unsigned char *header = skb->head + skb->transport_header;
	struct segment segment;

	if (!tcp || !read_segment(&segment, header, skb->len - (header - skb->data)))
		return 0;

	__u64 hash = hash_segment(&segment);
	struct tracked *entry = find_marked((const void *)tcp, hash);

	/* In a tunnel the packet comes by again, with another header there. */
	if (!entry || segment.acknowledged != BPF_CORE_READ(tcp, rcv_nxt))
		return 0;

	bool is_first = segment.has_data || (entry->burst == marking.burst &&
					     entry->acknowledged != segment.acknowledged);
	struct mark_slot *slot = slot_for(entry, hash, MARK_SENT);
	__u64 merit = merit_of(&segment, hash);

	entry->burst = marking.burst;
	entry->acknowledged = segment.acknowledged;
	if (merit <= slot->merit || !is_first || segment.sequence != BPF_CORE_READ(tcp, snd_nxt))
		return 0;
	if (BPF_CORE_READ(skb, dev, ifindex) == LOOPBACK_INDEX)
		entry->is_on_loopback = true;
	else
		take_slot(slot, merit, tcp, segment.known_by, segment.acknowledged);
	return 0;
}

SEC("tp_btf/tcp_probe")
int BPF_PROG(on_segment_received, const struct sock *sk, const struct sk_buff___segment *skb)
{
	struct segment segment;

	if (!is_in_burst() || !read_segment(&segment, skb->data, skb->len))
		return 0;

	__u64 hash = hash_segment(&segment);
	struct tracked *entry = find_marked(sk, hash);

	if (!entry)
		return 0;

	struct mark_slot *slot = slot_for(entry, hash, MARK_RECEIVED);
	__u64 merit = merit_of(&segment, hash);

	if (merit > slot->merit)
		take_slot(slot, merit, (const void *)sk, segment.acknowledged, segment.known_by);
	return 0;
}
