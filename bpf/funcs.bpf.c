/*
 * Pairs the entries and exits of probed functions, and sends one record for each call.
 *
 * Each thread has a short stack of its open calls. When the thread turns up above one of them, that
 * call was either abandoned or left on another stack, and only time will tell which. So it is
 * parked in a table for the whole process, where its exit finds it from any thread. If none comes
 * before its place is taken or the window ends, it goes out as abandoned. Go's calls, and those too
 * deep for the thread's stack, are parked from the start.
 */
#include "bpf/funcs_x86_64.bpf.h"

#define MOST_THREADS 8192
#define MOST_PARKED 65536
#define MOST_LINKS 8
#define MOST_RETURN_PROBES 64 /* the kernel silently leaves out any that nest deeper */
#define LARGEST_STACK (1ULL << 32)

/* The key is the kernel's own thread id. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MOST_THREADS);
	__type(key, __u32);
	__type(value, struct funcs_thread);
} threads SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MOST_PARKED);
	__type(key, struct funcs_parked_key);
	__type(value, struct funcs_parked);
} parked SEC(".maps");

bool ever_parked;
static struct funcs_thread new_thread;

static __always_inline struct funcs_thread *thread_by_id(__u32 id)
{
	return bpf_map_lookup_elem(&threads, &id);
}

static __always_inline struct funcs_thread *current_thread(void)
{
	return thread_by_id(bpf_get_current_pid_tgid());
}

static __always_inline struct funcs_thread *add_thread(const struct shared_state *state)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct funcs_thread *thread;
	__u32 id = task->pid;

	if (!is_target(state, task))
		return NULL;
	bpf_map_update_elem(&threads, &id, &new_thread, BPF_NOEXIST);
	thread = thread_by_id(id);
	if (!thread) {
		count_lost(SOURCE_ID_FUNCS, 1);
		return NULL;
	}
	thread->pid = task_pid(state, task);
	thread->tid = task_tid(state, task);
	return thread;
}

static __always_inline struct funcs_frame *frame_at(struct funcs_thread *thread, __u64 index)
{
	if (index >= FUNCS_STACK_DEPTH)
		return NULL;
	/* The compiler may form the address before the check, where older verifiers see no bound.
	 */
	asm volatile("" : "+r"(index));
	return &thread->frames[index % FUNCS_STACK_DEPTH];
}

static __always_inline struct funcs_frame *top_frame(struct funcs_thread *thread)
{
	return frame_at(thread, thread->depth - 1);
}

static __always_inline void send_call(__u32 pid, __u32 tid, const struct funcs_frame *frame,
				      enum funcs_kind kind, __u64 end)
{
	struct shared_state *state = shared_state();
	struct funcs_call *call = NULL;

	if (state)
		call = record_reserve(state, sizeof(*call), SOURCE_ID_FUNCS, kind, tid,
				      frame->start);
	if (!call) {
		count_lost(SOURCE_ID_FUNCS, 1);
		return;
	}
	call->pid = pid;
	call->function = frame->function;
	call->duration = end > frame->start ? end - frame->start : 0;
	record_submit(call);
}

/* False if another call has taken the frame's place on the stack. */
static __always_inline bool is_same_call(const struct funcs_frame *frame, __u64 return_address)
{
	return return_address == frame->return_address || is_trampoline(return_address);
}

/* Whether a new call at the frame's address is its tail call. */
static __always_inline bool is_tail_call(const struct funcs_frame *frame, __u64 return_address)
{
	if (frame->by_return_probe)
		return is_trampoline(return_address);
	return frame->follows_tail_call && is_same_call(frame, return_address);
}

static __always_inline void note_upset(struct funcs_thread *thread, __u64 goroutine, __u64 now)
{
	struct funcs_parked_key key = funcs_upset_key(thread->pid, thread->tid, goroutine);
	struct funcs_parked upset = { .left_at = now };

	bpf_map_update_elem(&parked, &key, &upset, BPF_ANY);
	thread->spilled = 0;
}

