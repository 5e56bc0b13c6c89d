/*
 * Reads a TCP socket's own statistics, without its lock. The larger functions are global, so that
 * the verifier reads each only once for a program.
 */
#pragma once

#include "bpf/endpoint.bpf.h"
#include "bpf/sockets.h"
#include "vmlinux/tcp.h"

#define CHRONO_BUSY 1
#define CHRONO_KINDS 3
#define STATE(name) (1 << BPF_TCP_##name)
#define FIN_QUEUED (STATE(FIN_WAIT1) | STATE(FIN_WAIT2) | STATE(CLOSING) | STATE(LAST_ACK))

static __always_inline __u32 socket_state(const struct sock *sk)
{
	return BPF_CORE_READ(sk, __sk_common.skc_state) & 31;
}

static __always_inline __u32 socket_netns(const struct sock *sk)
{
	return BPF_CORE_READ(sk, __sk_common.skc_net.net, ns.inum);
}

/*
 * From sequence numbers, because bytes_sent counts a segment again if the host's own queue refused
 * it. This includes a SYN that was sent by connect(), as bytes_acked does.
 */
static __always_inline __u64 tcp_sent(const struct tcp_sock *tcp, __u32 state, __u32 oldest)
{
	__u64 acked = BPF_CORE_READ(tcp, bytes_acked);
	__u32 next = BPF_CORE_READ(tcp, snd_nxt);

	/* Its sequence numbers may not be chosen yet. */
	if (state == BPF_TCP_SYN_SENT)
		return 1;

	bool fin = 1 << state & FIN_QUEUED && next == BPF_CORE_READ(tcp, write_seq);

	return acked + (__s32)(next - oldest) - fin;
}

/* False if the socket changed meanwhile, so that the parts may not fit together. */
__noinline int tcp_read_moving_counts(struct flow *flow, __u64 address)
{
	if (!flow)
		return true;

	const struct tcp_sock *tcp = (const void *)address;
	__u64 *counts = flow->counts;
	__u32 oldest = BPF_CORE_READ(tcp, snd_una), started = BPF_CORE_READ(tcp, chrono_start);
	__u32 running = BPF_CORE_READ_BITFIELD_PROBED(tcp, chrono_type), ended[CHRONO_KINDS];
	__u32 elapsed = (__u32)bpf_jiffies64() - started;

	bpf_core_read(ended, sizeof(ended), &tcp->chrono_stat);
	counts[FLOW_SENDING] = ended[0];
	counts[FLOW_PEER_LIMITED] = ended[1];
	counts[FLOW_BUFFER_LIMITED] = ended[2];
	if (running >= 1 && running <= CHRONO_KINDS)
		counts[FLOW_SENDING + running - 1] += elapsed;
	flow->sending = running == CHRONO_BUSY ? FLOW_ALL_SENT : FLOW_NOT_SENDING;
	counts[FLOW_SENT_BYTES] = tcp_sent(tcp, socket_state((const void *)tcp), oldest);
	return oldest == BPF_CORE_READ(tcp, snd_una) && started == BPF_CORE_READ(tcp, chrono_start);
}

/*
 * The kernel blames a window or a buffer only while not a byte more can go. Under pacing that is
 * seldom, even if it sets the rate. So one is also blamed if the RTT shows no queue, and the
 * congestion window would allow twice as much, or allows it and most of it is in flight.
 */
static __always_inline enum flow_sending what_holds(const struct tcp_sock *tcp,
						    const struct flow *flow, __u32 segment)
{
	const struct socket___tcp *socket = (void *)BPF_CORE_READ((struct sock *)tcp, sk_socket);
	__u32 oldest = BPF_CORE_READ(tcp, snd_una), next = BPF_CORE_READ(tcp, snd_nxt);
	__u32 queued = BPF_CORE_READ(tcp, write_seq) - oldest, in_flight = next - oldest;
	bool no_queue = 3ULL * flow->min_rtt_us >= 2ULL * flow->rtt_us;
	__u64 room = queued < flow->peer_window ? queued : flow->peer_window;

	if (no_queue &&
	    (3ULL * in_flight >= 2 * room ? room : 2 * room) <= flow->congestion_window) {
		if (queued > flow->peer_window)
			return FLOW_HELD_BY_PEER;
		if (BPF_CORE_READ(socket, flags) >> SOCK_NOSPACE & 1)
			return FLOW_HELD_BY_BUFFER;
	}
	if ((__s32)(queued - in_flight) >= (__s32)segment)
		return FLOW_HELD_BY_NETWORK;
	/* A late acknowledgement alone is no sign of loss: a peer that is not reading delays them.
	 */
	return BPF_CORE_READ(tcp, lost_out) || BPF_CORE_READ(tcp, sacked_out) ? FLOW_HELD_BY_NETWORK
									      : FLOW_ALL_SENT;
}

/* Sets the addresses, the levels, and the kernel's counts since the socket was made. */
__noinline int tcp_read(struct flow *flow, __u64 address)
{
	const struct tcp_sock *tcp = (const void *)address;
	const struct sock___tcp *sk = (const void *)address;

	if (!flow)
		return 0;
	if (!tcp_read_moving_counts(flow, address))
		tcp_read_moving_counts(flow, address);

	__u64 fin = BPF_CORE_READ(sk, __sk_common.skc_flags) >> SOCK_DONE & 1;
	__u32 min_rtt = BPF_CORE_READ(tcp, rtt_min.s[0].v), segment = BPF_CORE_READ(tcp, mss_cache);

	flow->counts[FLOW_RECEIVED_BYTES] = BPF_CORE_READ(tcp, bytes_received) - fin;
	flow->counts[FLOW_RETRANSMITTED_BYTES] = BPF_CORE_READ(tcp, bytes_retrans);
	flow->counts[FLOW_RETRANSMITS] = BPF_CORE_READ(tcp, total_retrans);
	flow->counts[FLOW_SENT_SEGMENTS] = BPF_CORE_READ(tcp, data_segs_out);
	flow->counts[FLOW_RECEIVED_SEGMENTS] = BPF_CORE_READ(tcp, data_segs_in);
	flow->out_of_order = BPF_CORE_READ(tcp, rcv_ooopack);
	flow->segment = segment;
	flow->rtt_us = BPF_CORE_READ(tcp, srtt_us) >> 3;
	flow->min_rtt_us = min_rtt == ~0U ? 0 : min_rtt;
	flow->congestion_window = BPF_CORE_READ(tcp, snd_cwnd) * segment;
	flow->peer_window = BPF_CORE_READ(tcp, snd_wnd);
	flow->send_buffer = BPF_CORE_READ(sk, sk_sndbuf);
	if (flow->sending != FLOW_NOT_SENDING)
		flow->sending = what_holds(tcp, flow, segment);
	endpoints_read(&flow->ends, (const void *)address);
	return 0;
}

/* Differs from an earlier one unless the connection has been idle since. */
static __always_inline __u64 tcp_activity(const struct tcp_sock *tcp)
{
	__u64 segments = BPF_CORE_READ(tcp, segs_in) + BPF_CORE_READ(tcp, segs_out);

	return segments << 32 | socket_state((const void *)tcp) << 24 |
	       (BPF_CORE_READ_BITFIELD_PROBED(tcp, chrono_type) ? bpf_jiffies64() % (1 << 24) : 0);
}
