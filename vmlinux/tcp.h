/* The kernel's types for TCP's own statistics, and for finding sockets among open files. */
#pragma once

#include "vmlinux/socket.h"

#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define IPPROTO_MPTCP 262
#define SOCK_NOSPACE 2 /* a bit of a socket's flags: a writer waits for room */
#define SOCK_DONE 1    /* a bit of skc_flags: the peer's FIN has come */

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock___tcp {
	struct {
		unsigned long skc_flags;
		struct sock *skc_listener;
	} __sk_common;
	int sk_sndbuf;
};

struct socket___tcp {
	unsigned long flags;
};

struct net_device___segment {
	int ifindex;
};

struct sk_buff___segment {
	struct net_device___segment *dev;
	struct sock *sk;
	unsigned char *head, *data;
	unsigned int len;
	__u16 transport_header;
};

struct mptcp_sock {
	struct sock *first;
};

struct request_sock {
	struct request_sock *dl_next;
	struct sock *sk;
};

struct request_sock_queue {
	struct request_sock *rskq_accept_head;
};

struct inet_connection_sock {
	struct request_sock_queue icsk_accept_queue;
};

struct minmax_sample {
	__u32 v;
};

struct minmax {
	struct minmax_sample s[3];
};

struct tcp_sock {
	__u64 bytes_acked, bytes_received, bytes_retrans;
	__u32 snd_una, snd_nxt, write_seq, rcv_nxt;
	__u32 segs_in, segs_out, data_segs_in, data_segs_out, total_retrans;
	__u32 lost_out, sacked_out, rcv_ooopack;
	__u32 srtt_us, snd_cwnd, snd_wnd, mss_cache;
	struct minmax rtt_min;
	__u32 chrono_start, chrono_stat[3];
	__u8 chrono_type : 2;
};

#pragma clang attribute pop