/* When the parked call was last known to run, or 0 if it is taken to be running still. */
static __always_inline __u64 last_seen(const struct funcs_parked_key *key,
				       const struct funcs_parked *call)
{
	struct funcs_parked_key upset_key = funcs_upset_key(key->pid, call->tid, key->goroutine);
	struct funcs_parked *upset;

	if (call->left_at)
		return call->left_at;
	upset = bpf_map_lookup_elem(&parked, &upset_key);
	return upset && upset->left_at >= call->frame.start ? call->frame.start : 0;
}

static __always_inline void pop_frame(struct funcs_thread *thread, __u64 now)
{
	thread->depth--;
	if (thread->spilled)
		note_upset(thread, 0, now);
}

/*
 * The global functions are verified once each, however often a loop calls them. They take only
 * numbers, so they look the thread up again; none is on the path of an ordinary call.
 */

/* Parks the innermost call if it is below `address`. Returns whether it did. */
__noinline int park_top(__u64 address, __u64 now)
{
	struct funcs_thread *thread = current_thread();
	struct funcs_frame *frame = thread ? top_frame(thread) : NULL;

	if (!frame || frame->address >= address)
		return false;

	struct funcs_parked_key key = { thread->pid, frame->link, 0, frame->address };
	struct funcs_parked call = { *frame, thread->last_event, thread->tid };
	struct funcs_parked *older = bpf_map_lookup_elem(&parked, &key);

	ever_parked = true;
	if (older) {
		send_call(key.pid, older->tid, &older->frame, FUNCS_ABANDONED, older->left_at);
		*older = call;
	} else if (bpf_map_update_elem(&parked, &key, &call, BPF_ANY)) {
		send_call(key.pid, call.tid, frame, FUNCS_ABANDONED, call.left_at);
	}
	pop_frame(thread, now);
	return true;
}

__noinline int park_below(__u64 address, __u64 now)
{
	for (int i = 0; i < FUNCS_STACK_DEPTH && park_top(address, now); i++)
		;
	return 0;
}

/* Ends the innermost call of the thread `id`. Returns whether it had one. */
__noinline int end_top(__u32 id, int kind, __u64 now)
{
	struct funcs_thread *thread = thread_by_id(id);
	struct funcs_frame *frame = thread ? top_frame(thread) : NULL;

	if (!frame)
		return false;
	send_call(thread->pid, thread->tid, frame, kind, now);
	pop_frame(thread, now);
	return true;
}

/* Ends the calls that reached one that has just ended by tail calls. */
__noinline int end_tail_callers(__u64 address, int kind, int returned, __u64 now)
{
	struct funcs_thread *thread = current_thread();

	for (int i = 0; i < MOST_LINKS && thread; i++) {
		struct funcs_frame *frame = top_frame(thread);

		if (!frame || frame->address != address || (frame->by_return_probe && !returned))
			break;
		end_top(bpf_get_current_pid_tgid(), kind, now);
	}
	return 0;
}

/* `return_address` is 0 when a return probe has fired, which proves that the call is the same. */
__noinline int end_parked(__u64 goroutine, __u64 address, __u64 return_address, int kind, __u64 now)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct funcs_thread *thread = current_thread();
	struct shared_state *state = shared_state();
	__u64 caller_start = 0;

	if (!state)
		return 0;

	struct funcs_parked_key key = { task_pid(state, task), 0, goroutine, address };
	__u32 tid = task_tid(state, task);

	for (__u32 link = 0; link < MOST_LINKS; link++) {
		key.link = link;

		struct funcs_parked *call = bpf_map_lookup_elem(&parked, &key);

		if (!call || call->frame.start < caller_start)
			break;
		if (return_address &&
		    (call->frame.by_return_probe || !is_same_call(&call->frame, return_address)))
			break;
		caller_start = call->frame.start;
		if (thread && thread->spilled && !call->left_at && !goroutine)
			thread->spilled--;
		send_call(key.pid, call->tid, &call->frame,
			  call->tid != tid && kind == FUNCS_RETURNED ? FUNCS_RETURNED_ELSEWHERE
								     : kind,
			  now);
		bpf_map_delete_elem(&parked, &key);
	}
	return 0;
}

