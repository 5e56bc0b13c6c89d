/*
 * Follows the target's connections without touching their data path: TCP keeps its own statistics,
 * which are read when ebprof asks and when a connection ends.
 *
 * A listener can be shared, so a connection to a target's port is only a candidate. It counts once
 * it is found among a target's files, or a target closes it.
 */
#include "bpf/sockets_marks.bpf.h"
#include "bpf/sockets_search.bpf.h"
#include "bpf/sockets_udp.bpf.h"

/* A global function takes a kernel pointer only as a number. */
static __always_inline __u64 address_of(const struct sock *sk)
{
	__u64 address;

	bpf_probe_read_kernel(&address, sizeof(address), &sk);
	return address;
}

static __always_inline void freeze(struct tracked *entry, const struct sock *sk)
{
	if (entry->flow.end)
		return;
	entry->flow.end = bpf_ktime_get_boot_ns();
	read_since_start(&entry->flow, entry, address_of(sk));
	*(volatile bool *)&entry->frozen = true;
}

static __always_inline void retire(struct tracked *entry, const struct sock *sk)
{
	bool held = is_held(entry) && entry->frozen;

	entry->flow.flags |= held ? FLOW_GONE : FLOW_GONE | FLOW_FOREIGN;
	if ((held || entry->reported) &&
	    bpf_ringbuf_output(&news, &entry->flow, sizeof(entry->flow), BPF_RB_NO_WAKEUP))
		count_lost(SOURCE_ID_SOCKETS, 1);
	untrack(&(struct socket_key){ (__u64)sk }, entry);
}

/* `pid` is 0 for a candidate. */
static __always_inline void begin(const struct sock *sk, bool wanted, __u32 pid)
{
	struct tracked *entry = find_tcp(sk);

	/* A socket can connect again, after it has failed or disconnected. */
	if (entry)
		retire(entry, sk);
	entry = wanted ? track(&(struct socket_key){ (__u64)sk }) : NULL;
	if (!entry)
		return;
	entry->flow.origin = pid ? FLOW_CONNECTED : FLOW_ACCEPTED;
	entry->flow.pid = pid;
	entry->held_until = pid ? searches + 1 : 0;
	entry->base[FLOW_SENT_BYTES] = pid != 0; /* the SYN */
	publish(entry);
	if (pid)
		watch(&(struct socket_key){ (__u64)sk }, entry);
}

/* After close() it has no file, but its data may take long to drain. */
static __always_inline void begin_closing(const struct sock *sk, __u32 pid)
{
	struct tracked *entry = find_tcp(sk);

	if (!entry) {
		/* It came and went between two searches, by way of another process. */
		if (pid && searches)
			count_lost(SOURCE_ID_SOCKETS, 1);
	} else if (pid || is_held(entry)) {
		entry->flow.pid = pid ?: entry->flow.pid;
		entry->held_until = HELD_FOR_GOOD;
		watch(&(struct socket_key){ (__u64)sk }, entry);
	} else {
		retire(entry, sk);
	}
}

