/*
 * NVTX calls. Pushes and pops pair here, on a stack for each thread and domain, so that a full ring
 * loses ranges but never mispairs them. Starts and ends pair in the decoder.
 */
#include "bpf/nvtx.h"
#include "bpf/common.bpf.h"
#include "bpf/scope_calls.h"
#include "bpf/user_memory.bpf.h"

/* A key's place is the domain, and its pairing a range's depth, 0 for the stack, or this. */
#define SCRATCH 0xffffffff

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, NVTX_OPEN_LIMIT);
	__type(key, struct scope_key);
	__type(value, struct nvtx_event);
} open_ranges SEC(".maps");

/* A depth also counts ranges that found no room, so that their pops close no other. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, NVTX_OPEN_LIMIT);
	__type(key, struct scope_key);
	__type(value, __u64);
} stacks SEC(".maps");

const volatile bool scopes_are_recorded;
__u64 first_lost_half, last_lost_half;

static const struct nvtx_event blank;

struct hit {
	const struct shared_state *state;
	union nvtx_site site;
	struct scope_key key;
	__u64 now, argument, id, category_name;
	__u32 pid, action, form;
};

static __always_inline void *add_blank(void *map, const struct scope_key *key)
{
	return bpf_map_update_elem(map, key, &blank, BPF_ANY) ? NULL
							      : bpf_map_lookup_elem(map, key);
}

static __always_inline bool start_hit(struct hit *hit, struct pt_regs *registers)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct shared_state *state = armed_state();
	union nvtx_site site = { .cookie = bpf_get_attach_cookie(registers) };
	__u64 first = registers->rdi, second = registers->rsi;
	__u64 rax = registers->rax, rdx = registers->rdx;

	if (!state || !is_target(state, task))
		return false;
	/* Or the compiler chooses between their addresses, which the verifier refuses. */
	barrier_var(first);
	barrier_var(second);
	barrier_var(rax);
	barrier_var(rdx);
	/* The slot still holds a first-call function, which will call the export again. */
	if ((site.slot_in_rdx ? rdx : rax) - (registers->rip - site.code_before) < site.code_size)
		return false;
	*hit = (struct hit){
		.state = state,
		.site = site,
		.key = { (__u64)task->mm, site.has_domain ? first : 0, task_tid(state, task) },
		.now = bpf_ktime_get_boot_ns(),
		.argument = site.has_domain ? second : first,
		.pid = task_pid(state, task),
		.action = site.action,
		.form = site.form,
	};
	if (site.origin == NVTX_FROM_LIBRARY) {
		hit->id = rdx;
		hit->action = registers->rcx;
		hit->form = registers->r8;
		hit->category_name = registers->r9;
	} else if (site.action == NVTX_END || site.id_is_argument) {
		hit->id = hit->argument;
	}
	return true;
}

/* Returns its size, which is over USER_TEXT_LIMIT if there may be more, or a negative number. */
static __always_inline long read_wide(char *to, __u64 address, bool may_sleep)
{
	__u32 *characters = (__u32 *)to;
	__u64 size = USER_TEXT_LIMIT + sizeof(__u32);

	/* The string may end just before its mapping does. */
	if (!read_user(to, size, address, may_sleep)) {
		size = USER_PAGE_SIZE - (address & (USER_PAGE_SIZE - 1));
		barrier_var(size);
		if (size > USER_TEXT_LIMIT || !read_user(to, size, address, may_sleep))
			return -1;
	}
	for (int i = 0; i <= NVTX_WIDE_LIMIT; i++)
		if (!characters[i])
			return i * sizeof(__u32);
	return USER_TEXT_LIMIT + 1;
}

static __always_inline void read_name(struct nvtx_event *event, const struct hit *hit,
				      const struct nvtx_attributes *attributes, bool may_sleep)
{
	struct nvtx_event_record *record = &event->record;
	int type = attributes->message_type;

	/* The library's handles are the addresses of their texts. */
	if (type == NVTX_MESSAGE_HANDLE &&
	    (hit->site.origin != NVTX_FROM_LIBRARY || !attributes->message)) {
		record->naming = NVTX_NAME_REGISTERED;
		return;
	}
	if (!attributes->message || type < NVTX_MESSAGE_TEXT || type > NVTX_MESSAGE_HANDLE)
		return;
	record->wide = type == NVTX_MESSAGE_WIDE;

	long length = record->wide ? read_wide(event->text, attributes->message, may_sleep)
				   : read_user_string(event->text, attributes->message, may_sleep);

	if (length < 0) {
		record->naming = NVTX_NAME_UNREADABLE;
		return;
	}
	record->naming = length > USER_TEXT_LIMIT ? NVTX_NAME_CUT : NVTX_NAMED;
	record->name_length = length > USER_TEXT_LIMIT ? USER_TEXT_LIMIT : length;
}

