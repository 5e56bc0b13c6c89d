/* From a thread's call to what it waits for, and from that to a record that names it. */
#pragma once

#include "bpf/waits_sockets.bpf.h"
#include "bpf/waits_stack.bpf.h"

/* An io_uring worker has a copy of its creator's registers, and an exiting thread its last call's.
 */
static __always_inline __u8 wanted_call(struct task_struct *task, const struct pt_regs *registers)
{
	__u8 call = call_in_progress(task, registers), finder = traits[call].finder;

	if (!call || task->flags & (PF_IO_WORKER | PF_EXITING))
		return CALL_NONE;
	return has_descriptor(finder) || (is_poll(finder) ? wants_sockets : wants_files)
		       ? call
		       : CALL_NONE;
}

__noinline int subject_of(__u64 file)
{
	__u32 type = file_type(file);

	if (type == S_IFSOCK)
		return wants_sockets && network_socket(file) ? SUBJECT_SOCKET : SUBJECT_NONE;
	return wants_files && (type == S_IFREG || type == S_IFDIR || type == S_IFBLK)
		       ? SUBJECT_FILE
		       : SUBJECT_NONE;
}

enum choice {
	CHOSE_NEITHER,
	CHOSE_FIRST,
	CHOSE_SECOND,
	CHOSE_EITHER
};

/* Which end of a sendfile, a splice or a copy the thread sleeps for. */
__noinline int choose_end(__u64 task, __u64 first, __u64 second, __u32 interruptible)
{
	__u32 first_type = file_type(first), second_type = file_type(second);

	if (first_type == S_IFSOCK && is_queued_on(first, task))
		return CHOSE_FIRST;
	if (second_type == S_IFSOCK && is_queued_on(second, task))
		return CHOSE_SECOND;
	if (first_type == S_IFREG && second_type == S_IFREG)
		return READ_AS(file, first, f_path.mnt) == READ_AS(file, second, f_path.mnt)
			       ? CHOSE_FIRST
			       : CHOSE_EITHER;
	/* That is how a thread waits for a pipe. */
	if (interruptible && first_type != S_IFSOCK && second_type != S_IFSOCK)
		return CHOSE_NEITHER;
	return first_type == S_IFREG    ? CHOSE_FIRST
	       : second_type == S_IFREG ? CHOSE_SECOND
					: CHOSE_NEITHER;
}

/* False if the sleep is of no interest. *file is 0 if it is not known. It may correct *call. */
static __always_inline bool find_file(struct task_struct *task, const struct pt_regs *registers,
				      __u8 *call, bool interruptible, __u64 *file)
{
	__u8 finder = traits[*call].finder;

	*file = 0;
	if (is_poll(finder) && !interruptible)
		return false;
	if (!has_descriptor(finder) && finder != FIND_EPOLLED)
		return true;
	*file = file_of_descriptor(task, first_argument(registers));
	if (finder == FIND_EPOLLED)
		return true;
	/* A signal can end any wait for a peer. This is for a lock, or for the buffer's pages. */
	if (finder == FIND_BY_DESCRIPTOR && !interruptible && file_type(*file) == S_IFSOCK) {
		*file = 0;
		*call = CALL_FAULT;
		return wants_files && BPF_CORE_READ_BITFIELD_PROBED(waiting(task), in_iowait);
	}
	if (finder == FIND_BY_DESCRIPTOR)
		return subject_of(*file);

	__u32 second = second_argument(registers), third = third_argument(registers);

	barrier_var(second);
	barrier_var(third);

	__u64 other = file_of_descriptor(task, finder == FIND_BY_FIRST_SECOND ? second : third);
	__u64 address = 0;

	/* The verifier gives a global function numbers only. */
	bpf_probe_read_kernel(&address, sizeof(address), &task);

	int choice = choose_end(address, *file, other, interruptible);

	*file = choice == CHOSE_FIRST ? *file : choice == CHOSE_SECOND ? other : 0;
	return choice == CHOSE_EITHER ? wants_files : choice != CHOSE_NEITHER && subject_of(*file);
}

static __always_inline void find_by_path(struct scene *scene)
{
	struct nameidata *lookup = READ_AS(task_struct___waiting, scene->task, nameidata);

	if (lookup) {
		scene->found.place = place_at(&lookup->path);
		scene->found.given_name = (__u64)BPF_CORE_READ(lookup, name, name);
	} else {
		search_stack(scene);
	}
}

/* Answers the scene's question in scene->found. */
__noinline int look(struct scene *scene)
{
	if (!scene)
		return 0;

	struct findings *found = &scene->found;
	__u32 finder = scene->finder;

	*found = (struct findings){ 0 };
	if (wants_sockets && is_poll(finder)) {
		if (finder == FIND_EPOLLED)
			search_epoll(scene);
		else
			search_stack(scene);
		if (found->poll_table)
			search_poll_table(scene);
		found->subject = poll_is_for_network(scene) ? SUBJECT_SOCKET : SUBJECT_NONE;
		return 0;
	}
	if (scene->file) {
		found->subject = subject_of(scene->file);
		if (found->subject == SUBJECT_SOCKET)
			found->socket = (__u64)network_socket(scene->file);
		else
			found->place = place_at(&AS(file, scene->file)->f_path);
	} else if (finder == FIND_FAULT) {
		search_stack(scene);
	} else if (finder == FIND_CLOSING) {
		search_stack(scene);
		found->subject = found->candidates && !found->others ? SUBJECT_FILE : SUBJECT_NONE;
	} else {
		if (finder == FIND_BY_PATH)
			find_by_path(scene);
		found->subject = SUBJECT_FILE;
	}
	if (found->place.mount && !is_storage(found->place.mount, found->place.dentry))
		found->subject = SUBJECT_NONE;
	if (wants_files && found->subject >= SUBJECT_FILE)
		identify_mount(scene);
	return 0;
}

/* Completes the record of what was found, but for its wait. Returns its size. */
__noinline int describe(struct scene *scene, __u32 kind, __u32 tid, __u64 time)
{
	if (!scene)
		return 0;
	if (wants_sockets && scene->found.subject == SUBJECT_SOCKET) {
		fill_header(&scene->record.plain.header, SOURCE_ID_NET_WAITS, kind, tid, time);
		name_socket(scene);
		return sizeof(struct socket_wait);
	}
	if (!wants_files)
		return 0;
	fill_header(&scene->record.plain.header, SOURCE_ID_IO, kind, tid, time);
	name_file(scene);
	return offsetof(struct file_wait, file.text) + scene->record.file.file.size;
}
