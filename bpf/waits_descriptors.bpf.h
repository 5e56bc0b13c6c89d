/* From the call that a thread sleeps in to the kind of file that it names. */
#pragma once

#include <linux/magic.h>

#include "bpf/waits_x86_64.bpf.h"

#define MQUEUE_MAGIC 0x19800202

#define WAIT_CALL_TRAITS(name, label, finder, group) \
	[CALL_##name] = { FIND_##finder, GROUP_##group },

static const struct {
	__u8 finder, group;
} traits[256] = { [CALL_FAULT] = { FIND_FAULT, GROUP_FAULT }, WAIT_SYSTEM_CALLS(WAIT_CALL_TRAITS) };

static __always_inline bool is_poll(enum wait_finder finder)
{
	return finder == FIND_POLLED || finder == FIND_EPOLLED;
}

static __always_inline bool has_descriptor(enum wait_finder finder)
{
	return finder >= FIND_BY_DESCRIPTOR && finder <= FIND_BY_FIRST_THIRD;
}

/* The descriptor is gone, or there are two. */
static __always_inline bool needs_closer_look(enum wait_finder finder)
{
	return finder == FIND_CLOSING || finder == FIND_BY_FIRST_SECOND ||
	       finder == FIND_BY_FIRST_THIRD;
}

#define AS(type, address) ((struct type *)(address))
/* BPF_CORE_READ would look for `address`, if that is a member, among the kernel's types too. */
#define READ_AS(type, address, ...)                       \
	({                                                \
		struct type *object_ = AS(type, address); \
		BPF_CORE_READ(object_, __VA_ARGS__);      \
	})
/* The address of the struct that has `member` at `address`. */
#define CONTAINER(type, member, address) \
	AS(type, (__u64)(address)-bpf_core_field_offset(struct type, member))

static __always_inline __u32 file_type(__u64 file)
{
	return READ_AS(file, file, f_inode, i_mode) & S_IFMT;
}

static __always_inline __u64 file_of_descriptor(struct task_struct *task, __u32 descriptor)
{
	struct fdtable *table = waiting(task)->files->fdt;
	__u64 file = 0;

	if (descriptor < table->max_fds)
		bpf_probe_read_kernel(&file, sizeof(file), table->fd + descriptor);
	return file;
}

/* NULL unless the file, which is a socket, is one of IPv4 or IPv6. */
static __always_inline struct sock *network_socket(__u64 file)
{
	struct socket *socket = READ_AS(file, file, private_data);
	struct sock *sk = BPF_CORE_READ(socket, sk);
	__u16 family = BPF_CORE_READ(sk, __sk_common.skc_family);

	return family == AF_INET || family == AF_INET6 ? sk : NULL;
}

static __always_inline bool is_stored_type(__u32 type)
{
	return type == S_IFREG || type == S_IFDIR || type == S_IFBLK || type == S_IFLNK;
}

static __always_inline bool stores_files(struct super_block *filesystem)
{
	if (BPF_CORE_READ(filesystem, s_flags) & SB_NOUSER)
		return false;
	switch (BPF_CORE_READ(filesystem, s_magic)) {
	case PROC_SUPER_MAGIC:
	case SYSFS_MAGIC:
	case DEBUGFS_MAGIC:
	case TRACEFS_MAGIC:
	case CGROUP_SUPER_MAGIC:
	case CGROUP2_SUPER_MAGIC:
	case MQUEUE_MAGIC:
		return false;
	default:
		return true;
	}
}