/* The library has written these, so their pages are there. */
static __always_inline __u8 add_label(struct nvtx_event *event, __u64 at, __u64 address)
{
	barrier_var(at);
	if (!address || at > USER_TEXT_LIMIT + NVTX_LABEL_LIMIT)
		return 0;

	long size =
		bpf_probe_read_user_str(event->text + at, NVTX_LABEL_LIMIT + 1, (void *)address);

	return size > 0 ? size - 1 : 0;
}

/* False for what the scopes source records too. */
static __always_inline bool describe(struct nvtx_event *event, const struct hit *hit,
				     bool may_sleep)
{
	struct nvtx_event_record *record = &event->record;
	struct nvtx_attributes attributes = { 0 };

	fill_header(&record->header, SOURCE_ID_NVTX, hit->action, hit->key.owner, hit->now);
	record->pid = hit->pid;
	record->id = hit->id;
	record->origin = hit->site.origin;
	if (hit->action == NVTX_END)
		return true;
	if (hit->form != NVTX_FORM_ATTRIBUTES) {
		attributes.message_type =
			hit->form == NVTX_FORM_WIDE ? NVTX_MESSAGE_WIDE : NVTX_MESSAGE_TEXT;
		attributes.message = hit->argument;
	} else if (!read_user(&attributes, sizeof(attributes), hit->argument, may_sleep)) {
		record->naming = NVTX_NAME_UNREADABLE;
		return true;
	}
	if (attributes.category == NVTX_OWN_CATEGORY && scopes_are_recorded)
		return false;
	record->category = attributes.category == NVTX_OWN_CATEGORY ? 0 : attributes.category;
	record->payload_type = attributes.payload_type;
	record->payload = attributes.payload;
	read_name(event, hit, &attributes, may_sleep);
	if (hit->site.origin == NVTX_FROM_LIBRARY) {
		record->domain_length = add_label(event, record->name_length, hit->key.place);
		record->category_length = add_label(
			event, record->name_length + record->domain_length, hit->category_name);
	}
	return true;
}

static __always_inline bool send(const struct hit *hit, struct nvtx_event *event)
{
	const struct nvtx_event_record *record = &event->record;
	__u64 length = record->name_length + record->domain_length + record->category_length;

	barrier_var(length);
	return length <= sizeof(event->text) &&
	       record_output(hit->state, event, sizeof(*record) + length);
}

static __always_inline void lose(const struct hit *hit)
{
	count_lost(SOURCE_ID_NVTX, 1);
	if (hit->action != NVTX_START && hit->action != NVTX_END)
		return;
	if (!first_lost_half)
		first_lost_half = hit->now;
	last_lost_half = hit->now;
}

static __always_inline void pop(struct hit *hit)
{
	__u64 *stack = bpf_map_lookup_elem(&stacks, &hit->key);

	/* The range began before the recording did. */
	if (!stack || !*stack)
		return;

	__u64 depth = (*stack)--;

	if (depth == 1)
		bpf_map_delete_elem(&stacks, &hit->key);
	hit->key.pairing = depth;

	struct nvtx_event *event = bpf_map_lookup_elem(&open_ranges, &hit->key);

	if (!event)
		return;
	event->record.duration = hit->now - event->record.header.time;
	event->record.ended = true;
	if (!send(hit, event))
		lose(hit);
	bpf_map_delete_elem(&open_ranges, &hit->key);
}

/* Where to build the event, or NULL if there is no room. */
static __always_inline struct nvtx_event *make_room(struct hit *hit)
{
	if (hit->action == NVTX_PUSH) {
		__u64 *stack =
			bpf_map_lookup_elem(&stacks, &hit->key) ?: add_blank(&stacks, &hit->key);

		if (!stack)
			return NULL;
		hit->key.pairing = ++*stack;
	} else {
		hit->key.pairing = SCRATCH;
	}
	return add_blank(&open_ranges, &hit->key);
}

static __always_inline int on_call(struct pt_regs *registers, bool may_sleep)
{
	struct hit hit;

	if (!start_hit(&hit, registers) || hit.action > NVTX_POP)
		return 0;
	if (hit.action == NVTX_POP) {
		pop(&hit);
		return 0;
	}

	struct nvtx_event *event = make_room(&hit);

	if (!event) {
		lose(&hit);
		return 0;
	}

	bool wanted = describe(event, &hit, may_sleep);

	if (wanted && hit.action == NVTX_PUSH)
		return 0;
	if (wanted && !send(&hit, event))
		lose(&hit);
	bpf_map_delete_elem(&open_ranges, &hit.key);
	return 0;
}

SEC("uprobe.s")
int nvtx_call(struct pt_regs *registers)
{
	return on_call(registers, true);
}

SEC("uprobe")
int nvtx_call_awake(struct pt_regs *registers)
{
	return on_call(registers, false);
}
