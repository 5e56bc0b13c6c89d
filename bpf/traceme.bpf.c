/* Listens to TraceMeRecorder::Record, while someone else holds its gate open; sees threads born. */
#include "bpf/traceme.h"
#include "bpf/common.bpf.h"

/* An event is recorded as it ends, but its thread may be stopped in between. */
#define MAX_AGE_NS 600000000000LL
#define MAX_DURATION_NS (365 * 86400 * 1000000000LL)

struct heard {
	struct record_header header;
	struct traceme_batch batch;
	struct traceme_entry entry;
	char name[];
};

__s64 wall_offset;
bool has_heard, has_misfits;

/* A reservation holds older records. */
static const char zeros[TRACEME_MAX_NAME];

static __always_inline bool is_recent(__s64 time, __u64 now)
{
	__s64 age = (__s64)now + wall_offset - time;

	return age > -MAX_AGE_NS && age < MAX_AGE_NS;
}

static __always_inline bool has_likely_times(const struct traceme_event *event, __u64 now)
{
	if (event->end < 0)
		return is_recent(event->start, now);
	if (event->start < 0)
		return is_recent(event->end, now) && !event->name.length;
	return is_recent(event->end, now) && event->start < event->end + MAX_AGE_NS &&
	       event->start > event->end - MAX_DURATION_NS;
}

/* Nothing else has checked the layout, so each event must bear it out. */
static __always_inline bool fits_layout(const struct traceme_event *event, __u64 address, __u64 now)
{
	const struct traceme_string *name = &event->name;
	bool is_short = name->bytes == address + offsetof(struct traceme_string, capacity);
	char last = 1;

	bpf_probe_read_user(&last, 1, (void *)(name->bytes + name->length));
	return !last && name->length <= (is_short ? TRACEME_SHORT_STRING : name->capacity) &&
	       has_likely_times(event, now);
}

/* `room` is a constant. The name was written just now, so its pages are there. */
static __always_inline bool send(const struct shared_state *state, struct task_struct *task,
				 const struct traceme_event *event, __u64 gate, __u64 now,
				 __u32 room)
{
	struct heard *heard = record_reserve(state, sizeof(*heard) + room, SOURCE_ID_TRACEME,
					     TRACEME_HEARD, task_tid(state, task), now);

	if (!heard)
		return false;

	__u64 length = event->name.length;

	barrier_var(length);
	if (length > room)
		length = room;
	heard->batch = (struct traceme_batch){ gate, wall_offset, .owner = task_pid(state, task) };
	heard->entry = (struct traceme_entry){ event->start, event->end, length,
					       length < event->name.length };
	bpf_probe_read_kernel(heard->name, room, zeros);
	if (bpf_probe_read_user(heard->name, length, (void *)event->name.bytes)) {
		bpf_ringbuf_discard(heard, BPF_RB_NO_WAKEUP);
		return false;
	}
	record_submit(heard);
	return true;
}

SEC("uprobe")
int traceme_record(struct pt_regs *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct shared_state *state = armed_state();
	__u64 address = PT_REGS_PARM1(registers), now = bpf_ktime_get_boot_ns();
	__u64 gate = bpf_get_attach_cookie(registers);
	struct traceme_event event;
	bool sent;

	if (!state || !is_target(state, task))
		return 0;
	if (bpf_probe_read_user(&event, sizeof(event), (void *)address) ||
	    !fits_layout(&event, address, now)) {
		has_misfits = true;
		count_lost(SOURCE_ID_TRACEME, 1);
		return 0;
	}
	if (event.name.length <= 64)
		sent = send(state, task, &event, gate, now, 64);
	else if (event.name.length <= 384)
		sent = send(state, task, &event, gate, now, 384);
	else if (event.name.length <= 768)
		sent = send(state, task, &event, gate, now, 768);
	else
		sent = send(state, task, &event, gate, now, TRACEME_MAX_NAME);
	if (!sent)
		count_lost(SOURCE_ID_TRACEME, 1);
	else if (!has_heard)
		has_heard = true;
	return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(traceme_fork, struct task_struct *parent, struct task_struct *child)
{
	const struct shared_state *state = shared_state();

	if (!state || child->pid == child->tgid || !is_target(state, parent))
		return 0;

	/* If it is lost, the thread's events are shown apart from any thread. */
	struct traceme_thread *thread =
		record_reserve(state, sizeof(*thread), SOURCE_ID_TRACEME, TRACEME_THREAD,
			       task_tid(state, child), bpf_ktime_get_boot_ns());

	if (!thread)
		return 0;
	thread->pid = task_pid(state, child);
	thread->pthread = child->thread.fsbase;
	record_submit(thread);
	return 0;
}
