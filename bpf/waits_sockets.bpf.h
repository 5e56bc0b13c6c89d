/* Finds the socket that a thread waits for, among the files of a poll too. */
#pragma once

#include "bpf/endpoint.bpf.h"
#include "bpf/waits_scene.bpf.h"

#define POLL_IN 0x1
#define POLL_OUT 0x4
#define RECEIVE_SHUT 0x1
#define STATE_ESTABLISHED 1
#define STATE_CLOSE_WAIT 8
#define STATE_LISTEN 10

#define INLINE_POLL_ENTRIES 9
#define PAGE_POLL_ENTRIES 63
#define MAX_READY_ITEMS 8
#define MAX_WATCHED_ITEMS 32

/* A thread that goes to sleep has just joined one end of the socket's queue of waiters. */
static __always_inline bool is_queued_on(__u64 file, __u64 task)
{
	struct socket___waiting *socket = READ_AS(file, file, private_data);
	struct wait_queue_entry *first =
		CONTAINER(wait_queue_entry, entry, BPF_CORE_READ(socket, wq.wait.head.next));
	struct wait_queue_entry *last =
		CONTAINER(wait_queue_entry, entry, BPF_CORE_READ(socket, wq.wait.head.prev));

	return (__u64)BPF_CORE_READ(first, private) == task ||
	       (__u64)BPF_CORE_READ(last, private) == task;
}

/* It starts like a socket, with the addresses of the next connection to be accepted. */
static __always_inline struct sock *first_to_accept(struct sock *listener)
{
	return (void *)READ_AS(inet_connection_sock___waiting, listener,
			       icsk_accept_queue.rskq_accept_head);
}

static __always_inline bool is_ready(struct sock *sk, __u32 events)
{
	struct sock___waiting *buffers = (void *)sk;
	__u8 state = BPF_CORE_READ(sk, __sk_common.skc_state);

	if (state == STATE_LISTEN)
		return first_to_accept(sk);
	if (BPF_CORE_READ(sk, sk_err))
		return true;
	if (events & POLL_IN && (BPF_CORE_READ(buffers, sk_receive_queue.qlen) ||
				 BPF_CORE_READ(buffers, sk_shutdown) & RECEIVE_SHUT))
		return true;
	return events & POLL_OUT && (state == STATE_ESTABLISHED || state == STATE_CLOSE_WAIT) &&
	       3LL * BPF_CORE_READ(buffers, sk_wmem_queued) <=
		       2LL * BPF_CORE_READ(buffers, sk_sndbuf);
}

/* Counts one file of a poll. True if it is a socket that is ready for `events`. */
__noinline int consider_polled(struct scene *scene, __u64 file, __u32 events)
{
	if (!scene)
		return false;

	struct findings *found = &scene->found;
	struct sock *sk = file_type(file) == S_IFSOCK ? network_socket(file) : NULL;

	if (!sk) {
		found->others++;
		return false;
	}

	bool connected = BPF_CORE_READ(sk, __sk_common.skc_dport);

	found->ready = events && is_ready(sk, events);
	if (found->ready || connected || !found->connected)
		found->socket = (__u64)sk;
	found->sockets++;
	found->connected += connected;
	return found->ready;
}

__noinline int consider_poll_entry(struct scene *scene, __u64 entries, __u32 index, __u32 triggered)
{
	struct poll_table_entry *entry =
		AS(poll_table_entry, entries + index * bpf_core_type_size(struct poll_table_entry));

	return consider_polled(scene, (__u64)BPF_CORE_READ(entry, filp),
			       triggered ? BPF_CORE_READ(entry, key) : 0);
}

/* The kernel has made a table of the files of a poll or a select. */
__noinline int search_poll_table(struct scene *scene)
{
	if (!scene)
		return 0;

	struct poll_wqueues *table = AS(poll_wqueues, scene->found.poll_table);
	struct poll_table_page *page = BPF_CORE_READ(table, table);
	__u32 triggered = BPF_CORE_READ(table, triggered);
	__u64 entries = (__u64)table->inline_entries;
	__u32 count = BPF_CORE_READ(table, inline_index);

	for (__u32 i = 0; i < INLINE_POLL_ENTRIES && i < count; i++)
		if (consider_poll_entry(scene, entries, i, triggered))
			return 0;
	if (!page)
		return 0;
	/* Those on further pages are not looked at, so they could be anything. */
	if (BPF_CORE_READ(page, next))
		scene->found.others++;
	entries = (__u64)page + bpf_core_type_size(struct poll_table_page);
	count = ((__u64)BPF_CORE_READ(page, entry) - entries) /
		bpf_core_type_size(struct poll_table_entry);
	for (__u32 i = 0; i < PAGE_POLL_ENTRIES && i < count; i++)
		if (consider_poll_entry(scene, entries, i, triggered))
			return 0;
	return 0;
}