static __always_inline struct funcs_frame new_frame(union funcs_site site, __u64 address,
						    __u64 return_address, __u64 now)
{
	return (struct funcs_frame){ .address = address,
				     .return_address = return_address,
				     .start = now,
				     .function = site.function,
				     .by_return_probe = site.by_return_probe,
				     .follows_tail_call = site.follows_tail_call };
}

static __always_inline bool is_repeat(const struct funcs_frame *frame, union funcs_site site,
				      __u64 return_address)
{
	return site.repeats && frame->function == site.function &&
	       frame->return_address == return_address;
}

__noinline int begin_parked(__u64 cookie, __u64 goroutine, __u64 address, __u64 return_address,
			    __u64 now)
{
	union funcs_site site = { cookie };
	struct funcs_thread *thread = current_thread();

	if (!thread)
		return 0;

	struct funcs_parked_key key = { thread->pid, 0, goroutine, address };
	struct funcs_parked call = { new_frame(site, address, return_address, now), 0,
				     thread->tid };
	struct funcs_parked *older = bpf_map_lookup_elem(&parked, &key);

	ever_parked = true;
	if (older) {
		__u64 seen = last_seen(&key, older);

		if (!seen && is_repeat(&older->frame, site, return_address))
			return 0;
		if (!seen && is_tail_call(&older->frame, return_address))
			send_call(key.pid, older->tid, &older->frame, FUNCS_TAIL_CALLED, now);
		else
			send_call(key.pid, older->tid, &older->frame, FUNCS_ABANDONED, seen);
		*older = call;
	} else if (bpf_map_update_elem(&parked, &key, &call, BPF_ANY)) {
		count_lost(SOURCE_ID_FUNCS, 1);
		return 0;
	}
	thread->spilled += !goroutine;
	return 0;
}

static __always_inline void park_deeper_calls(struct funcs_thread *thread, __u64 address, __u64 now)
{
	struct funcs_frame *top = top_frame(thread);

	if (top && top->address < address)
		park_below(address, now);
}

static __always_inline void begin_call(struct funcs_thread *thread, union funcs_site site,
				       __u64 address, __u64 return_address, __u64 now)
{
	struct funcs_frame frame = new_frame(site, address, return_address, now), *top;

	park_deeper_calls(thread, address, now);
	top = top_frame(thread);
	if (top && top->address == address) {
		if (is_repeat(top, site, return_address))
			return;
		frame.link = top->link + 1;
		if (!is_tail_call(top, return_address)) {
			frame.link = 0;
			park_below(address + 1, now);
		} else if (frame.link == MOST_LINKS || thread->depth == FUNCS_STACK_DEPTH) {
			frame.link--;
			end_top(bpf_get_current_pid_tgid(), FUNCS_TAIL_CALLED, now);
		}
	}
	thread->last_event = now;
	top = frame_at(thread, thread->depth);
	if (!top) {
		begin_parked(site.cookie, 0, address, return_address, now);
		return;
	}
	*top = frame;
	thread->depth++;
}

/* `return_address` is as for end_parked. An exit whose entry was never seen ends nothing. */
static __always_inline void end_call(struct funcs_thread *thread, __u64 address,
				     __u64 return_address, enum funcs_kind kind, __u64 now)
{
	struct funcs_frame *top = NULL;

	if (thread) {
		park_deeper_calls(thread, address, now);
		top = top_frame(thread);
	}
	if (!top || top->address != address) {
		if (ever_parked)
			end_parked(0, address, return_address, kind, now);
	} else if (return_address && !is_same_call(top, return_address)) {
		park_below(address + 1, now);
	} else if (!return_address || !top->by_return_probe) {
		send_call(thread->pid, thread->tid, top, kind, now);
		pop_frame(thread, now);
		if (top->link)
			end_tail_callers(address, kind, !return_address, now);
	}
	if (thread)
		thread->last_event = now;
}