/*
 * The changes that a system call makes. The kernel skips a program that would interrupt itself, so
 * those that a packet can make have a program of their own.
 */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_call, const struct sock *sk, int old, int new)
{
	if (!(1 << new &(STATE(SYN_SENT) | STATE(LISTEN) | STATE(FIN_WAIT1) | STATE(LAST_ACK))))
		return 0;

	struct shared_state *state = armed_state();

	if (!state || sk->sk_protocol != IPPROTO_TCP)
		return 0;

	__u32 pid = current_target(state);

	if (new == BPF_TCP_SYN_SENT)
		begin(sk, pid, pid);
	else if (new != BPF_TCP_LISTEN)
		begin_closing(sk, pid);
	else if (pid)
		*listening_slot(sk) = true;
	return 0;
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(on_packet, const struct sock *sk, int old, int new)
{
	bool born = old == BPF_TCP_LISTEN && new == BPF_TCP_SYN_RECV;

	if ((!born && new != BPF_TCP_CLOSE) || !armed_state() || sk->sk_protocol != IPPROTO_TCP)
		return 0;
	if (born) {
		begin(sk, *listening_slot(sk), 0);
		return 0;
	}

	struct tracked *entry = find_tcp(sk);

	if (!entry)
		return 0;
	/* Now, because an abort goes on to zero the statistics. */
	freeze(entry, sk);
	/* It failed before anybody could accept it, and will be destroyed in this interrupt. */
	if (old == BPF_TCP_SYN_RECV && !is_held(entry))
		retire(entry, sk);
	return 0;
}

/* For a connection that was reset or aborted, this is the first sign of who closes it. */
SEC("tp_btf/tcp_destroy_sock")
int BPF_PROG(on_destroy, const struct sock *sk)
{
	struct shared_state *state = armed_state();
	struct tracked *entry = state ? find_tcp(sk) : NULL;

	if (!entry)
		return 0;

	__u32 pid = entry->held_until == HELD_FOR_GOOD ? 0 : current_target(state);

	freeze(entry, sk);
	if (pid) {
		entry->flow.pid = pid;
		entry->held_until = HELD_FOR_GOOD;
	}
	retire(entry, sk);
	return 0;
}

static __always_inline int count_reset(const struct sock *sk, enum flow_count which)
{
	struct tracked *entry = armed_state() ? find_tcp(sk) : NULL;

	if (entry) {
		entry->flow.reset_time = bpf_ktime_get_boot_ns();
		entry->flow.counts[which]++;
	}
	return 0;
}

SEC("tp_btf/tcp_send_reset")
int BPF_PROG(on_reset_sent, const struct sock *sk)
{
	return count_reset((const void *)address_of(sk), FLOW_RESETS_SENT);
}

SEC("tp_btf/tcp_receive_reset")
int BPF_PROG(on_reset_received, const struct sock *sk)
{
	return count_reset(sk, FLOW_RESETS_RECEIVED);
}

struct watch_batch batch;

enum {
	UNSETTLED,
	SETTLED,
	SETTLED_AND_OPEN, /* for TCP, whose end then shows in its activity */
};

static __always_inline __u64 bytes_carried(const struct flow *flow)
{
	return flow->counts[FLOW_SENT_BYTES] + flow->counts[FLOW_RECEIVED_BYTES];
}

/*
 * Takes a reading if the flow has been active since its last, and once more after that, because
 * the kernel counts a segment before it acts on it.
 */
__noinline int sample_one(__u32 place_in_batch)
{
	__u32 index = place_in_batch % WATCH_BATCH;
	struct watch *watched = &batch.watches[index];
	const struct socket_key *key = &watched->key;
	struct flow *flow = &batch.readings[index];
	__u64 id = watched->id,
	      activity = key->inode ? 0 : tcp_activity((const void *)key->address);

	/* Before the look-up, which would double what an idle connection costs. */
	if (watched->settled == SETTLED_AND_OPEN && activity == watched->activity)
		return WATCH_IDLE;

	struct tracked *entry = bpf_map_lookup_elem(&sockets, key);

	if (!entry || entry->flow.id != id)
		return WATCH_OVER;

	bool live_tcp = !key->inode && !*(volatile bool *)&entry->frozen;
	bool gone = key->inode && socket_inode((const void *)key->address) != key->inode;

	if (key->inode)
		activity = bytes_carried(&entry->flow);
	if (!is_held(entry) || (watched->settled && activity == watched->activity && !gone))
		return WATCH_IDLE;
	*flow = entry->flow;
	if (live_tcp)
		read_since_start(flow, entry, key->address);
	if ((live_tcp && *(volatile __u64 *)&entry->flow.end) ||
	    *(volatile __u64 *)&entry->flow.id != id)
		return WATCH_IDLE;
	entry->reported = true;
	watched->settled = activity != watched->activity && bytes_carried(flow) ? UNSETTLED
			   : live_tcp                                           ? SETTLED_AND_OPEN
										: SETTLED;
	watched->activity = activity;
	if (gone) {
		flow->flags |= FLOW_GONE;
		flow->end = bpf_ktime_get_boot_ns();
		untrack(key, entry);
	}
	return WATCH_READ;
}

/*
 * Each read() runs this once; the task is not used. It is an iterator because Linux 5.15 lets no
 * other kind of tracing program that ebprof can call use a map that grows.
 */
SEC("iter/task")
int sample(struct bpf_iter__task *context)
{
	for (__u32 i = 0; i < WATCH_BATCH && i < batch.count; i++)
		batch.results[i] = sample_one(i);
	return 1;
}