static __always_inline void enqueue(struct scene *scene, struct rb_node *node)
{
	__u64 end = scene->found.queued;

	if (node && end < STACK_WORDS) {
		scene->words[end] = (__u64)node;
		scene->found.queued++;
	}
}

/* One step of a search of an epoll's tree, breadth first. False when there is no need for more. */
__noinline int consider_watched(struct scene *scene, __u64 index)
{
	if (!scene || index >= STACK_WORDS || index >= scene->found.queued)
		return false;

	struct rb_node *node = AS(rb_node, scene->words[index]);

	consider_polled(scene, (__u64)BPF_CORE_READ(CONTAINER(epitem, rbn, node), ffd.file), 0);
	enqueue(scene, BPF_CORE_READ(node, rb_left));
	enqueue(scene, BPF_CORE_READ(node, rb_right));
	return scene->ongoing || !scene->found.others;
}

/* The thread has not run since it was woken, so what woke it is still on the ready list. */
__noinline int search_epoll(struct scene *scene)
{
	if (!scene)
		return 0;

	struct eventpoll *epoll = READ_AS(file, scene->file, private_data);
	struct list_head *head = &epoll->rdllist, *link = BPF_CORE_READ(head, next);

	for (int i = 0; i < MAX_READY_ITEMS && link && link != head; i++) {
		struct epitem *item = CONTAINER(epitem, rdllink, link);

		consider_polled(scene, (__u64)BPF_CORE_READ(item, ffd.file), 0);
		if (scene->found.sockets) {
			scene->found.ready = true;
			return 0;
		}
		link = BPF_CORE_READ(link, next);
	}
	if (scene->found.others)
		return 0;
	enqueue(scene, BPF_CORE_READ(epoll, rbr.rb_root.rb_node));
	for (int i = 0; i < MAX_WATCHED_ITEMS && consider_watched(scene, i); i++)
		;
	if (scene->found.queued > MAX_WATCHED_ITEMS)
		scene->found.others++;
	return 0;
}

/*
 * A poll that ran out of time, with pipes or timers among its files, is an event loop's sleep. One
 * that has not ended could be for any of its connections.
 */
static __always_inline bool poll_is_for_network(const struct scene *scene)
{
	const struct findings *found = &scene->found;

	return found->ready || (found->sockets && !found->others) ||
	       (scene->ongoing && found->connected);
}

/* The sender of the first datagram that waits to be received. */
static __always_inline void read_sender(struct endpoint *sender, struct sock___waiting *sk)
{
	struct sk_buff___waiting *packet = BPF_CORE_READ(sk, sk_receive_queue.next);
	const __u8 *head = BPF_CORE_READ(packet, head);
	const __u8 *ip = head + BPF_CORE_READ(packet, network_header);
	const int ipv4_source = 12, ipv6_source = 8;
	__u8 version = 0;
	__be16 port = 0;

	if ((void *)packet == &sk->sk_receive_queue)
		return;
	bpf_probe_read_kernel(&version, sizeof(version), ip);
	bpf_probe_read_kernel(&port, sizeof(port), head + BPF_CORE_READ(packet, transport_header));
	if (version >> 4 == 4) {
		sender->address[10] = sender->address[11] = 0xff;
		bpf_probe_read_kernel(&sender->address[12], 4, ip + ipv4_source);
	} else if (version >> 4 == 6) {
		bpf_probe_read_kernel(sender->address, 16, ip + ipv6_source);
	} else {
		return;
	}
	sender->port = bpf_ntohs(port);
}

__noinline int name_socket(struct scene *scene)
{
	if (!scene)
		return 0;

	struct socket_wait *record = &scene->record.socket;
	const struct findings *found = &scene->found;
	struct sock *sk = AS(sock, found->socket), *next = NULL;
	struct endpoints arriving;

	record->several = !found->ready && found->sockets > 1 && found->connected != 1;
	record->others =
		!found->ready && (found->others || (found->sockets > 1 && !record->several));
	record->protocol = BPF_CORE_READ(sk, sk_protocol);
	endpoints_read(&record->ends, sk);
	if (record->ends.peer.port)
		return 0;
	if (record->protocol == IPPROTO_UDP)
		read_sender(&record->ends.peer, (void *)sk);
	else if (BPF_CORE_READ(sk, __sk_common.skc_state) == STATE_LISTEN)
		next = first_to_accept(sk);
	if (next && endpoints_read(&arriving, next))
		record->ends.peer = arriving.peer;
	return 0;
}
