/*
 * Finds the targets' sockets among their open files. The task_file iterator would be shorter, but
 * it holds each file while ebprof may be preempted, which would put off a close.
 */
#pragma once

#include "bpf/sockets_files.bpf.h"
#include "bpf/sockets_tracked.bpf.h"
#include "vmlinux/iterators.h"

#define STEPS_AT_ONCE 64
#define MAX_BACKLOG 65536
/* The reading that follows the first search to miss a socket is still the target's. */
#define HELD_FOR_SEARCHES 2

/* Where the search stands. ebprof zeroes it before each. */
struct {
	__u64 files;
	__u64 listener, request; /* the next in its queue */
	__u32 fd, requests;
	__u32 slot; /* among the registered files of the io_uring at `fd` */
} place;

/* A table never shrinks, so most of it may be empty. False at its end. */
static __always_inline bool skip_unused(const struct fdtable *table, __u32 fd)
{
	__u64 open = 0;

	if (fd >= BPF_CORE_READ(table, max_fds))
		return false;
	bpf_probe_read_kernel(&open, sizeof(open), BPF_CORE_READ(table, open_fds) + fd / 64);
	if (!(open >> fd % 64))
		place.fd = fd / 64 * 64 + 64;
	return true;
}

/* Counts it from now. */
__noinline int track_open_connection(__u64 address, __u32 origin)
{
	struct tracked *entry = track(&(struct socket_key){ address });

	if (!entry)
		return false;
	tcp_read(&entry->flow, address);
	for (int i = 0; i < FLOW_COUNTS; i++) {
		entry->base[i] = entry->flow.counts[i];
		entry->flow.counts[i] = 0;
	}
	entry->out_of_order_base = entry->flow.out_of_order;
	entry->flow.out_of_order = 0;
	entry->flow.origin = origin;
	publish(entry);
	return true;
}

/* One that waits to be accepted was born before the tracepoints could see it. */
static __always_inline void visit_request(void)
{
	const struct request_sock *request = (const void *)place.request;
	const struct sock *sk = BPF_CORE_READ(request, sk);
	const struct sock___tcp *as_socket = (const void *)request;

	place.request = (__u64)BPF_CORE_READ(request, dl_next);
	if ((__u64)BPF_CORE_READ(as_socket, __sk_common.skc_listener) != place.listener ||
	    ++place.requests > MAX_BACKLOG)
		place.request = 0;
	else if (BPF_CORE_READ(sk, sk_protocol) == IPPROTO_TCP && socket_state(sk) != BPF_TCP_CLOSE)
		track_open_connection((__u64)sk, FLOW_ACCEPTED);
}

static __always_inline void visit_listener(const struct sock *sk)
{
	const struct inet_connection_sock *listener = (const void *)sk;

	if (searches && *listening_slot(sk))
		return;
	*listening_slot(sk) = true;
	place.listener = (__u64)sk;
	place.request = (__u64)BPF_CORE_READ(listener, icsk_accept_queue.rskq_accept_head);
	place.requests = 0;
}

/* Of several targets that share it, it stays with one until that one lets go. */
static __always_inline void hold(struct tracked *entry, const struct sock *sk, __u32 pid)
{
	watch(&(struct socket_key){ (__u64)sk }, entry);
	if (entry->held_until == HELD_FOR_GOOD)
		return;
	if (entry->held_until <= searches || !entry->flow.pid)
		entry->flow.pid = pid;
	/* After a shutdown(), no change of state marks the close(). */
	if (1 << socket_state(sk) & FIN_QUEUED)
		entry->held_until = HELD_FOR_GOOD;
	else if (entry->flow.pid == pid)
		entry->held_until = searches + HELD_FOR_SEARCHES;
}

/* True if it has begun to follow it. */
static __always_inline bool visit_unknown(const struct sock *sk)
{
	__u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);
	__u16 type = BPF_CORE_READ(sk, sk_type), protocol = BPF_CORE_READ(sk, sk_protocol);
	__u32 state = socket_state(sk);

	if (family != AF_INET && family != AF_INET6)
		return false;
	if (type == SOCK_DGRAM && protocol == IPPROTO_UDP)
		uses_udp = true;
	if (type != SOCK_STREAM || protocol != IPPROTO_TCP || state == BPF_TCP_CLOSE)
		return false;
	if (state == BPF_TCP_LISTEN)
		return visit_listener(sk), false;
	return track_open_connection((__u64)sk, FLOW_FOUND);
}

/* Looks at the next open file or waiting connection. False if there is none. */
__noinline int search_step(__u64 task_address, __u32 pid)
{
	const struct task_struct *task = (const void *)task_address;

	if (place.request)
		return visit_request(), true;

	const struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	__u32 fd = place.fd++, slot = place.slot;
	const struct file *opened = file_at(table, fd), *file = opened;
	const struct sock *outer = socket_of(file);

	place.slot = 0;
	if (!opened)
		return skip_unused(table, fd);
	if (!outer && slot < registered_file_slots(opened)) {
		file = registered_file_at(opened, slot);
		outer = socket_of(file);
		place.fd = fd;
		place.slot = slot + 1;
	}
	if (!outer)
		return true;

	const struct sock *sk = outer;
	struct tracked *entry = find_tcp(sk);
	bool added = false;

	if (!entry) {
		sk = first_subflow(outer);
		added = visit_unknown(sk);
		entry = find_tcp(sk);
	}
	if (!entry)
		return true;
	/* If it was closed meanwhile, its memory may be another process's socket by now. */
	if (file_at(BPF_CORE_READ(task, files, fdt), fd) == opened &&
	    (file == opened || registered_file_at(opened, slot) == file) &&
	    BPF_CORE_READ(outer, sk_socket, file) == file)
		hold(entry, sk, pid);
	else if (added)
		untrack(&(struct socket_key){ (__u64)sk }, entry);
	return true;
}

/* Returning 1 makes read() fail with EAGAIN, and the next read() comes back to this task. */
SEC("iter/task")
int search(struct bpf_iter__task *context)
{
	struct shared_state *state = shared_state();
	struct task_struct *task = context->task;

	if (!task || !state || !is_target(state, task))
		return 0;

	__u64 files = (__u64)BPF_CORE_READ(task, files), address;
	__u32 pid = task_pid(state, task);

	if (files == place.files && !place.fd && !place.slot)
		return 0;
	if (task->pid != task->tgid && files == (__u64)BPF_CORE_READ(task, group_leader, files))
		return 0;
	if (files != place.files)
		place.fd = place.slot = 0;
	place.files = files;
	/* A global function takes it only as a number. */
	bpf_probe_read_kernel(&address, sizeof(address), &task);
	for (int i = 0; i < STEPS_AT_ONCE; i++)
		if (!search_step(address, pid)) {
			place.fd = 0;
			return 0;
		}
	return 1;
}
