/*
 * The sockets that are followed, by their addresses in the kernel. No reference is taken to a
 * socket or a file, so a close is never delayed; in return, each read is checked afterwards.
 */
#pragma once

#include "bpf/common.bpf.h"
#include "bpf/sockets_tcp.bpf.h"
#include "bpf/sockets_watch.h"
#include "vmlinux/files.h"

#define PORT_SLOTS 65536

struct tracked {
	struct flow flow; /* `id` is 0 until the rest is set, and again once it has gone */
	__u64 base[FLOW_COUNTS];
	__u32 out_of_order_base;
	/* It is the target's while `searches` is at most this. 0: not seen in its hands yet. */
	__u32 held_until;
	__u32 acknowledged, burst; /* by the last segment that marking saw it send, and when */
	bool is_on_loopback;
	bool watched, reported;
	bool frozen; /* `flow` has its last counts */
};

#define HELD_FOR_GOOD 0xffffffff

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, FLOWS_TRACKED);
	__type(key, struct socket_key);
	__type(value, struct tracked);
} sockets SEC(".maps");

/* ebprof sums what comes through here, so that the capture need not grow with each connection. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4 << 20);
} news SEC(".maps");

static const struct tracked blank;

__u32 searches; /* of the targets' open files, completed */
__u64 last_id;
bool uses_udp;
__u64 untracked; /* times that `sockets` had no room */
/* Where a target listens. Ports that share a slot only cost some entries that nobody claims. */
bool listening[PORT_SLOTS];

/* 0 unless it is a target. In an interrupt, this says nothing about the socket. */
static __always_inline __u32 current_target(const struct shared_state *state)
{
	struct task_struct *task = bpf_get_current_task_btf();

	return is_target(state, task) ? task_pid(state, task) : 0;
}

static __always_inline bool *listening_slot(const struct sock *sk)
{
	__u32 slot = BPF_CORE_READ((struct inet_sock *)sk, inet_sport) + socket_netns(sk) * 40503;

	return &listening[slot % PORT_SLOTS];
}

static __always_inline struct tracked *find_tcp(const struct sock *sk)
{
	return bpf_map_lookup_elem(&sockets, &(struct socket_key){ (__u64)sk });
}

static __always_inline bool is_held(const struct tracked *entry)
{
	return entry->held_until && entry->held_until >= searches;
}

/* NULL if it is there already, or there is no room. Fill it in, then call `publish`. */
static __always_inline struct tracked *track(const struct socket_key *key)
{
	long failure = bpf_map_update_elem(&sockets, key, &blank, BPF_NOEXIST);

	if (failure) {
		if (failure != -17 /* EEXIST */)
			__sync_fetch_and_add(&untracked, 1);
		return NULL;
	}

	struct tracked *entry = bpf_map_lookup_elem(&sockets, key);

	if (entry) {
		entry->flow.start = bpf_ktime_get_boot_ns();
		entry->flow.netns = socket_netns((const void *)key->address);
	}
	return entry;
}

static __always_inline void publish(struct tracked *entry)
{
	entry->flow.id = __sync_fetch_and_add(&last_id, 1) + 1;
}

/* Has ebprof read it from now on. If the ring is full, the next call tries again. */
static __always_inline void watch(const struct socket_key *key, struct tracked *entry)
{
	struct watch watch = { *key, entry->flow.id };

	if (!entry->watched && watch.id)
		entry->watched =
			!bpf_ringbuf_output(&news, &watch, sizeof(watch), BPF_RB_NO_WAKEUP);
}

static __always_inline void untrack(const struct socket_key *key, struct tracked *entry)
{
	*(volatile __u64 *)&entry->flow.id = 0;
	bpf_map_delete_elem(&sockets, key);
}

/* `flow` is the entry's own, or a copy of it. */
static __always_inline void read_since_start(struct flow *flow, const struct tracked *entry,
					     __u64 address)
{
	tcp_read(flow, address);
	for (int i = 0; i < FLOW_COUNTS; i++)
		flow->counts[i] -= entry->base[i];
	flow->out_of_order -= entry->out_of_order_base;
	if (*listening_slot((const void *)address))
		flow->flags |= FLOW_SERVES;
}

static __always_inline __u32 socket_inode(const struct sock *sk)
{
	return BPF_CORE_READ(sk, sk_socket, file, f_inode, i_ino);
}