static __always_inline void pass_landmark(struct pt_regs *regs, struct funcs_thread *thread,
					  enum funcs_landmark landmark, __u64 goroutine,
					  __u64 address, __u64 now)
{
	__u64 limit = landmark == LANDMARK_CATCH ? address + 1 : ~0ULL;

	/* Not at the catch, which comes after the destructors of the callers. */
	if (!goroutine && landmark != LANDMARK_CATCH && landmark != LANDMARK_RECOVER)
		thread->last_event = now;
	if (landmark == LANDMARK_THROW)
		return;
	if (goroutine || thread->spilled)
		note_upset(thread, goroutine, now);
	if (goroutine)
		return;
	if (landmark == LANDMARK_LONGJMP) {
		__u64 destination = longjmp_destination(regs);

		if (destination - address < LARGEST_STACK)
			limit = destination;
	}
	park_below(limit, now);
}

static __always_inline bool return_probe_will_fire(void)
{
	struct uprobe_task *probing = bpf_get_current_task_btf()->utask;

	return !probing || probing->depth < MOST_RETURN_PROBES;
}

SEC("uprobe")
int on_site(struct pt_regs *regs)
{
	struct shared_state *state = armed_state();

	if (!state)
		return 0;

	union funcs_site site = { bpf_get_attach_cookie(regs) };
	enum funcs_kind exit =
		branch_taken(regs, site.condition) ? site.exit_if_taken : site.exit_if_not_taken;

	if (!exit && !site.entry && !site.landmark)
		return 0;

	__u64 now = bpf_ktime_get_boot_ns();
	__u64 address = frame_address(regs, site), return_address = read_word(address) ?: 1;
	__u64 goroutine = site.go ? find_goroutine(regs, &address) : 0;
	struct funcs_thread *thread = current_thread();

	if (site.entry) {
		thread = thread ?: add_thread(state);
		if (!thread)
			return 0;
		if (site.by_return_probe && !return_probe_will_fire())
			count_lost(SOURCE_ID_FUNCS, 1);
		else if (goroutine)
			begin_parked(site.cookie, goroutine, address, return_address, now);
		else
			begin_call(thread, site, address, return_address, now);
		if (exit)
			now = bpf_ktime_get_boot_ns();
	}
	if (exit && goroutine)
		end_parked(goroutine, address, return_address, exit, now);
	else if (exit)
		end_call(thread, address, return_address, exit, now);
	if (site.landmark && goroutine && !thread)
		thread = add_thread(state);
	if (site.landmark && thread)
		pass_landmark(regs, thread, site.landmark, goroutine, address, now);
	return 0;
}

SEC("uprobe")
int on_return(struct pt_regs *regs)
{
	if (armed_state())
		end_call(current_thread(), returned_frame_address(regs), 0, FUNCS_RETURNED,
			 bpf_ktime_get_boot_ns());
	return 0;
}

/* After the window, the collector reads what is left in the maps. */
static __always_inline void forget_thread(__u32 id)
{
	if (!thread_by_id(id) || !armed_state())
		return;

	__u64 now = bpf_ktime_get_boot_ns();

	for (int i = 0; i < FUNCS_STACK_DEPTH && end_top(id, FUNCS_ABANDONED, now); i++)
		;
	bpf_map_delete_elem(&threads, &id);
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_thread_exit, struct task_struct *task)
{
	forget_thread(task->pid);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_id)
{
	forget_thread(old_id);
	return 0;
}
